"""Export of a recipe with random weights, which run as fast as trained ones.

python benchmarks/random_model.py RECIPE OUT
"""

import sys
from pathlib import Path

import torch

from reid_export import export
from reid_train.checkpoint import Checkpoint, Header
from reid_train.networks.network import Network
from reid_train.recipes import load_recipe


def export_random_model(recipe_name: str, out: Path, precision: str = "fp32") -> Network:
    """Write a model directory without text to `out`, and return its network."""
    recipe = load_recipe("gsc", recipe_name)
    torch.manual_seed(0)
    network = Network(recipe.network, None).eval()
    out.mkdir(parents=True, exist_ok=True)
    checkpoint = out / "checkpoint.safetensors"
    Checkpoint.from_network(network, Header(recipe, None, (), "", "")).save(checkpoint)
    export(checkpoint, out, precision=precision)
    return network


if __name__ == "__main__":
    export_random_model(sys.argv[1], Path(sys.argv[2]))
