"""The engine: it checks steps, has a reward score them, and scales the bonus."""
