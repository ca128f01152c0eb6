"""Validation and encoding of the arguments that modify a gallery."""

import os
from collections.abc import Iterable, Iterator, Sequence
from numbers import Integral, Real
from tempfile import SpooledTemporaryFile
from typing import Any, overload

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image

from reid_sdk.errors import ReidError, UnreadableImageError
from reid_sdk.gallery.query import check_single_person, is_frame_sized
from reid_sdk.preprocessing.frame import Frame
from reid_sdk.preprocessing.image_io import (
    Color,
    Images,
    get_source_name,
    load_image,
    to_image_list,
)
from reid_sdk.preprocessing.modality import Modality, ModalityOrAuto
from reid_sdk.preprocessing.transforms import classify_crop
from reid_sdk.retrieval.results import TrackId
from reid_sdk.storage.records import CropMetadata, EncodedCrop, hash_key
from reid_sdk.utils.timestamps import MICROSECONDS_PER_SECOND, to_microseconds
from reid_sdk.utils.validation import validate_name

type OneOrEach[T] = T | Iterable[T | None] | None
type ClassifiedCrops = Iterator[tuple[Image.Image, Modality]]

MAX_BUFFER_BYTES = 32 << 20
MAX_FRAME_FRACTION = 0.9  # of a frame's area that one person's box may cover
MAX_OFFSET_SECONDS = 1e12
MAX_COORDINATE = 2**31
# Standard video sizes, rotated. A person's crop can have their aspect ratio, but rarely their size.
PORTRAIT_FRAME_SIZES = {
    *((width, width * 16 // 9) for width in (360, 540, 576, 720, 1080, 1296, 1440, 1620, 2160)),
    *((width, width * 4 // 3) for width in (480, 600, 768, 960, 1200, 1536, 1920, 1944)),
    *((480, 720), (480, 704), (480, 854), (576, 704), (576, 720), (1088, 1920), (1520, 2688)),
}


class CropBuffer(Sequence[EncodedCrop]):
    """Encoded crops that spill to an anonymous temporary file beyond `MAX_BUFFER_BYTES`."""

    def __init__(self) -> None:
        self._file = SpooledTemporaryFile(MAX_BUFFER_BYTES)  # noqa: SIM115 (closed by `close`)
        self._entries: list[tuple[int, int, Modality]] = []  # start, length, modality

    def extend(self, crops: ClassifiedCrops) -> None:
        """Encode crops one at a time.

        Raises:
            ReidError: If a crop's modality cannot be stored.
        """
        for image, modality in crops:
            if modality not in ("visible", "infrared"):
                raise ReidError(
                    f"`modality` of a stored crop must be visible, infrared or auto, "
                    f"got {modality!r}."
                )
            jpeg = EncodedCrop.from_image(image, modality).jpeg
            del image  # or two full-size crops would be in memory at once
            start = self._file.seek(0, os.SEEK_END)
            self._entries.append((start, self._file.write(jpeg), modality))

    def close(self) -> None:
        self._file.close()

    def __len__(self) -> int:
        return len(self._entries)

    @overload
    def __getitem__(self, index: int) -> EncodedCrop: ...
    @overload
    def __getitem__(self, index: slice) -> list[EncodedCrop]: ...
    def __getitem__(self, index: int | slice) -> EncodedCrop | list[EncodedCrop]:
        if isinstance(index, slice):
            return [self[each] for each in range(len(self))[index]]
        start, length, modality = self._entries[index]
        self._file.seek(start)
        return EncodedCrop(self._file.read(length), modality)


def load_crops(
    images: Images, modality: ModalityOrAuto, color: Color | None, *, has_boxes: bool
) -> ClassifiedCrops:
    """Lazily decode and classify crops. Unless the caller `has_boxes`, refuse whole frames."""
    sources = images if isinstance(images, Iterator) else to_image_list(images)
    for index, source in enumerate(sources):
        image = load_image(source, color, index)
        if not has_boxes:
            check_single_person(image, "visible", get_source_name(source, index))
            if image.size in PORTRAIT_FRAME_SIZES:
                raise UnreadableImageError(
                    f"{get_source_name(source, index)}: {image.width}×{image.height} is the size "
                    "of a whole frame. Locate the person with `boxes`, or pass a crop's `box`."
                )
        yield classify_crop(image, modality, may_be_sketch=False)


def extract_frame_crops(
    images: Images, boxes: ArrayLike, modality: ModalityOrAuto, color: Color | None
) -> tuple[ClassifiedCrops, list[list[int]], tuple[int, int]]:
    """Return the lazy crops of one frame, their clipped boxes, and the frame's width and height."""
    frame = Frame.from_single_source(to_image_list(images), color)
    clipped_boxes = frame.resolve_boxes(boxes)
    size = frame.width, frame.height
    is_whole_frame = is_frame_sized(*size) or size in PORTRAIT_FRAME_SIZES
    for index, (x1, y1, x2, y2) in enumerate(clipped_boxes):
        fraction = (x2 - x1) * (y2 - y1) / (frame.width * frame.height)
        if fraction > MAX_FRAME_FRACTION and is_whole_frame:
            raise UnreadableImageError(
                f"Each of `boxes` must contain one person, but box {index}, {[x1, y1, x2, y2]}, "
                f"covers the whole frame of {frame.width}×{frame.height}."
            )
    return frame.extract_crops(boxes, modality), clipped_boxes, size


def build_metadata(crop_count: int, **arguments: Any) -> list[CropMetadata]:
    """Validate the per-crop `arguments` of `Gallery.add`, each one value or one per crop.

    Raises:
        ReidError: If a value is invalid, or a sequence does not have `crop_count` values.
    """
    if isinstance(key := arguments["key"], str):
        validate_name("key", key)
        # Receipts store hashes of these strings, so their format must not change.
        arguments["key"] = [f"{hash_key(key).hex()} {index}" for index in range(crop_count)]
    columns = [_broadcast(name, value, crop_count) for name, value in arguments.items()]
    rows = (dict(zip(arguments, row, strict=True)) for row in zip(*columns, strict=True))
    return [_build_record(**row) for row in rows]


def check_distinct_tracks(metadata: Sequence[CropMetadata]) -> None:
    """Raise `ReidError` if two boxes of one frame have the same track id."""
    track_ids = [record.track_id for record in metadata if record.track_id is not None]
    if len(set(track_ids)) < len(track_ids):
        raise ReidError(
            f"`track` must differ between the `boxes` of one frame, got {track_ids!s:.80}."
        )


def validate_crop_ids(ids: Iterable[int]) -> list[int]:
    """Return `ids` as a list, or raise `ReidError` if one is not an integer."""
    crop_ids = list(ids) if isinstance(ids, Iterable) else None
    if crop_ids is None or not all(map(_is_integer, crop_ids)):
        raise ReidError(
            f"Crop ids must be a sequence of integers from add or search, got {ids!r:.80}."
        )
    return [int(crop_id) for crop_id in crop_ids]


def validate_camera(camera: str | None) -> str:
    """Return the stored form of a camera name, which is "" for None, or raise `ReidError`."""
    if camera is None:
        return ""
    validate_name("camera", camera)
    return str(camera)


def _broadcast(name: str, value: Any, count: int) -> list[Any]:
    if isinstance(value, str) or not isinstance(value, Iterable):
        return [value] * count
    values = list(value)
    if name in ("box", "frame_size") and values and isinstance(values[0], Real):
        return [values] * count
    if len(values) != count:
        raise ReidError(
            f"`{name}` must be one value or one per crop, got {len(values)} values "
            f"for {count} crops."
        )
    return values


def _build_record(
    camera: Any, time: Any, track: Any, path: Any, offset: Any, key: Any, box: Any, frame_size: Any
) -> CropMetadata:
    if key is not None:
        validate_name("key", key)
    if path is not None and not isinstance(path, str | os.PathLike):
        raise ReidError(f"`path` must be the path of the crop's file or video, got {path!r}.")
    if offset is not None and not (
        isinstance(offset, Real) and 0 <= float(offset) < MAX_OFFSET_SECONDS
    ):
        raise ReidError(f"`offset` must be a non-negative number of seconds, got {offset!r}.")
    corners = _validate_pixels("box", box, "x1, y1, x2, y2")
    if corners and (corners[0] >= corners[2] or corners[1] >= corners[3]):
        raise ReidError(f"`box` must have x1 < x2 and y1 < y2, got {box!r}.")
    return CropMetadata(
        camera=validate_camera(camera),
        time=None if time is None else to_microseconds("time", time),
        track_id=_validate_track_id(track),
        path=None if path is None else os.fsencode(path),
        offset=None if offset is None else round(float(offset) * MICROSECONDS_PER_SECOND),
        key_hash=None if key is None else hash_key(key),
        box=corners,
        frame_size=_validate_pixels("frame_size", frame_size, "width, height"),
    )


def _validate_track_id(track: Any) -> TrackId | None:
    if track is None:
        return None
    if isinstance(track, str):
        validate_name("track", track)
        return str(track)
    # A float too large to tell consecutive integers apart would merge different people's tracks.
    is_exact_float = (
        isinstance(track, float | np.floating)
        and track.is_integer()
        and track - 1 < track < track + 1
    )
    if not ((_is_integer(track) or is_exact_float) and 0 <= int(track) < 2**64):
        raise ReidError(
            "`track` must be a string, an integer from 0 to 2**64 - 1, or None for no track, "
            f"got {track!r:.80}."
        )
    return int(track)


def _validate_pixels(parameter: str, value: Any, fields: str) -> Any:
    """Round `value` to a tuple with one integer for each of the comma-separated `fields`."""
    if value is None:
        return None
    numbers = list(value) if isinstance(value, Iterable) else []
    if len(numbers) != fields.count(",") + 1 or not all(
        isinstance(number, Real) and abs(float(number)) < MAX_COORDINATE for number in numbers
    ):
        raise ReidError(f"`{parameter}` must be {fields} in pixels, got {value!r:.80}.")
    return tuple(round(float(number)) for number in numbers)


def _is_integer(value: object) -> bool:
    return isinstance(value, Integral) and not isinstance(value, bool)
