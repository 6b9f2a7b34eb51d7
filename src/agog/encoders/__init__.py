"""Learned codes of observations. An encoder has `encode` and `learn`."""
