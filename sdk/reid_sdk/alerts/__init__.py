"""Watch lists and alarm delivery."""
