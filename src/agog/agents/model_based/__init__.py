"""Agents that learn a model of the world, and act through it."""
