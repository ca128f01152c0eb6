"""Indexing image files, each of which is one crop."""

import logging
from collections.abc import Callable, Sequence
from hashlib import file_digest
from itertools import batched
from pathlib import Path

from PIL import Image

from reid_sdk.errors import UnreadableImageError
from reid_sdk.gallery.gallery import Gallery
from reid_sdk.gallery.query import check_single_person
from reid_sdk.preprocessing.image_io import load_image
from reid_sdk.preprocessing.modality import ModalityOrAuto
from reid_sdk.storage.records import create_thumbnail
from reid_sdk.utils.progress import ProgressCallback

logger = logging.getLogger(__name__)

IMAGE_BATCH_SIZE = 128


def index_images(
    paths: Sequence[Path],
    gallery: Gallery,
    get_camera: Callable[[Path], str | None],
    corrected_camera: str | None,
    modality: ModalityOrAuto,
    progress: ProgressCallback,
) -> tuple[int, list[str]]:
    """Store each file's crop, unless a file with the same bytes was indexed before.

    Args:
        paths: Image files.
        gallery: A database gallery.
        get_camera: Returns a new file's camera.
        corrected_camera: If given, the camera of the files that are already stored.
        modality: The modality of all crops, or "auto".
        progress: Receives the number of files processed, and the total.

    Returns:
        The number of new crops, and the reason for each skipped file.
    """
    new_count, skipped = 0, []
    for batch_index, batch in enumerate(batched(paths, IMAGE_BATCH_SIZE, strict=False)):
        keys = [_compute_key(path) for path in batch]
        crops: dict[str, tuple[Path, Image.Image]] = {}
        receipts = gallery.get_receipts(keys)
        if corrected_camera and any(receipts):
            gallery.set_camera([int(receipt) for receipt in receipts if receipt], corrected_camera)
        for path, key, receipt in zip(batch, keys, receipts, strict=True):
            if receipt is not None or key in crops:
                continue
            try:
                crops[key] = path, _load_crop(path)
            except UnreadableImageError as error:
                logger.warning("%s Skipped.", error)
                skipped.append(str(error))
        gallery.add(
            [image for _, image in crops.values()],
            camera=[get_camera(path) for path, _ in crops.values()],
            path=[path.absolute() for path, _ in crops.values()],
            key=list(crops),
            modality=modality,
        )
        new_count += len(crops)
        progress(batch_index * IMAGE_BATCH_SIZE + len(batch), len(paths))
    return new_count, skipped


def _load_crop(path: Path) -> Image.Image:
    """Only the stored size is kept, so that a batch of large photos fits in memory."""
    image = load_image(path)
    check_single_person(image, "visible", str(path))
    return create_thumbnail(image)


def _compute_key(path: Path) -> str:
    try:
        with path.open("rb") as file:
            return file_digest(file, "sha256").hexdigest()
    except OSError:  # `load_image` reports the cause
        return "unreadable"
