"""Time per frame and memory of 16 recorders over a simulated day.

python benchmarks/live.py

Each camera gives two 720p frames per second, and has a person in view for 8 seconds in every 240.
"""

from datetime import UTC, datetime, timedelta
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter

import numpy as np
import psutil
from PIL import Image

from reid_sdk import Gallery, Model, Recorder

CAMERA_COUNT, FRAME_RATE = 16, 2
TRACK_SECONDS, TRACK_INTERVAL_SECONDS = 8, 240
REPORT_INTERVAL_HOURS, FRAMES_PER_HOUR = 4, 3600 * FRAME_RATE
START_TIME = datetime(2027, 1, 4, tzinfo=UTC)
CROP_PATHS = sorted(Path(__file__).parents[1].glob("examples/gallery/*.jpg"))


def measure_updates(recorders: list[Recorder], frame_indices: range) -> tuple[float, float]:
    """Return the mean seconds of `Recorder.update` without a box, and with one."""
    crops = [np.asarray(Image.open(path).resize((120, 240))) for path in CROP_PATHS]
    frame = np.full((720, 1280, 3), 110, np.uint8)
    total_seconds, frame_counts = [0.0, 0.0], [0, 0]  # indexed by the number of boxes
    for frame_index in frame_indices:
        seconds = frame_index / FRAME_RATE
        time = START_TIME + timedelta(seconds=seconds)
        for camera_index, recorder in enumerate(recorders):
            phase = camera_index * TRACK_INTERVAL_SECONDS / CAMERA_COUNT
            track_id, track_age = divmod(seconds + phase, TRACK_INTERVAL_SECONDS)
            boxes, track_ids, left = [], [], int(100 + 120 * track_age)
            if track_age < TRACK_SECONDS:
                frame[200:440, left : left + 120] = crops[int(track_id + camera_index) % len(crops)]
                boxes, track_ids = [[left, 200, left + 120, 440]], [int(track_id)]
            start = perf_counter()
            recorder.update(frame, boxes, track_ids, time, color="rgb")
            total_seconds[len(boxes)] += perf_counter() - start
            frame_counts[len(boxes)] += 1
    return total_seconds[0] / frame_counts[0], total_seconds[1] / frame_counts[1]


def main() -> None:
    print("hours  µs without a box  ms with a box  memory MB  crops")
    with TemporaryDirectory() as directory, Gallery.open(f"{directory}/a.db", Model()) as gallery:
        recorders = [Recorder(gallery, f"camera {index}") for index in range(CAMERA_COUNT)]
        for start_hour in range(0, 24, REPORT_INTERVAL_HOURS):
            end_hour = start_hour + REPORT_INTERVAL_HOURS
            frame_indices = range(start_hour * FRAMES_PER_HOUR, end_hour * FRAMES_PER_HOUR)
            empty_seconds, occupied_seconds = measure_updates(recorders, frame_indices)
            print(
                f"{end_hour:5}  {1e6 * empty_seconds:16.0f}  {1e3 * occupied_seconds:13.2f}  "
                f"{psutil.Process().memory_info().rss / 1e6:9.0f}  {len(gallery):5}",
                flush=True,
            )


if __name__ == "__main__":
    main()
