"""Bounds on the memory that decoded images take, for each request and for all of them together."""

from collections.abc import Generator, Sequence
from contextlib import contextmanager
from threading import Condition, Lock

from PIL import Image
from starlette.exceptions import HTTPException

from reid_sdk.preprocessing.image_io import read_image_header

MAX_PIXELS = 25_000_000
MAX_SIDE_PIXELS = 16_384
COSTLY_PIXEL_WEIGHT = 3
MAX_BOX_GROUP_PIXELS = 4_000_000
UNMETERED_PIXELS = 500_000  # a request for a few crops does not wait behind large frames


class PixelBudget:
    """A weighted semaphore. Concurrent requests decode at most `MAX_PIXELS` in total."""

    def __init__(self) -> None:
        self._available_pixels = MAX_PIXELS
        self._condition = Condition()
        self._queue_lock = Lock()  # held while waiting, so that small requests starve no large one

    @contextmanager
    def reserve_pixels(self, images: Sequence[bytes]) -> Generator[None]:
        """Block until `images` fit in the budget, and hold their share until the block ends.

        Raises:
            HTTPException: Status 422, if `images` alone exceed a limit.
            UnreadableImageError: An image's header cannot be parsed.
        """
        pixel_count = count_weighted_pixels(images)
        if pixel_count <= UNMETERED_PIXELS:
            yield
            return
        with self._queue_lock, self._condition:
            self._condition.wait_for(lambda: pixel_count <= self._available_pixels)
            self._available_pixels -= pixel_count
        try:
            yield
        finally:
            with self._condition:
                self._available_pixels += pixel_count
                self._condition.notify()


def count_weighted_pixels(images: Sequence[bytes]) -> int:
    """Return the weighted pixel count from the images' headers, or raise if it exceeds a limit."""
    total = 0
    for index, data in enumerate(images):
        image = read_image_header(data, index)
        if max(image.size) > MAX_SIDE_PIXELS:
            raise HTTPException(
                422,
                f"image {index} must have at most {MAX_SIDE_PIXELS:,} pixels on a side, "
                f"got {image.width}×{image.height}.",
            )
        total += image.width * image.height * _get_pixel_weight(image)
    if total > MAX_PIXELS:
        raise HTTPException(
            422,
            f"`images` must have at most {MAX_PIXELS:,} pixels, got {total:,}. A WebP, AVIF, CMYK, "
            f"indexed, transparent or 16-bit pixel counts as {COSTLY_PIXEL_WEIGHT}. Send fewer or "
            "smaller images, or use JPEG.",
        )
    return total


def group_boxes_by_area(boxes: list[list[int]]) -> list[list[list[int]]]:
    """Split clipped boxes, in order, so that parallel threads never hold many large crops."""
    groups: list[list[list[int]]] = [[]]
    group_area = 0
    for box in boxes:
        area = (box[2] - box[0]) * (box[3] - box[1])
        if groups[-1] and group_area + area > MAX_BOX_GROUP_PIXELS:
            groups.append([])
            group_area = 0
        groups[-1].append(box)
        group_area += area
    return groups


def _get_pixel_weight(image: Image.Image) -> int:
    """These decoders and mode conversions hold several full-size buffers at once."""
    is_plain = image.mode in ("L", "RGB") and not image.has_transparency_data
    return 1 if is_plain and image.format not in ("WEBP", "AVIF") else COSTLY_PIXEL_WEIGHT
