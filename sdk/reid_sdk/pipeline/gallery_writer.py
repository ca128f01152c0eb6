"""A queue of selected crops, which leave it only when a gallery has stored them."""

from collections import deque
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from itertools import groupby
from pathlib import Path
from secrets import token_hex
from weakref import WeakKeyDictionary

from reid_sdk.gallery.gallery import Gallery
from reid_sdk.pipeline.sampler import CropSelection
from reid_sdk.tracking.track_state import CropCandidate, TrackState
from reid_sdk.utils.timestamps import EPOCH

BYTES_PER_PIXEL = 4  # in a Pillow RGB image


@dataclass(frozen=True)
class Recording:
    """A video file whose crops have offsets and idempotency keys.

    Stored keys depend on the formats of `get_source` and `get_key`: a change would store erased
    crops again.

    Attributes:
        source_prefix: Distinguishes its tracks from those of every other recording.
        start: The time of offset 0, if known.
    """

    path: Path
    source_prefix: str
    start: datetime | None

    def get_source(self, track: TrackState) -> str:
        """Return the gallery `source` of a track."""
        return f"{self.source_prefix} {track.track_id} {track.started_at}"

    def get_key(self, track: TrackState, crop: CropCandidate) -> str:
        """Return the idempotency key of a crop."""
        return f"{self.get_source(track)} {crop.timestamp}"


class GalleryWriter:
    """Stores one camera's crops in the order of their selection.

    Attributes:
        pending_bytes: The memory that queued crops occupy.
    """

    def __init__(
        self, gallery: Gallery, camera: str | None, recording: Recording | None = None
    ) -> None:
        """Timestamps are offsets into `recording`, or else seconds since the Unix epoch."""
        self._gallery, self._camera, self._recording = gallery, camera, recording
        self._queue: deque[tuple[TrackState, list[CropCandidate]]] = deque()
        # A live track's id and start can both recur, so it has a random source.
        self._live_sources: WeakKeyDictionary[TrackState, str] = WeakKeyDictionary()
        self.pending_bytes = 0

    def enqueue(self, selection: CropSelection) -> None:
        """Queue the crops of `selection` for the next `flush`."""
        for _, crops in groupby(selection.crops, key=lambda crop: crop.modality):
            self._queue.append((selection.track, list(crops)))
        self.pending_bytes += _count_bytes(selection.crops)

    def flush(self) -> None:
        """Store every queued crop.

        Raises:
            ReidError: The gallery failed. The crops that were not stored stay queued.
        """
        while self._queue:
            track, crops = self._queue[0]
            self._store_crops(track, crops)
            self._queue.popleft()
            self.pending_bytes -= _count_bytes(crops)

    def _store_crops(self, track: TrackState, crops: list[CropCandidate]) -> None:
        recording = self._recording
        if recording:
            source, start = recording.get_source(track), recording.start
        else:
            source, start = self._live_sources.setdefault(track, token_hex(8)), EPOCH
        self._gallery.add(
            [crop.image for crop in crops],
            camera=self._camera,
            time=[compute_time(start, crop.timestamp) for crop in crops] if start else None,
            track=track.track_id,
            source=source,
            box=[crop.box for crop in crops],
            frame_size=[crop.frame_size for crop in crops],
            path=recording.path if recording else None,
            offset=[crop.timestamp for crop in crops] if recording else None,
            key=[recording.get_key(track, crop) for crop in crops] if recording else None,
            modality=crops[0].modality,
        )


def compute_time(start: datetime, seconds: float) -> datetime:
    """Add in UTC, since arithmetic in a local zone ignores daylight saving changes."""
    return start.astimezone(UTC) + timedelta(seconds=seconds)


def _count_bytes(crops: list[CropCandidate]) -> int:
    return sum(BYTES_PER_PIXEL * crop.image.width * crop.image.height for crop in crops)
