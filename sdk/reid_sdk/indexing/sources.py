"""`index`, and the files that it reads: videos, their tracks, and crops."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime, tzinfo
from os import PathLike
from pathlib import Path

from reid_sdk.detector import Detector
from reid_sdk.errors import ReidError, UnreadableVideoError
from reid_sdk.gallery.gallery import Gallery
from reid_sdk.indexing.images import index_images
from reid_sdk.indexing.start_times import StartTimePattern
from reid_sdk.pipeline.sampler import validate_camera_modality
from reid_sdk.preprocessing.modality import ModalityOrAuto
from reid_sdk.tracking.mot import TracksFile
from reid_sdk.utils.filesystem import IMAGE_SUFFIXES, VIDEO_SUFFIXES, list_files
from reid_sdk.utils.progress import ProgressCallback, ignore_progress
from reid_sdk.utils.timestamps import to_microseconds
from reid_sdk.utils.validation import validate_name

logger = logging.getLogger(__name__)

DEFAULT_DETECTOR_DIRECTORY = Path("models/detector")
MIN_FRAME_RATE, MAX_FRAME_RATE = 0.001, 1000


class MissingDetectorError(ReidError):
    """A video has neither tracks nor a detector."""


@dataclass(frozen=True)
class IndexingSummary:
    """What `index` did with each file.

    Attributes:
        new: The number of files that were added, continued or corrected.
        known: The number that needed no change.
        skipped: The reason for each file that could not be indexed.
    """

    new: int
    known: int
    skipped: list[str]


def index(
    source: str | PathLike[str],
    gallery: Gallery,
    *,
    tracks: str | PathLike[str] | None = None,
    detector: str | PathLike[str] | None = None,
    camera: str | None = None,
    start: datetime | None = None,
    start_pattern: str | None = None,
    timezone: str | tzinfo | None = None,
    frame_rate: float | None = None,
    modality: ModalityOrAuto | None = None,
    progress: ProgressCallback = ignore_progress,
) -> IndexingSummary:
    """Add videos and crops to a gallery.

    A repeated call adds only what is missing, applies corrected options, and never restores an
    erased person.

    Args:
        source: A video, a crop, or a directory of either or both.
        gallery: A database gallery.
        tracks: A tracks file; or a directory laid out as `source`, with NAME.txt for each video.
        detector: A detector's model directory, for videos without `tracks`.
        camera: The camera of all files. By default, each subdirectory of `source` is a camera.
        start: When the only video began, with a time zone.
        start_pattern: A strptime pattern, such as "%Y%m%d_%H%M%S", for the start time in each
            video's name.
        timezone: The zone of the times in the names: an IANA name or a UTC offset.
        frame_rate: Frames per second of raw streams, which have no timestamps.
        modality: "visible", "infrared", "black-hot", or "auto" (the default) to detect it.
        progress: Receives seconds of a video, or a count of crops, and the total.

    Returns:
        The numbers of new and known files, and why any was skipped.

    Raises:
        ReidError: An argument or a tracks file is invalid, the only video is unreadable, or the
            gallery failed.
    """
    source = Path(source)
    video_paths, image_paths = list_inputs(source)
    if camera is not None:
        validate_name("camera", camera)
    validate_camera_modality(modality or "auto")
    if frame_rate is not None and not MIN_FRAME_RATE <= frame_rate <= MAX_FRAME_RATE:
        raise ReidError(
            f"`frame_rate` must be in [{MIN_FRAME_RATE}, {MAX_FRAME_RATE}], got {frame_rate}."
        )
    pattern = _parse_start_options(len(video_paths), start, start_pattern, timezone)
    if not video_paths and (tracks or detector or frame_rate):
        raise ReidError(f"{source}: has no video for `tracks`, `detector` or `frame_rate`.")

    def get_camera(path: Path) -> str | None:
        return camera or next(iter(path.relative_to(source).parts[:-1]), None)

    new_count, skipped = 0, []
    if video_paths:
        # These import PyAV, which a directory of crops does not need.
        from reid_sdk.indexing.reconciliation import VideoOptions
        from reid_sdk.indexing.videos import index_video
        from reid_sdk.video.file_source import VideoFile

        box_sources = iter_box_sources(source, video_paths, tracks, detector, gallery.model.device)
        for path, box_source in box_sources:
            logger.info("Reading %s.", path)
            try:
                options = VideoOptions(
                    box_source,
                    is_default_detector=not (tracks or detector),
                    camera=get_camera(path),
                    start=pattern.parse_start_time(path) if pattern else start,
                    modality=modality,
                    frame_rate=frame_rate,
                )
                with VideoFile(path, frame_rate) as video:
                    new_count += index_video(video, gallery, options, progress)
            except UnreadableVideoError as error:
                if len(video_paths) + len(image_paths) == 1:
                    raise
                logger.warning("%s Skipped.", error)
                skipped.append(str(error))
    new_image_count, skipped_images = index_images(
        image_paths, gallery, get_camera, camera, modality or "auto", progress
    )
    new_count, skipped = new_count + new_image_count, skipped + skipped_images
    known_count = len(video_paths) + len(image_paths) - new_count - len(skipped)
    return IndexingSummary(new_count, known_count, skipped)


def list_inputs(source: Path) -> tuple[list[Path], list[Path]]:
    """Return the videos and the images of `source`. A single file of any other type is a video.

    Raises:
        ReidError: `source` does not exist, or has neither.
    """
    paths = [source]
    if not source.is_file():
        paths = [source / name for name in list_files(source, VIDEO_SUFFIXES + IMAGE_SUFFIXES)]
    if not paths:
        raise ReidError(f"{source}: has no videos and no images.")
    return (
        [path for path in paths if not path.name.lower().endswith(IMAGE_SUFFIXES)],
        [path for path in paths if path.name.lower().endswith(IMAGE_SUFFIXES)],
    )


def iter_box_sources(
    source: Path,
    video_paths: Sequence[Path],
    tracks: str | PathLike[str] | None,
    detector: str | PathLike[str] | None,
    device: str,
) -> Iterator[tuple[Path, TracksFile | Detector]]:
    """Yield each video with its tracks file or the detector. Arguments are as for `index`.

    Raises:
        ReidError: There is no source of boxes or there are two, or a tracks file is invalid.
    """
    if tracks and detector:
        raise ReidError("Pass `tracks` or `detector`, not both.")
    if not tracks:
        if not (detector or DEFAULT_DETECTOR_DIRECTORY.is_dir()):
            raise MissingDetectorError(
                f"{source}: video requires `tracks` or `detector`, and no detector has been "
                f"exported to {DEFAULT_DETECTOR_DIRECTORY}."
            )
        shared_detector = Detector(detector or DEFAULT_DETECTOR_DIRECTORY, device)
        yield from ((path, shared_detector) for path in video_paths)
        return
    if Path(tracks).is_dir():
        root = source if source.is_dir() else source.parent
        tracks_paths = [tracks / path.relative_to(root).with_suffix(".txt") for path in video_paths]
    elif len(video_paths) > 1:
        raise ReidError(
            f"`tracks` must be a directory with NAME.txt for each of {len(video_paths)} videos, "
            f"got {tracks}."
        )
    else:
        tracks_paths = [Path(tracks)]
    for video_path, tracks_path in zip(video_paths, tracks_paths, strict=True):
        if not tracks_path.is_file():
            raise ReidError(f"{tracks_path}: not found, so {video_path} has no tracks.")
    yield from zip(video_paths, map(TracksFile, tracks_paths), strict=True)


def _parse_start_options(
    video_count: int, start: datetime | None, pattern: str | None, timezone: str | tzinfo | None
) -> StartTimePattern | None:
    if start and pattern:
        raise ReidError("Pass `start` or `start_pattern`, not both.")
    if timezone and not pattern:
        raise ReidError(f"`timezone` requires `start_pattern`, got only {timezone!r}.")
    if pattern and not video_count:
        raise ReidError("`start_pattern` applies to videos, and `source` has none.")
    if start and video_count != 1:
        raise ReidError(
            f"`start` applies to one video, and `source` has {video_count}. "
            "For several, pass `start_pattern`."
        )
    if start:
        to_microseconds("start", start)
    return StartTimePattern(pattern, timezone) if pattern else None
