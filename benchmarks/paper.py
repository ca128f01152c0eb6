"""The `paper` GSC network through reid-sdk, against the same network in eager torch.

    python benchmarks/paper.py [--device cuda]

A CPU runs it in INT8, and a GPU in FP16. The weights are random, which does not change the speed.
Both sides go from an array of crops to embeddings in host memory.
"""

import argparse
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch
from measurement import time_candidates
from random_model import export_random_model

from reid_sdk import Model
from reid_sdk.utils.thread_pool import get_cpu_count
from reid_train.networks.network import Network


@torch.inference_mode()
def embed_with_torch(network: Network, device: str, crops: np.ndarray) -> np.ndarray:
    visible = torch.zeros(len(crops), dtype=torch.long, device=device)
    return network.embed_images(torch.from_numpy(crops).to(device), visible)[0].cpu().numpy()


def measure_paper_network(device: str, threads: int) -> Iterator[tuple[int, float, float]]:
    """Yield each batch size, with the SDK's and torch's milliseconds."""
    is_cpu = device == "cpu"
    torch.set_num_threads(threads)
    with TemporaryDirectory() as directory:
        network = export_random_model("paper", Path(directory), "int8" if is_cpu else "fp16")
        model = Model(directory, device, threads)
    network.to(device, memory_format=torch.channels_last)

    rng, shape = np.random.default_rng(0), (network.recipe.height, network.recipe.width, 3)
    candidates = [
        partial(model.embed, color="rgb", modality="visible"),
        partial(embed_with_torch, network, device),
    ]
    for size in 1, 32:
        inputs = [
            rng.integers(0, 256, (size, *shape), np.uint8) for _ in range(5 if is_cpu else 40)
        ]
        sdk_ms, torch_ms = time_candidates(candidates, inputs)
        yield size, sdk_ms, torch_ms


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--threads", type=int, default=get_cpu_count())
    arguments = parser.parse_args()
    print("batch  reid-sdk ms  torch ms  ratio")
    for size, sdk_ms, torch_ms in measure_paper_network(arguments.device, arguments.threads):
        print(f"{size:5}  {sdk_ms:11.2f}  {torch_ms:8.2f}  {torch_ms / sdk_ms:5.2f}")


if __name__ == "__main__":
    main()
