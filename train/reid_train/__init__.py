"""Training, adaptation and the generator of synthetic people."""
