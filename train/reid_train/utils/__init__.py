"""Random numbers, devices and distributed training."""
