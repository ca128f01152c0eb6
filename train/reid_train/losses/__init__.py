"""Loss functions. Docstrings give each one's symbol in its paper."""
