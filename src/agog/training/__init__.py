"""The running of a run: its settings, limits, evaluations and processes."""
