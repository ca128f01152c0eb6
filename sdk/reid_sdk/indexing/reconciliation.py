"""Deciding which recording a video is, and applying what changed since it was indexed."""

import logging
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import product
from pathlib import Path

from msgspec.structs import replace

from reid_sdk.errors import UnreadableVideoError
from reid_sdk.gallery.gallery import Gallery
from reid_sdk.indexing.frame_selection import BoxSource
from reid_sdk.indexing.recording_state import (
    IndexingCheckpoint,
    RecordingRegistry,
    RecordingState,
    compute_path_hash,
    compute_recording_id,
)
from reid_sdk.pipeline.gallery_writer import compute_time
from reid_sdk.preprocessing.modality import ModalityOrAuto
from reid_sdk.storage.records import RecordingCrop
from reid_sdk.tracking.mot import TracksFile
from reid_sdk.video.file_source import VideoFile
from reid_sdk.video.signature import compute_file_fingerprint

logger = logging.getLogger(__name__)

UNKNOWN_TRACKS = "unknown"  # a fingerprint that no tracks file has


@dataclass(frozen=True)
class VideoOptions:
    """The options of one video. One that is None keeps its value from the previous run.

    Attributes:
        is_default_detector: Whether `box_source` was not requested explicitly.
    """

    box_source: BoxSource
    is_default_detector: bool = False
    camera: str | None = None
    start: datetime | None = None
    modality: ModalityOrAuto | None = None
    frame_rate: float | None = None


class RecordingReconciler:
    """Brings a gallery's record of one video in line with the file and its options."""

    def __init__(self, gallery: Gallery, video: VideoFile, options: VideoOptions) -> None:
        self._gallery, self._registry = gallery, RecordingRegistry(gallery)
        self._video, self._options = video, options
        self._fingerprint = compute_file_fingerprint(video.path)
        self._start = options.start and options.start.astimezone(UTC)
        self._frame_rate = video.frame_rate if video.is_raw_stream else 1.0
        box_source = options.box_source
        self._tracks = box_source if isinstance(box_source, TracksFile) else None
        self._tracks_fingerprint = self._tracks.compute_fingerprint() if self._tracks else None

    def reconcile(self) -> tuple[RecordingState, bool]:
        """Apply a new camera, start or path, and reset the checkpoint if there is more to index.

        Returns:
            The recording's stored state, and whether its crops were corrected.

        Raises:
            ReidError: The tracks do not fit the video, or replacing its crops could restore
                erased ones.
        """
        stored = self._find_state()
        state = stored or self._create_state()
        previous_checkpoint = self._registry.load_checkpoint(state.source_prefix)
        state, checkpoint = self._update_content(state, previous_checkpoint)
        corrected = replace(
            state, camera=self._options.camera or state.camera, start=self._start or state.start
        )
        if state.path_hash != compute_path_hash(self._video.path) and self._is_moved(state):
            corrected = replace(corrected, path_hash=compute_path_hash(self._video.path))
        if self._tracks and not checkpoint.is_done:
            self._tracks.check_frame_size(self._video.frame_size)
        if corrected != state:
            is_original = corrected.path_hash == compute_path_hash(self._video.path)
            path = self._video.path.resolve() if is_original else self._find_path(state)
            self._gallery.update_recording(
                state.recording_id,
                camera=corrected.camera,
                start=corrected.start,
                path=path or self._video.path.resolve(),
            )
        if checkpoint != previous_checkpoint:  # first, so that a kill cannot hide new frames
            self._registry.save_checkpoint(corrected.source_prefix, checkpoint)
        if corrected != stored:
            self._registry.save_state(corrected, self._video.path)
        return corrected, (corrected.camera, corrected.start) != (state.camera, state.start)

    def find_copies(self) -> list[RecordingState]:
        """Return the recordings with this video's stream, or a longer or shorter copy of it."""
        index = self._video.packet_index
        candidates = self._registry.find_states_by_first_packet(index.compute_signature())
        return [state for state in candidates if state.signature.matches_stream(index.checksums)]

    def _find_state(self) -> RecordingState | None:
        """A copy is the same recording unless both its path and its options differ."""
        if recording_id := self._registry.find_id_by_file(self._fingerprint, self._video.path):
            return self._registry.load_state(recording_id)
        copies, path_hash = self.find_copies(), compute_path_hash(self._video.path)
        for is_same_recording in (
            lambda state: state.path_hash == path_hash,
            self._has_same_options,
            self._is_moved,
        ):
            for state in filter(is_same_recording, copies):
                return state
        return None

    def _has_same_options(self, state: RecordingState) -> bool:
        return (
            self._options.camera in (None, state.camera)
            and self._start in (None, state.start)
            and (self._options.is_default_detector or self._extends_tracks(state))
        )

    def _extends_tracks(self, state: RecordingState) -> bool:
        """Whether the boxes are the stored ones, with or without rows for later frames."""
        if self._tracks and self._tracks.last_frame > state.tracks_last_frame > 0:
            fingerprint = self._tracks.compute_fingerprint(state.tracks_last_frame)
            return fingerprint == state.tracks_fingerprint
        return self._tracks_fingerprint == state.tracks_fingerprint

    def _is_moved(self, state: RecordingState) -> bool:
        path = self._find_path(state)
        return path is not None and not path.exists()

    def _find_path(self, state: RecordingState) -> Path | None:
        crop = self._find_stored_crop(state.recording_id)
        return crop.path if crop else None

    def _find_stored_crop(self, recording_id: str) -> RecordingCrop | None:
        crops = self._gallery.list_recording_crops(recording_id)
        return next((crop for crop in crops if crop.id is not None), None)

    def _create_state(self) -> RecordingState:
        """Describe a new recording, or one that only release 0.1.0 has indexed."""
        video, camera = self._video, self._options.camera
        known_id = self._registry.find_id_by_file(self._fingerprint, video.path)
        recording_id = known_id or compute_recording_id(
            self._fingerprint, self._tracks_fingerprint, camera, self._start
        )
        while self._registry.load_state(recording_id):  # its options have since been corrected
            recording_id = compute_recording_id(recording_id, None, None, None)
        state = RecordingState(
            recording_id=recording_id,
            file_fingerprint=self._fingerprint,
            signature=video.packet_index.compute_signature(),
            path_hash=compute_path_hash(video.path),
            camera=camera,
            start=self._start,
            tracks_fingerprint=self._tracks_fingerprint,
            tracks_last_frame=self._tracks.last_frame if self._tracks else 0,
            modality=self._options.modality or "auto",
            frame_rates=(self._frame_rate,),
        )
        crop = self._find_stored_crop(recording_id)
        checkpoint = self._registry.load_checkpoint(recording_id)
        if known_id or crop or checkpoint != IndexingCheckpoint():
            return self._adopt_release_state(state, crop, checkpoint)
        return state

    def _adopt_release_state(
        self, state: RecordingState, crop: RecordingCrop | None, checkpoint: IndexingCheckpoint
    ) -> RecordingState:
        """Release 0.1.0 stored its options only in the crops and, hashed, in the recording id."""
        state = replace(state, predates_tombstones=True, modality="auto")
        if self._video.is_raw_stream:
            state = replace(state, frame_rates=(self._video.guessed_frame_rate,))
        if crop:
            start = crop.time and compute_time(crop.time, -crop.offset)
            state = replace(state, camera=crop.camera, start=start)
            if crop.path:
                state = replace(state, path_hash=compute_path_hash(crop.path))
        has_same_tracks = any(
            compute_recording_id(self._fingerprint, self._tracks_fingerprint, camera, start)
            == state.recording_id
            for camera, start in product((state.camera, None), (state.start, None))
        )
        # That release gave these streams other offsets, so its keys cannot be reproduced.
        has_other_offsets = self._video.is_raw_stream or not (
            self._video.packet_index.has_display_order
        )
        if has_same_tracks and (checkpoint.is_done or not has_other_offsets):
            return state
        return replace(state, tracks_fingerprint=UNKNOWN_TRACKS, tracks_last_frame=0)

    def _update_content(
        self, state: RecordingState, checkpoint: IndexingCheckpoint
    ) -> tuple[RecordingState, IndexingCheckpoint]:
        """Continue a recording whose video or tracks grew, or start a new revision."""
        video, options = self._video, self._options
        is_same_file = self._fingerprint == state.file_fingerprint
        signature = state.signature if is_same_file else video.packet_index.compute_signature()
        is_longer = signature.byte_count > state.signature.byte_count
        modality = options.modality or state.modality
        has_new_rate = options.frame_rate is not None and self._frame_rate != state.frame_rates[-1]
        keeps_boxes = options.is_default_detector and checkpoint.is_done and not is_longer
        is_revised = (
            has_new_rate
            or modality != state.modality
            or not (keeps_boxes or self._extends_tracks(state))
        )
        if checkpoint.is_done and signature.byte_count < state.signature.byte_count:
            logger.info("%s: a longer copy is already indexed.", video.path)
            return state, checkpoint
        if is_revised:
            self._check_erasures_are_located(state)
            keeps_rate = not has_new_rate and (state.revision or not state.predates_tombstones)
            frame_rate = state.frame_rates[-1] if keeps_rate else self._frame_rate
            state = replace(state, frame_rates=(*state.frame_rates, frame_rate))
            checkpoint = IndexingCheckpoint()
        elif keeps_boxes:
            return state, checkpoint
        elif self._tracks_fingerprint != state.tracks_fingerprint:
            is_valid = checkpoint.frame_number <= state.tracks_last_frame
            checkpoint = replace(checkpoint, is_done=False) if is_valid else IndexingCheckpoint()
        elif is_longer:
            checkpoint = replace(checkpoint, is_done=False)
        elif checkpoint.is_done:
            return state, checkpoint
        state = replace(
            state,
            file_fingerprint=self._fingerprint,
            signature=signature,
            tracks_fingerprint=self._tracks_fingerprint,
            tracks_last_frame=self._tracks.last_frame if self._tracks else 0,
            modality=modality,
        )
        return state, checkpoint

    def _check_erasures_are_located(self, state: RecordingState) -> None:
        if state.predates_tombstones and self._gallery.has_unlocated_erasures():
            raise UnreadableVideoError(
                f"{self._video.path}: was indexed by release 0.1.0 with other boxes or offsets. "
                f"That release erased crops from {self._gallery.name} without recording their "
                "positions, so indexing again could restore them. Index into a new gallery."
            )
