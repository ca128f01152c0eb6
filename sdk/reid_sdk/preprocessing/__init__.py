"""Conversion of images, frames and text into model inputs."""
