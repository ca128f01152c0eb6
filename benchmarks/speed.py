"""The shipped gsc model on a CPU, beside OSNet x0.25 and other baselines.

    python benchmarks/speed.py osnet_x0_25_msmt17.onnx CROPS

CROPS is a directory of at least 10,000 JPEG crops. Needs opencv-python-headless.
"""

import argparse
import shutil
import subprocess
import sys
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from measurement import time_candidates
from peer import create_cpu_peers

from reid_sdk import Model
from reid_sdk.timing import generate_boxes, generate_frame
from reid_sdk.utils.thread_pool import get_cpu_count

CROP_COUNT, CHUNK_SIZE = 10_000, 500  # the candidates alternate on each chunk
TEXT = "a man in a black jacket and blue jeans"


def print_row(work: str, sdk_ms: float, baseline: str, baseline_ms: float) -> None:
    print(
        f"| {work} | {sdk_ms:.2f} | {baseline} | {baseline_ms:.2f} | {baseline_ms / sdk_ms:.2f} |",
        flush=True,
    )


def benchmark_frames(models: list[str], peer: Path, threads: int) -> None:
    rng = np.random.default_rng(0)
    frame = generate_frame(rng)
    candidates = [
        partial(Model(name, "cpu", threads).embed_boxes, frame, color="bgr") for name in models
    ]
    candidates += [partial(each.embed_boxes, frame) for each in create_cpu_peers(peer, threads)]
    for count in 1, 8, 32:
        times = time_candidates(candidates, (generate_boxes(count, rng) for _ in range(40)))
        for name, sdk_ms in zip(models, times, strict=False):
            work = f"{name}, boxes: {count}, threads: {threads}"
            print_row(work, sdk_ms, "OSNet", min(times[len(models) :]))


def benchmark_files(models: list[str], peer: Path, crops: list[Path], threads: int) -> None:
    peers = [each.embed for each in create_cpu_peers(peer, threads)]
    fastest_peer = peers[np.argmin(time_candidates(peers, [crops[:64]] * 5))]
    chunks = [crops[start : start + CHUNK_SIZE] for start in range(0, len(crops), CHUNK_SIZE)]
    candidates = [Model(name, "cpu", threads).embed for name in models]
    *times, baseline_ms = time_candidates([*candidates, fastest_peer], chunks)
    for name, sdk_ms in zip(models, times, strict=True):
        work = f"{name}, each of {len(crops):,} JPEG files, threads: {threads}"
        print_row(work, sdk_ms / CHUNK_SIZE, "OSNet", baseline_ms / CHUNK_SIZE)


def benchmark_text_query(crops: list[Path]) -> None:
    embed = Model("gsc", "cpu").embed_query
    fused_ms, image_ms = time_candidates([partial(embed, text=TEXT), embed], crops[:200])
    print_row("an image with text", fused_ms, "the image alone", image_ms)


def benchmark_cached_match(crops: list[Path]) -> None:
    def run_python(*arguments: str | Path) -> None:
        subprocess.run([sys.executable, *arguments], check=True, capture_output=True)

    with TemporaryDirectory() as gallery:
        for index, crop in enumerate(crops):
            shutil.copyfile(crop, Path(gallery, f"{index}.jpg"))
        sdk_ms, import_ms = time_candidates(
            [
                lambda crop: run_python(
                    "-m", "reid_cli", "match", crop, gallery, "--device", "cpu"
                ),
                lambda _: run_python("-c", "import onnxruntime, numpy"),
            ],
            crops[:9],
        )
    print_row(f"`match` on {len(crops):,} cached crops", sdk_ms, "importing onnxruntime", import_ms)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("peer", type=Path)
    parser.add_argument("crops", type=Path)
    parser.add_argument("--models", nargs="+", default=["gsc"], help="to compare with the peer")
    arguments = parser.parse_args()

    crops = sorted(arguments.crops.rglob("*.jpg"))[:CROP_COUNT]
    print("| work | ms | baseline | its ms | ratio |\n|---|---|---|---|---|")
    for threads in sorted({1, get_cpu_count()}):
        benchmark_frames(arguments.models, arguments.peer, threads)
    benchmark_files(arguments.models, arguments.peer, crops, get_cpu_count())
    benchmark_text_query(crops)
    benchmark_cached_match(crops)


if __name__ == "__main__":
    main()
