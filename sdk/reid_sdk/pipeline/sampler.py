"""From tracked boxes to a few selected crops for each track."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from math import inf

import numpy as np
from PIL import Image

from reid_sdk.errors import ReidError
from reid_sdk.inference.model import Model
from reid_sdk.preprocessing.frame import Frame
from reid_sdk.preprocessing.modality import Modality, ModalityOrAuto
from reid_sdk.retrieval.results import TrackId
from reid_sdk.storage.records import create_thumbnail
from reid_sdk.tracking.base import TrackedBoxes
from reid_sdk.tracking.crop_quality import compute_crop_quality, is_clearly_visible
from reid_sdk.tracking.track_state import CropCandidate, EmbeddedCrop, TrackState

EMBED_INTERVAL_SECONDS = 0.99  # below 1, so that rounding cannot delay it by a frame
TRACK_TIMEOUT_SECONDS = 10.0
CAMERA_MODALITIES = "auto", "visible", "infrared", "black-hot"


@dataclass(frozen=True)
class CropSelection:
    """Crops of one track to store, in time order. The final selection may be empty."""

    track: TrackState
    crops: list[CropCandidate]
    is_final: bool


class TrackSampler:
    """Keeps the state of one camera's tracks, and emits events. It does no I/O.

    Attributes:
        candidate_count: How many boxes were usable as crops.
    """

    def __init__(
        self,
        model: Model,
        on_selection: Callable[[CropSelection], None],
        on_sample: Callable[[TrackState, EmbeddedCrop], None] | None = None,
        *,
        modality: ModalityOrAuto = "auto",
        pixel_aspect_ratio: float = 1,
    ) -> None:
        """Create a sampler with no open tracks.

        Args:
            model: Embeds the crops.
            on_selection: Receives the crops to store.
            on_sample: Receives each embedded crop that a track accepts, about once a second.
            modality: The camera's modality, or "auto" to detect it for each crop.
            pixel_aspect_ratio: Displayed width over height of a pixel. Crops are made square-pixel.

        Raises:
            ReidError: `modality` is not that of a camera.
        """
        validate_camera_modality(modality)
        self._model, self._on_selection, self._on_sample = model, on_selection, on_sample
        self._modality, self._pixel_aspect_ratio = modality, pixel_aspect_ratio
        self._tracks: dict[TrackId, TrackState] = {}
        self._timestamp = -inf
        self.candidate_count = 0

    def __len__(self) -> int:
        """Return the number of open tracks."""
        return len(self._tracks)

    def update(
        self, read_frame: Callable[[], Frame], tracked: TrackedBoxes, timestamp: float
    ) -> None:
        """Process one frame.

        Args:
            read_frame: Called only if a track needs a crop.
            tracked: The frame's validated boxes and ids.
            timestamp: Seconds. If it moves back, every track is closed.
        """
        is_clock_reset = timestamp < self._timestamp - EMBED_INTERVAL_SECONDS
        self._timestamp = timestamp
        self._close_tracks(
            [
                track
                for track in self._tracks.values()
                if is_clock_reset or timestamp - track.last_seen_at > TRACK_TIMEOUT_SECONDS
            ]
        )
        tracks_by_row = {}
        boxes = tracked.boxes.tolist()
        for row, track_id in enumerate(tracked.track_ids):
            if track_id is None:
                continue
            if not (track := self._tracks.get(track_id)):
                track = self._tracks[track_id] = TrackState(track_id, timestamp)
            track.last_seen_at = timestamp
            if track.should_sample(boxes[row], timestamp):
                tracks_by_row[row] = track
        if tracks_by_row:
            self._sample_tracks(read_frame(), tracked.boxes, tracks_by_row)
        self._embed_candidates(
            [
                track
                for track in self._tracks.values()
                if timestamp - track.last_embedded_at >= EMBED_INTERVAL_SECONDS
            ]
        )
        for track in self._tracks.values():
            if track.should_store(timestamp):
                self._emit_selection(track, is_final=False)

    def close(self) -> None:
        """Close every track, and emit its final selection."""
        self._close_tracks(list(self._tracks.values()))

    def _sample_tracks(
        self, frame: Frame, boxes: np.ndarray, tracks_by_row: dict[int, TrackState]
    ) -> None:
        clipped_boxes = frame.clip_boxes(boxes)
        is_usable = is_clearly_visible(clipped_boxes, frame)
        improved = []
        for row, track in tracks_by_row.items():
            if is_usable[row]:
                self.candidate_count += 1
                track.mark_sampled(boxes[row].tolist(), self._timestamp)
                box = tuple(clipped_boxes[row].tolist())
                quality = compute_crop_quality(frame, box)
                if not track.best_candidate or quality > track.best_candidate.quality:
                    improved.append((track, box, quality))
        if not improved:
            return
        crops = frame.extract_crops([box for _, box, _ in improved], self._modality)
        for (track, box, quality), (image, modality) in zip(improved, crops, strict=True):
            image = create_thumbnail(_make_pixels_square(image, self._pixel_aspect_ratio))
            track.best_candidate = CropCandidate(
                image, modality, box, (frame.width, frame.height), self._timestamp, quality
            )

    def _embed_candidates(self, tracks: Sequence[TrackState]) -> None:
        batches: dict[Modality, list[tuple[TrackState, CropCandidate]]] = {}
        for track in tracks:
            if candidate := track.best_candidate:
                batches.setdefault(candidate.modality, []).append((track, candidate))
        for modality, batch in batches.items():
            images = [candidate.image for _, candidate in batch]
            embeddings = self._model.embed(images, modality=self._model.resolve_modality(modality))
            for (track, candidate), embedding in zip(batch, embeddings, strict=True):
                track.best_candidate, track.last_embedded_at = None, self._timestamp
                self._add_sample(track, EmbeddedCrop(candidate, embedding))

    def _add_sample(self, track: TrackState, sample: EmbeddedCrop) -> None:
        if new_track := track.split_on_id_switch(sample):
            self._emit_selection(track, is_final=True)
            track = self._tracks[track.track_id] = new_track
        if track.add_sample(sample) and self._on_sample:
            self._on_sample(track, sample)

    def _close_tracks(self, tracks: Sequence[TrackState]) -> None:
        self._embed_candidates(tracks)
        for track in tracks:  # embedding may have replaced it after an ID switch
            self._emit_selection(self._tracks.pop(track.track_id), is_final=True)

    def _emit_selection(self, track: TrackState, *, is_final: bool) -> None:
        crops = track.pop_selected_crops(self._timestamp)
        self._on_selection(CropSelection(track, crops, is_final))


def validate_camera_modality(modality: str) -> None:
    """Raise `ReidError` unless `modality` is one of `CAMERA_MODALITIES`."""
    if modality not in CAMERA_MODALITIES:
        raise ReidError(
            f"`modality` must be one of {', '.join(CAMERA_MODALITIES)}, got {modality!r}."
        )


def _make_pixels_square(image: Image.Image, pixel_aspect_ratio: float) -> Image.Image:
    if pixel_aspect_ratio == 1:
        return image
    width = max(round(image.width * pixel_aspect_ratio), 1)
    return image.resize((width, image.height), Image.Resampling.BICUBIC)
