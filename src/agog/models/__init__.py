"""Compressors. Each follows `agog.models.base.Model`, and is measured in bits."""
