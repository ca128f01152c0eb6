"""The records that a SQL store reads and writes."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from hashlib import blake2b
from io import BytesIO
from pathlib import Path

import numpy as np
from PIL import Image

from reid_sdk.inference.model import Model
from reid_sdk.preprocessing.modality import Modality
from reid_sdk.preprocessing.transforms import convert_to_uint8
from reid_sdk.retrieval.results import TrackId

type Box = tuple[int, int, int, int]  # x1, y1, x2, y2 in pixels

MAX_CROP_SIDE = 512  # pixels
JPEG_QUALITY = 95
EMBEDDING_BATCH_SIZE = 256


@dataclass(frozen=True)
class EncodedCrop:
    """A crop as stored. Embeddings are always computed from `jpeg`, so they are reproducible."""

    jpeg: bytes
    modality: Modality

    @classmethod
    def from_image(cls, image: Image.Image, modality: Modality) -> EncodedCrop:
        """Downscale `image` to `MAX_CROP_SIDE` and encode it."""
        stream = BytesIO()
        create_thumbnail(image).save(stream, "JPEG", quality=JPEG_QUALITY, subsampling="4:4:4")
        return cls(stream.getvalue(), modality)


@dataclass(frozen=True, slots=True)
class CropMetadata:
    """Where and when a crop was captured. `time` and `offset` are in microseconds."""

    camera: str = ""
    time: int | None = None
    track_id: TrackId | None = None
    path: bytes | None = None
    offset: int | None = None  # into the video at `path`
    key_hash: bytes | None = None  # a crop with an idempotency key is stored only once
    box: Box | None = None
    frame_size: tuple[int, int] | None = None  # width, height


@dataclass(frozen=True)
class SampledCrop:
    """A stored crop. `track` is its track's number, which is unique within the gallery."""

    id: int
    camera: str | None
    track: int
    modality: Modality
    jpeg: bytes


@dataclass(frozen=True)
class RecordingCrop:
    """A crop from a recording. An erased one has only `source`, `offset` (seconds) and `box`."""

    id: int | None
    source: str
    offset: float
    box: Box | None
    camera: str | None
    time: datetime | None
    path: Path | None


@dataclass(frozen=True)
class TimedTracks:
    """The first crop of each of some tracks. Each array has one row per track."""

    embeddings: np.ndarray  # float32 (n, dim)
    modalities: np.ndarray
    cameras: np.ndarray
    first_seen: np.ndarray  # microseconds
    last_seen: np.ndarray


def create_thumbnail(image: Image.Image) -> Image.Image:
    """Return an 8-bit copy of `image` with no metadata, at most `MAX_CROP_SIDE` pixels a side."""
    scale = min(MAX_CROP_SIDE / max(image.size), 1)
    size = max(round(scale * image.width), 1), max(round(scale * image.height), 1)
    thumbnail = convert_to_uint8(image).resize(size, reducing_gap=2.0)
    thumbnail.info.clear()  # EXIF data can hold a location
    return thumbnail


def hash_key(key: str) -> bytes:
    """Return a 16-byte hash of an idempotency key, which is kept after its crop is erased."""
    return blake2b(key.encode(), digest_size=16).digest()


def embed_crops(model: Model, crops: Sequence[EncodedCrop]) -> np.ndarray:
    """Return float32 embeddings of shape (n, dim), each in its crop's stored modality."""
    embeddings = np.empty((len(crops), model.dim), np.float32)
    for start in range(0, len(crops), EMBEDDING_BATCH_SIZE):
        stop = min(start + EMBEDDING_BATCH_SIZE, len(crops))
        batch = {index: crops[index] for index in range(start, stop)}
        for modality in {crop.modality for crop in batch.values()}:
            jpegs = {index: crop.jpeg for index, crop in batch.items() if crop.modality == modality}
            embeddings[list(jpegs)] = model.embed(
                list(jpegs.values()), modality=model.resolve_modality(modality)
            )
    return embeddings
