"""Agents that evolve a policy."""
