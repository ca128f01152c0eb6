"""The interface of a model's graphs on one device, and the batches that it takes."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, Protocol, Self

import numpy as np

from reid_sdk.inference.device import Device
from reid_sdk.preprocessing.frame import Box, Frame
from reid_sdk.preprocessing.modality import Modality
from reid_sdk.preprocessing.transforms import Size, stack_images

type Tokens = tuple[np.ndarray, np.ndarray]  # ids and mask, both int64 (n, tokens)


@dataclass(frozen=True)
class ImageBatch:
    """Preprocessed crops in host memory."""

    images: np.ndarray  # uint8 RGB (n, height, width, 3)
    modalities: Sequence[Modality]

    def __len__(self) -> int:
        return len(self.images)

    def resize_on_host(self) -> Self:
        return self


@dataclass(frozen=True)
class BoxBatch:
    """Boxes of one modality in a frame, still to be cropped and resized to `size`."""

    frame: Frame
    boxes: Sequence[Box]
    modality: Literal["visible", "infrared"]
    size: Size

    def __len__(self) -> int:
        return len(self.boxes)

    @property
    def modalities(self) -> Sequence[Modality]:
        return [self.modality] * len(self.boxes)

    def resize_on_host(self) -> ImageBatch:
        crops = [self.frame.resize_box(box, self.size) for box in self.boxes]
        return ImageBatch(stack_images(crops, self.modalities, self.size), self.modalities)


type Batch = ImageBatch | BoxBatch


class Session(Protocol):
    """A model's graphs on one device. It is thread-safe, and embeddings are float32 (n, dim)."""

    device: Device
    precision: str
    concurrency: int  # the number of calls that can make progress at once
    job_sizes: tuple[int, int]  # the fewest and the most crops for a thread to preprocess at once
    max_batch_size: int

    def should_crop_on_device(self, frame: Frame, box_count: int) -> bool:
        """Return whether a `BoxBatch` would be faster than resizing on the host."""

    def encode_images(self, batches: Sequence[Batch], *, use_all_threads: bool) -> np.ndarray:
        """Embed the rows of `batches`, at most `max_batch_size` in all, as one batch."""

    def encode_texts(self, tokens: Tokens) -> np.ndarray:
        """Embed one job's texts."""

    def encode_fused(self, batch: Batch, tokens: Tokens) -> np.ndarray:
        """Embed one job's crops, fused with one text for all or one for each."""
