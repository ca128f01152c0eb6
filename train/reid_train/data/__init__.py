"""Training identities, augmentation and batch sampling."""
