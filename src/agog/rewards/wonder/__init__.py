"""The default reward, and its parts."""
