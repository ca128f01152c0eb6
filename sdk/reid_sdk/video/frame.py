"""Video frames and their sources. Nothing here depends on a decoder library."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Protocol

import numpy as np


@dataclass(frozen=True)
class VideoFrame:
    """One frame, decoded on demand.

    Attributes:
        number: Index in display order, from 1, as in the MOT format.
        offset: Seconds since the start of the stream. It never decreases.
        read_pixels: Returns the upright frame: uint8 RGB of shape (height, width, 3), or uint16
            of shape (height, width) from a thermal camera. Valid until the source yields the
            next frame.
    """

    number: int
    offset: float
    read_pixels: Callable[[], np.ndarray]


class FrameSource(Protocol):
    """A video file or a live stream."""

    @property
    def frame_size(self) -> tuple[int, int]:
        """Width and height of an upright frame, in pixels."""

    @property
    def pixel_aspect_ratio(self) -> float:
        """Displayed width over displayed height of one pixel of an upright frame."""

    def iter_frames(self) -> Iterator[VideoFrame]:
        """Yield the frames in display order."""
