"""Tracking for a video without a tracks file: a detector, then ByteTrack."""

import numpy as np
from PIL import Image

from reid_sdk.detector import Detector
from reid_sdk.errors import ReidError
from reid_sdk.preprocessing.image_io import load_image
from reid_sdk.preprocessing.transforms import convert_to_uint8
from reid_sdk.tracking.base import TRACKING_FRAME_RATE, TrackedBoxes
from reid_sdk.video.frame import VideoFrame

LOST_TRACK_BUFFER = 60  # frames at 30 per second, whatever the real rate
MOTION_GRID_SIZE = 64, 36  # cells in which a frame is compared with the last detected frame
MOTION_THRESHOLD = 12  # gray levels; if no cell changes by more, the detections are reused


class Tracker:
    """A `TrackSource` that detects people and links their boxes.

    Attributes:
        last_track_id: The highest id assigned so far.
    """

    def __init__(self, detector: Detector, last_track_id: int = 0) -> None:
        """Start with no tracks, and assign ids above `last_track_id`.

        Raises:
            ReidError: OpenCV, which the tracker imports, cannot be loaded.
        """
        try:
            from supervision import Detections
            from trackers import ByteTrackTracker
        except ModuleNotFoundError:
            raise
        except ImportError as error:
            raise ReidError(
                f"The tracker requires OpenCV, which failed to load ({error}). "
                "On Debian or Ubuntu, install libgl1 and libglib2.0-0."
            ) from None
        self._detector, self._detections_class = detector, Detections
        self._tracker = ByteTrackTracker(LOST_TRACK_BUFFER, TRACKING_FRAME_RATE)
        self._first_track_id, self.last_track_id = last_track_id + 1, last_track_id
        self._reference_grid: np.ndarray | None = None
        self._detections = np.empty((0, 4)), np.empty(0)

    def update_tracks(self, frame: VideoFrame) -> TrackedBoxes:
        """Return the people in `frame`. A box has no id until its track is confirmed."""
        boxes, scores = self._detect_people(load_image(frame.read_pixels(), "rgb"))
        detections = self._detections_class(boxes, confidence=scores)
        tracked = self._tracker.update(detections, timestamp=frame.offset)
        track_ids = [
            index + self._first_track_id if index >= 0 else None
            for index in np.asarray(tracked.tracker_id).tolist()
        ]
        self.last_track_id = max([self.last_track_id, *filter(None, track_ids)])
        return TrackedBoxes(tracked.xyxy, track_ids)

    def _detect_people(self, image: Image.Image) -> tuple[np.ndarray, np.ndarray]:
        gray = convert_to_uint8(image).convert("L")
        grid = np.asarray(gray.resize(MOTION_GRID_SIZE, Image.Resampling.BOX), np.int16)
        reference = self._reference_grid
        if reference is None or np.abs(grid - reference).max() > MOTION_THRESHOLD:
            self._reference_grid, self._detections = grid, self._detector.detect(image)
        return self._detections
