"""Validation of the ids that a tracker assigns to a frame's boxes."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from reid_sdk.errors import ReidError
from reid_sdk.retrieval.results import TrackId
from reid_sdk.utils.validation import validate_name

type TrackIds = ArrayLike | Sequence[TrackId | None]

UNTRACKED_UINT64 = 2**64 - 1  # -1 as an unsigned integer, which DeepStream gives untracked objects
MIN_UNTRACKED_ID = -(2**31)  # a lower id is an unsigned 64-bit id cast to a signed type


def validate_track_ids(track_ids: TrackIds, box_count: int) -> list[TrackId | None]:
    """Convert ids to Python values, without loss of precision.

    Args:
        track_ids: An integer or a string for each box. None or a negative id means untracked.
        box_count: The number of boxes.

    Returns:
        Each box's id, or None if it is untracked.

    Raises:
        ReidError: An id is invalid or repeated, or their number is not `box_count`.
    """
    if hasattr(track_ids, "cpu"):  # a torch tensor, which may be on a GPU
        track_ids = track_ids.cpu()
    # NumPy would convert a list of large and negative integers to floats.
    values = track_ids if isinstance(track_ids, list | tuple) else np.ravel(track_ids)  # type: ignore[arg-type]
    if track_ids is None and not box_count:
        return []
    if track_ids is None or len(values) != box_count:
        raise ReidError(
            f"`tracks` must have one id for each of {box_count} boxes, got {track_ids!s:.80}."
        )
    validated = [validate_track_id(value) for value in values]
    tracked = [track_id for track_id in validated if track_id is not None]
    if len(set(tracked)) < len(tracked):
        raise ReidError(f"`tracks` must be unique within a frame, got {track_ids!s:.80}.")
    return validated


def validate_track_id(value: object) -> TrackId | None:
    """Return one id as an `int` or a `str`, or None if it means untracked.

    Raises:
        ReidError: `value` is not a string or an exactly represented 64-bit integer.
    """
    if value is None:
        return None
    if isinstance(value, str):
        validate_name("tracks", value)
        return str(value)
    number = np.ravel(value)  # type: ignore[call-overload]
    if number.size == 1 and _is_exact_integer(number[0]) and int(number[0]) >= MIN_UNTRACKED_ID:
        return int(number[0]) if 0 <= int(number[0]) < UNTRACKED_UINT64 else None
    raise ReidError(
        f"`tracks` must be strings, integers in [0, 2**64), or -1 if untracked, got {value!r:.80}. "
        "Pass 64-bit ids as Python integers or uint64, not as floats or int64."
    )


def _is_exact_integer(number: object) -> bool:
    if isinstance(number, np.floating):
        return number.is_integer() and abs(float(number)) <= 2 ** (np.finfo(number).nmant + 1)
    return isinstance(number, np.integer)
