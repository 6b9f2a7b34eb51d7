"""Sweeps of tasks × rewards × seeds, and agog's speed beside its rivals'."""
