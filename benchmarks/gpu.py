"""Every GPU test and benchmark, as one table. Needs the `dev` and `cuda` extras.

    python benchmarks/gpu.py osnet_x0_25_msmt17.onnx [--device tensorrt]

The exit status is 1 if a test fails, or if an embedding differs from the CPU's.
"""

import argparse
import subprocess
import sys
from functools import partial
from pathlib import Path

import numpy as np
import torch
from measurement import time_candidates
from paper import measure_paper_network
from peer import create_cuda_peers

from reid_sdk import Model
from reid_sdk.timing import generate_boxes, generate_frame
from reid_sdk.utils.thread_pool import get_cpu_count

BOX_COUNTS = 1, 8, 32, 128
ROUND_COUNT = 30
MIN_COSINE = 0.999


def print_row(
    work: str, sdk_ms: float, baseline: str, baseline_ms: float, cosine: str = ""
) -> None:
    ratio = baseline_ms / sdk_ms
    print(f"| {work} | {sdk_ms:.2f} | {baseline} | {baseline_ms:.2f} | {ratio:.2f} | {cosine} |")


def benchmark_frames(peer_graph: Path, device: str) -> float:
    """Print a row for each box count and frame location, and return the lowest cosine."""
    rng, model, reference = np.random.default_rng(0), Model("gsc", device), Model("gsc", "cpu")
    frame, lowest_cosine = generate_frame(rng), 1.0
    frames = {"host": frame, "GPU": torch.from_numpy(frame.copy()).cuda()}
    ours = [partial(model.embed_boxes, each, color="bgr") for each in frames.values()]
    for count in BOX_COUNTS:
        peers = [partial(each.embed_boxes, frame) for each in create_cuda_peers(peer_graph, count)]
        inputs = [generate_boxes(count, rng) for _ in range(ROUND_COUNT)]
        times = time_candidates(ours + peers, inputs)
        expected = reference.embed_boxes(frame, inputs[0], color="bgr")
        for location, embed_boxes, sdk_ms in zip(frames, ours, times, strict=False):
            cosine = float(np.vecdot(embed_boxes(inputs[0]), expected).min())
            work = f"boxes: {count}, frame on the {location}"
            print_row(work, sdk_ms, "OSNet x0.25", min(times[len(ours) :]), f"{cosine:.5f}")
            lowest_cosine = min(lowest_cosine, cosine)
    return lowest_cosine


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("peer", type=Path, help="OSNet x0.25, as ONNX")
    parser.add_argument("--device", default="cuda", choices=["cuda", "tensorrt"])
    parser.add_argument("--skip-tests", action="store_true")
    arguments = parser.parse_args()

    command = [sys.executable, "-m", "pytest", "-q", "-m", "cuda"]
    has_failed = not arguments.skip_tests and subprocess.call(
        command, cwd=Path(__file__).parents[1]
    )
    print(f"\n{torch.cuda.get_device_name()}, {get_cpu_count()} cores, {arguments.device}\n")
    print("| work | ms | baseline | its ms | speedup | cosine with the CPU |\n" + "|---" * 6 + "|")
    lowest_cosine = benchmark_frames(arguments.peer, arguments.device)
    for size, sdk_ms, torch_ms in measure_paper_network("cuda", get_cpu_count()):
        print_row(f"`paper` GSC on cuda, batch {size}", sdk_ms, "eager torch", torch_ms)
    sys.exit(bool(has_failed) or not lowest_cosine >= MIN_COSINE)


if __name__ == "__main__":
    main()
