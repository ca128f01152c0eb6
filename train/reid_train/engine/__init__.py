"""The training loop, its optimizer, callbacks and validation."""
