"""Adapters that put the engine into other people's trainers."""
