"""Curiosity with no environment: which text, tune or training example to take next."""
