"""Small tools that know nothing of curiosity."""
