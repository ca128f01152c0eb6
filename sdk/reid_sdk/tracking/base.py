"""The interface of everything that assigns tracked boxes to video frames."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from reid_sdk.retrieval.results import TrackId
from reid_sdk.video.frame import VideoFrame

TRACKING_FRAME_RATE = 5  # frames per second that a track source receives


@dataclass(frozen=True)
class TrackedBoxes:
    """The people in one frame.

    Attributes:
        boxes: Shape (n, 4), as x1, y1, x2, y2 in pixels.
        track_ids: One for each box; None if it is untracked.
    """

    boxes: np.ndarray
    track_ids: list[TrackId | None]


class TrackSource(Protocol):
    """A tracks file, or a detector with a tracker."""

    def update_tracks(self, frame: VideoFrame) -> TrackedBoxes:
        """Return the boxes of `frame`. Frames arrive in order."""
