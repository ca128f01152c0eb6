"""Indexing one video."""

import logging
from functools import partial
from typing import cast

from msgspec.structs import replace

from reid_sdk.errors import ReidError, UnreadableVideoError
from reid_sdk.gallery.gallery import Gallery
from reid_sdk.indexing.erasure_filter import ErasureFilter
from reid_sdk.indexing.frame_selection import create_track_source, select_frames
from reid_sdk.indexing.reconciliation import RecordingReconciler, VideoOptions
from reid_sdk.indexing.recording_state import IndexingCheckpoint, RecordingRegistry, RecordingState
from reid_sdk.pipeline.gallery_writer import GalleryWriter, Recording
from reid_sdk.pipeline.sampler import TrackSampler
from reid_sdk.preprocessing.frame import Frame
from reid_sdk.preprocessing.modality import ModalityOrAuto
from reid_sdk.tracking.crop_quality import MIN_BOX_SIZE
from reid_sdk.tracking.mot import TracksFile
from reid_sdk.tracking.tracker import Tracker
from reid_sdk.utils.progress import ProgressCallback
from reid_sdk.video.file_source import DEFAULT_FRAME_RATE, VideoFile
from reid_sdk.video.frame import VideoFrame

logger = logging.getLogger(__name__)

CHECKPOINT_INTERVAL_SECONDS = 30  # of video
MAX_EXCESS_FRAME_RATIO, MAX_EXCESS_FRAMES = 1.02, 30  # of a tracks file over its video


def index_video(
    video: VideoFile, gallery: Gallery, options: VideoOptions, progress: ProgressCallback
) -> bool:
    """Store whatever the gallery lacks of a video, and apply corrected options.

    Args:
        video: The open file.
        gallery: A database gallery.
        options: The source of boxes, the camera and the start time.
        progress: Receives the seconds of video processed, and the duration.

    Returns:
        Whether the gallery needed any change.

    Raises:
        UnreadableVideoError: The video cannot be decoded, timed or safely indexed again.
        ReidError: The tracks do not fit the video, or the gallery failed.
    """
    _check_frame_rate(video, options)
    reconciler = RecordingReconciler(gallery, video, options)
    state, is_corrected = reconciler.reconcile()
    registry = RecordingRegistry(gallery)
    checkpoint = registry.load_checkpoint(state.source_prefix)
    if checkpoint.is_done:
        return is_corrected
    if video.is_raw_stream:
        video.frame_rate = state.frame_rates[-1]
    recording = Recording(video.path.resolve(), state.source_prefix, state.start)
    writer = GalleryWriter(gallery, state.camera, recording)
    erasures = ErasureFilter(gallery, recording, state, reconciler.find_copies(), writer.enqueue)
    sampler = TrackSampler(
        gallery.model,
        erasures.filter_selection,
        modality=cast(ModalityOrAuto, state.modality),
        pixel_aspect_ratio=video.pixel_aspect_ratio,
    )
    track_source = create_track_source(options.box_source, checkpoint.last_track_id)
    checkpoint_period = frame_number = 0
    for frame in select_frames(video, options.box_source):
        progress(int(frame.offset), max(int(video.duration), int(frame.offset)))
        if (frame_number := frame.number) <= checkpoint.frame_number:
            continue
        tracked = track_source.update_tracks(frame)
        erasures.observe_frame(frame.offset, tracked)
        sampler.update(partial(_read_frame, frame), tracked, frame.offset)
        writer.flush()
        period = int(frame.offset // CHECKPOINT_INTERVAL_SECONDS)
        if period > checkpoint_period and not (len(sampler) or tracked.track_ids):
            last_track_id = track_source.last_track_id if isinstance(track_source, Tracker) else 0
            checkpoint, checkpoint_period = IndexingCheckpoint(frame_number, last_track_id), period
            registry.save_checkpoint(state.source_prefix, checkpoint)
            track_source = create_track_source(options.box_source, last_track_id)
    sampler.close()
    writer.flush()
    if erasures.erased_track_count:
        logger.info("%s: erased tracks left out: %d.", video.path, erasures.erased_track_count)
    if isinstance(options.box_source, TracksFile):
        has_crops = erasures.selected_count > 0 or _has_earlier_crops(gallery, state)
        _check_tracks_fit(video, options.box_source, frame_number, has_crops)
    _remove_superseded_crops(gallery, state, video)
    registry.save_checkpoint(state.source_prefix, replace(checkpoint, is_done=True))
    return True


def _check_frame_rate(video: VideoFile, options: VideoOptions) -> None:
    if video.has_frame_rate:
        return
    cause = f"{video.path}: is a raw stream that states no frame rate"
    if options.start:
        raise UnreadableVideoError(f"{cause}, so its times are unknown. Pass `frame_rate`.")
    logger.warning("%s. Offsets assume %g unless `frame_rate` is given.", cause, DEFAULT_FRAME_RATE)


def _read_frame(frame: VideoFrame) -> Frame:
    pixels = frame.read_pixels()
    return Frame(pixels, "rgb" if pixels.ndim == 3 else None)


def _has_earlier_crops(gallery: Gallery, state: RecordingState) -> bool:
    crops = gallery.list_recording_crops(state.recording_id)
    return (state.predates_tombstones and not state.revision) or any(
        state.parse_revision(crop.source) == state.revision for crop in crops
    )


def _check_tracks_fit(
    video: VideoFile, tracks: TracksFile, frame_count: int, has_crops: bool
) -> None:
    if not has_crops:
        raise ReidError(
            f"{tracks.path}: no box in the {frame_count} frames of {video.path} is an unoccluded "
            f"person of at least {MIN_BOX_SIZE[0]}×{MIN_BOX_SIZE[1]} pixels. "
            "Check that `tracks` belongs to this video."
        )
    if tracks.last_frame > MAX_EXCESS_FRAME_RATIO * frame_count + MAX_EXCESS_FRAMES:
        logger.warning(
            "%s: has boxes up to frame %d, but %s ends at frame %d.",
            *(tracks.path, tracks.last_frame, video.path, frame_count),
        )


def _remove_superseded_crops(gallery: Gallery, state: RecordingState, video: VideoFile) -> None:
    """Earlier revisions stay until this one is complete, so that a failed run loses nothing."""
    if not state.revision:
        return
    crops = gallery.list_recording_crops(state.recording_id)
    superseded = {
        crop.id: crop.source
        for crop in crops
        if crop.id is not None and state.parse_revision(crop.source) < state.revision
    }
    partly_erased = {crop.source for crop in crops if crop.id is None} & {*superseded.values()}
    state = replace(state, partly_erased_sources=state.partly_erased_sources | partly_erased)
    RecordingRegistry(gallery).save_state(state, video.path)
    gallery.remove_superseded_crops(list(superseded))
