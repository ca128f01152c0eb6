"""Recording a live tracker's output in a gallery."""

import logging
from collections.abc import Callable
from datetime import datetime
from typing import Self

from numpy.typing import ArrayLike

from reid_sdk.alerts.dispatcher import AlarmDispatcher
from reid_sdk.alerts.watch_list import Alarm, WatchList
from reid_sdk.errors import ReidError
from reid_sdk.gallery.gallery import Gallery
from reid_sdk.pipeline.gallery_writer import GalleryWriter, compute_time
from reid_sdk.pipeline.sampler import TrackSampler
from reid_sdk.preprocessing.frame import Frame, validate_boxes
from reid_sdk.preprocessing.image_io import Color, ImageSource
from reid_sdk.preprocessing.modality import ModalityOrAuto
from reid_sdk.tracking.base import TrackedBoxes
from reid_sdk.tracking.crop_quality import MIN_BOX_SIZE, check_boxes_fit, is_normalized
from reid_sdk.tracking.track_ids import TrackIds, validate_track_ids
from reid_sdk.tracking.track_state import EmbeddedCrop, TrackState
from reid_sdk.utils.timestamps import EPOCH, MICROSECONDS_PER_SECOND, to_microseconds
from reid_sdk.utils.validation import validate_name

logger = logging.getLogger(__name__)

MAX_PENDING_BYTES = 256 << 20  # of crops that a failing gallery has not stored


class Recorder:
    """Stores a few sharp and distinct crops of each track. Use one for each camera."""

    def __init__(
        self,
        gallery: Gallery,
        camera: str | None = None,
        *,
        watch: WatchList | None = None,
        modality: ModalityOrAuto = "auto",
    ) -> None:
        """Create a recorder. Use it as a context manager, or call `close`.

        Args:
            gallery: A database gallery. Recorders can share one.
            camera: The camera's name.
            watch: A watch list with which to compare every track.
            modality: "visible", "infrared", "black-hot", or "auto" to detect it for each crop.

        Raises:
            ReidError: `camera` or `modality` is invalid.
        """
        if camera is not None:
            validate_name("camera", camera)
        self._camera, self._watch = camera, watch
        self._writer = GalleryWriter(gallery, camera)
        self._dispatcher = AlarmDispatcher(watch.callback) if watch else None
        self._sampler = TrackSampler(
            gallery.model, self._writer.enqueue, self._check_watch_list, modality=modality
        )
        self._box_count = 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __len__(self) -> int:
        """Return the number of open tracks."""
        return len(self._sampler)

    def update(
        self,
        frame: ImageSource | Callable[[], ImageSource],
        boxes: ArrayLike,
        tracks: TrackIds,
        time: datetime,
        *,
        color: Color | None = None,
    ) -> None:
        """Process one frame, with or without boxes. Storage and alarms run in this thread.

        Args:
            frame: The frame, or a function that returns it. Most frames are not read.
            boxes: Shape (n, 4), as x1, y1, x2, y2 in pixels.
            tracks: An integer or string id for each box. A negative id or None is untracked.
            time: The frame's time, with a time zone.
            color: Pixel format of an array `frame`.

        Raises:
            ReidError: An argument is invalid, or the gallery failed. After a failure, selected
                crops stay queued and the next call retries. Once they exceed
                `MAX_PENDING_BYTES`, the call raises without processing its frame.
        """
        boxes = validate_boxes(boxes)
        tracked = TrackedBoxes(boxes, validate_track_ids(tracks, len(boxes)))
        timestamp = to_microseconds("time", time) / MICROSECONDS_PER_SECOND
        has_usable_boxes = self._sampler.candidate_count > 0
        if not has_usable_boxes and is_normalized(boxes):
            raise ReidError(
                f"`boxes` must be in pixels, not fractions of the frame, got {boxes[0].tolist()}."
            )

        def read_frame() -> Frame:
            decoded = Frame(frame() if callable(frame) else frame, color)
            if not has_usable_boxes:
                check_boxes_fit(tracked.boxes, decoded)
            return decoded

        try:
            if self._writer.pending_bytes > MAX_PENDING_BYTES:
                self._writer.flush()
            self._sampler.update(read_frame, tracked, timestamp)
            self._box_count += len(boxes)
        finally:
            if self._dispatcher:
                self._dispatcher.dispatch(timestamp)
        self._writer.flush()

    def close(self) -> None:
        """Close every track, store its crops and deliver its alarms.

        Raises:
            ReidError: The gallery or the watch list's callback failed. Nothing is discarded, so
                calling it again retries.
        """
        self._sampler.close()
        if self._box_count and not self._sampler.candidate_count:
            logger.warning(
                "Camera %s: no crop was stored, because all %d boxes were untracked, occluded or "
                "smaller than %d×%d pixels.",
                *(self._camera, self._box_count, *MIN_BOX_SIZE),
            )
        try:
            self._writer.flush()
        finally:
            if self._dispatcher:
                self._dispatcher.flush()

    def _check_watch_list(self, track: TrackState, sample: EmbeddedCrop) -> None:
        if not (self._watch and self._dispatcher):
            return
        crop = sample.crop
        for name, score in self._watch.find_matches(sample.embedding, crop.modality).items():
            if name not in track.alarmed_names:
                track.alarmed_names.add(name)
                time = compute_time(EPOCH, crop.timestamp)
                # The callback may draw on its copy.
                image = crop.image.copy()
                self._dispatcher.enqueue(
                    Alarm(name, score, self._camera, track.track_id, time, image)
                )
