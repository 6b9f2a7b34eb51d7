"""Environments: the back ends, noise, and what counts as success."""
