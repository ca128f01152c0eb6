"""A seeded generator of 3-D people, their simulated camera images, sketches and descriptions."""
