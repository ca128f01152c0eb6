"""The HTTP service for a gallery, and its search page."""
