"""Proximal policy optimisation, the default agent. Start at `agent.py`."""
