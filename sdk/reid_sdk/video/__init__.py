"""Video sources and decoding."""
