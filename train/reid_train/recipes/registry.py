"""The models that can be trained. `methods.registry` lists the training methods."""

from dataclasses import dataclass


@dataclass(frozen=True)
class ModelSpec:
    """A model's training method, and the file of each built-in recipe in this directory."""

    method: str
    recipe_files: dict[str, str]


MODELS = {
    "gsc": ModelSpec("gsc", {"edge": "gsc-edge.toml", "paper": "gsc-paper.toml"}),
    "sketch": ModelSpec("sketch", {"edge": "sketch-edge.toml", "paper": "sketch-paper.toml"}),
}
