"""Training methods. Each computes the losses of one step."""
