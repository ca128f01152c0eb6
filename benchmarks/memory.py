"""The memory of a process that embeds 200,000 crops from 1080p frames, and its CPU use when idle.

python benchmarks/memory.py
"""

from time import process_time, sleep

import numpy as np
import psutil

from reid_sdk import Model
from reid_sdk.timing import generate_boxes, generate_frame

CROP_COUNT, REPORT_COUNT, MAX_BOX_COUNT, IDLE_SECONDS = 200_000, 5, 64, 5


def main() -> None:
    rng = np.random.default_rng(0)
    model, frame, embedded_count = Model("gsc", "cpu"), generate_frame(rng), 0
    model.embed_query(text="red coat")
    for report_count in np.linspace(1000, CROP_COUNT, REPORT_COUNT):
        while embedded_count < report_count:
            boxes = generate_boxes(int(rng.integers(MAX_BOX_COUNT)) + 1, rng)
            embedded_count += len(model.embed_boxes(frame, boxes, color="bgr"))
        print(
            f"{embedded_count:7,} crops: {psutil.Process().memory_info().rss / 1e6:.0f} MB",
            flush=True,
        )
    before = process_time()
    sleep(IDLE_SECONDS)
    print(f"idle for {IDLE_SECONDS} s: {1000 * (process_time() - before):.1f} ms of CPU")


if __name__ == "__main__":
    main()
