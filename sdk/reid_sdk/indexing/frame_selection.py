"""Which frames of a video are tracked, and by what."""

from collections.abc import Iterator

from reid_sdk.detector import Detector
from reid_sdk.retrieval.results import TrackId
from reid_sdk.tracking.base import TRACKING_FRAME_RATE, TrackSource
from reid_sdk.tracking.mot import TracksFile
from reid_sdk.tracking.tracker import Tracker
from reid_sdk.video.frame import FrameSource, VideoFrame

type BoxSource = TracksFile | Detector

ROUNDING_TOLERANCE = 1e-3  # of a sampling interval


def create_track_source(box_source: BoxSource, last_track_id: int = 0) -> TrackSource:
    """Return a tracks file as it is, or a new tracker whose ids follow `last_track_id`."""
    return box_source if isinstance(box_source, TracksFile) else Tracker(box_source, last_track_id)


def select_frames(video: FrameSource, box_source: BoxSource) -> Iterator[VideoFrame]:
    """Yield the first frame of each sampling interval.

    With a tracks file, also yield an interval's first frame that has boxes, and the last frame
    of a track that would otherwise be missed. Stored keys depend on this selection.
    """
    tracks = box_source if isinstance(box_source, TracksFile) else None
    selected_ids: set[TrackId | None] = {None}
    last_position = -1, False
    for frame in video.iter_frames():
        track_ids = tracks.get_track_ids(frame.number) if tracks else []
        position = int(frame.offset * TRACKING_FRAME_RATE + ROUNDING_TOLERANCE), bool(track_ids)
        if position > last_position or any(
            tracks and track_id is not None and tracks.get_last_frame(track_id) == frame.number
            for track_id in track_ids
            if track_id not in selected_ids
        ):
            selected_ids.update(track_ids)
            last_position = position
            yield frame
