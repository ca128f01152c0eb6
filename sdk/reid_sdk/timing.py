"""Measurement of a model's speed on this machine."""

from dataclasses import dataclass
from time import perf_counter

import numpy as np
import psutil
from PIL import Image

from reid_sdk.inference.model import Model

FRAME_SIZE = 1920, 1080
BOX_HEIGHT_RANGE = 100, 500  # pixels


@dataclass(frozen=True)
class Timing:
    boxes: int
    frames: int
    median_ms: float
    p99_ms: float
    crops_a_second: float
    memory_mb: float  # resident, for the whole process


def time_frames(model: Model, boxes: int, seconds: float) -> Timing:
    """Time `embed_boxes` on 1080p BGR frames, one after another.

    Args:
        model: The model to time.
        boxes: The number of random boxes in each frame.
        seconds: The duration of the measurement. At least one frame is timed.

    Returns:
        The latency for each frame, the throughput and the memory use.
    """
    rng = np.random.default_rng(0)
    frame = generate_frame(rng)
    model.embed_boxes(frame, generate_boxes(boxes, rng), color="bgr")
    durations: list[float] = []
    deadline = perf_counter() + seconds
    while not durations or perf_counter() < deadline:
        frame_boxes, start = generate_boxes(boxes, rng), perf_counter()
        model.embed_boxes(frame, frame_boxes, color="bgr")
        durations.append(perf_counter() - start)
    median, p99 = (1000 * np.percentile(durations, (50, 99))).tolist()
    rate, memory = boxes * len(durations) / sum(durations), psutil.Process().memory_info().rss / 1e6
    return Timing(boxes, len(durations), median, p99, rate, memory)


def generate_frame(rng: np.random.Generator) -> np.ndarray:
    """Return a 1080p frame of smooth random colours."""
    coarse = Image.fromarray(rng.integers(0, 256, (27, 48, 3), np.uint8))
    return np.asarray(coarse.resize(FRAME_SIZE, Image.Resampling.BILINEAR))


def generate_boxes(count: int, rng: np.random.Generator) -> np.ndarray:
    """Return `count` random boxes with a person's proportions, inside a 1080p frame."""
    height = rng.uniform(*BOX_HEIGHT_RANGE, count)
    width = height * rng.uniform(0.33, 0.5, count)
    left, top = rng.uniform(0, FRAME_SIZE[0] - width), rng.uniform(0, FRAME_SIZE[1] - height)
    return np.stack([left, top, left + width, top + height], axis=1).astype(int)
