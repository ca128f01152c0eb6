"""From a container's timestamps, which may be missing or wrong, to offsets that never decrease."""

from math import isnan

import numpy as np

MIN_JUMP_SECONDS = 1.0
MAX_REORDER_FRAMES = 18  # H.264 and HEVC allow 16 consecutive B-frames
MAX_STRAY_RUNS = 4  # consecutive runs of timestamps that can be discarded together
MAX_EDGE_GAP_SECONDS = 600.0  # between the first or last packet and its neighbor


def discard_stray_timestamps(timestamps: np.ndarray, frame_interval: float) -> np.ndarray:
    """Replace with NaN the timestamps that leave the timeline, which then continues without them.

    Args:
        timestamps: Seconds, of shape (packet_count,), in decoding order. NaN if missing.
        frame_interval: Nominal seconds per frame.

    Returns:
        A corrected copy. Gaps in a recording and clock resets are kept.
    """
    (indices,) = np.nonzero(~np.isnan(timestamps))
    corrected, values = timestamps.copy(), timestamps[indices]
    jump = compute_jump_threshold(frame_interval)
    gaps = np.abs(np.diff(values))
    if len(values) > 2:
        corrected[indices[[0, -1]][gaps[[0, -1]] > MAX_EDGE_GAP_SECONDS]] = np.nan
    run_starts = (np.flatnonzero(gaps > jump) + 1).tolist()
    resume_index = 0
    for run_index, start in enumerate(run_starts):
        if start <= resume_index:
            continue
        for end in run_starts[run_index + 1 : run_index + 1 + MAX_STRAY_RUNS]:
            before, after, between = values[start - 1], values[end], values[start:end]
            is_outside = (between < before - jump) | (between > after + jump)
            if after > before - jump and is_outside.all():
                corrected[indices[start:end]] = np.nan
                resume_index = end
                break
    return corrected


class Timeline:
    """Assigns offsets to frames in display order."""

    def __init__(self, origin: float | None, frame_interval: float) -> None:
        """`origin` is the timestamp of offset 0. With None, the first timestamp defines it."""
        self._origin, self._frame_interval = origin, frame_interval
        self._offset = -frame_interval

    def compute_offset(self, timestamp: float) -> float:
        """Return the next frame's offset in seconds. `timestamp` is NaN if it has none."""
        offset = self._offset + self._frame_interval
        if not isnan(timestamp):
            jump = compute_jump_threshold(self._frame_interval)
            if self._origin is None or timestamp - self._origin < self._offset - jump:
                self._origin = timestamp - offset  # the camera's clock was reset
            elif timestamp - self._origin > self._offset:
                offset = timestamp - self._origin
            else:  # advance slowly, so that later timestamps catch up
                offset = self._offset + self._frame_interval / 2
        self._offset = max(offset, 0)
        return round(self._offset, 6)


def compute_jump_threshold(frame_interval: float) -> float:
    """Return the most seconds between consecutive packets that frame reordering explains."""
    return max(MIN_JUMP_SECONDS, MAX_REORDER_FRAMES * frame_interval)
