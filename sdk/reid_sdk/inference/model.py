"""The `Model` class: embeddings of images, boxes and text."""

import logging
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property, partial
from os import PathLike
from typing import NamedTuple, TypeGuard

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image

from reid_sdk.errors import ReidError, UnreadableImageError
from reid_sdk.inference.batching import BatchScheduler
from reid_sdk.inference.cpu_session import CpuSession
from reid_sdk.inference.device import Device, start_on_device
from reid_sdk.inference.manifest import (
    DETECTOR_METHOD,
    LEXICON_FILE,
    TOKENIZER_FILE,
    ModelDirectory,
)
from reid_sdk.inference.session import Batch, BoxBatch, ImageBatch, Session
from reid_sdk.preprocessing.frame import Frame
from reid_sdk.preprocessing.image_io import Color, Images, ImageSource, load_image, to_image_list
from reid_sdk.preprocessing.modality import Modality, ModalityOrAuto
from reid_sdk.preprocessing.tokenizer import TextTokenizer
from reid_sdk.preprocessing.transforms import preprocess_images
from reid_sdk.utils.thread_pool import BatchExecutor, get_cpu_count

logger = logging.getLogger(__name__)


class EmbeddingResult(NamedTuple):
    vector: np.ndarray
    modality: Modality


class Model:
    """Computes L2-normalized embeddings, whose dot product is their cosine similarity.

    A model is thread-safe, and concurrent calls share batches.

    Args:
        model: "gsc", "sketch", or the path of a model directory.
        device: "auto", "cpu", "cuda[:N]" or "tensorrt[:N]". Only "auto" falls back to the CPU.
        threads: The number of CPU threads for one call. None is one for each core.

    Raises:
        ReidError: The directory is missing or has changed, or the device does not start.
    """

    def __init__(
        self, model: str | PathLike[str] = "gsc", device: str = "auto", threads: int | None = None
    ) -> None:
        if threads is not None and (not isinstance(threads, int) or threads < 1):
            raise ReidError(f"`threads` must be a positive integer or None, got {threads!r}.")
        threads = threads or get_cpu_count()
        self._directory = ModelDirectory.open(model)
        self.name, self.manifest = str(model), self._directory.manifest
        if self.manifest.method == DETECTOR_METHOD:
            raise ReidError(f"model {model}: is a detector, and computes no embeddings.")
        self.dim, self.takes_text = self.manifest.dim, self.manifest.max_tokens is not None
        self._size = self.manifest.width, self.manifest.height
        self._session = session = start_on_device(device, partial(self._create_session, threads))
        self.device, self.precision = session.device.name, session.precision
        self._executor = BatchExecutor(threads, *session.job_sizes)
        self._scheduler = BatchScheduler[Batch](session.max_batch_size, session.concurrency)
        logger.info("Model %s runs on %s, in %s.", self.name, self.device, self.precision)

    def __repr__(self) -> str:
        return f"Model({self.name!r}, device={self.device!r})"

    @property
    def image_count(self) -> int:
        """The number of images embedded without text so far."""
        return self._scheduler.row_count

    @property
    def batch_count(self) -> int:
        """The number of batches that those images ran in."""
        return self._scheduler.batch_count

    def embed(
        self, images: Images, *, modality: ModalityOrAuto = "auto", color: Color | None = None
    ) -> np.ndarray:
        """Compute one embedding for each crop of a person.

        Args:
            images: One or many paths, encoded files, PIL images, arrays or tensors.
            modality: The modality of all the images, or "auto" to detect each one's.
            color: The pixel format of the arrays: "rgb", "bgr", "nv12" or "i420".

        Returns:
            float32 embeddings of shape (n, dim).

        Raises:
            ReidError: An image cannot be read, or the model does not take `modality`.
        """
        return self.embed_query(to_image_list(images), modality=modality, color=color)

    def embed_boxes(
        self,
        frame: ImageSource,
        boxes: ArrayLike,
        *,
        color: Color | None = None,
        modality: ModalityOrAuto = "auto",
        text: str | Sequence[str] | None = None,
    ) -> np.ndarray:
        """Compute one embedding for each bounding box of a frame.

        Args:
            frame: An image, or an array or tensor on the CPU or a GPU.
            boxes: Shape (n, 4), as x1, y1, x2, y2 in pixels. They are clipped to the frame.
            color: The pixel format of an array: "rgb", "bgr", "nv12" or "i420".
            modality: The modality of all the boxes, or "auto" for visible or infrared.
            text: A description to fuse with all the boxes, or one for each.

        Returns:
            float32 embeddings of shape (n, dim).

        Raises:
            ReidError: `frame` contradicts `color`, or a box has no area in the frame.
        """
        self._validate_modality(modality)
        source = Frame(frame, color)
        clipped = source.resolve_boxes(boxes)
        texts = self._validate_texts(text, len(clipped))
        common = source.resolve_modality(modality) if clipped else None
        if common and texts is None and self._session.should_crop_on_device(source, len(clipped)):
            size = self._session.max_batch_size
            chunks = (clipped[start : start + size] for start in range(0, len(clipped), size))
            batches = (BoxBatch(source, chunk, common, self._size) for chunk in chunks)
            return np.concatenate([self._encode_batch(batch) for batch in batches])

        def load_batch(rows: range) -> ImageBatch:
            chunk = clipped[rows.start : rows.stop]
            if common:
                return BoxBatch(source, chunk, common, self._size).resize_on_host()
            target_size = None if modality == "sketch" else self._size
            crops = (source.crop_box(box, target_size) for box in chunk)
            return self._preprocess(crops, modality, may_be_sketch=False)

        return self._embed_rows(load_batch, len(clipped), texts)

    def embed_query(
        self,
        images: Images | None = None,
        text: str | Sequence[str] | None = None,
        *,
        modality: ModalityOrAuto = "auto",
        color: Color | None = None,
    ) -> np.ndarray:
        """Compute one embedding for each image, fused with its text, or for each text alone.

        Args:
            images: As in `embed`, or None for text alone.
            text: An English description for all the images, or one for each.
            modality: As in `embed`.
            color: As in `embed`.

        Returns:
            float32 embeddings of shape (n, dim).

        Raises:
            ReidError: The query is empty, an image cannot be read, or a text is unusable.
        """
        self._validate_modality(modality)
        if images is None:
            if (texts := self._validate_texts(text, None)) is None:
                raise ReidError("The query is empty: `images` and `text` are both missing.")
            return self._concatenate_rows(
                lambda rows: self._session.encode_texts(
                    self._tokenizer.tokenize(texts[rows.start : rows.stop])
                ),
                len(texts),
            )
        sources = to_image_list(images)

        def load_batch(rows: range) -> ImageBatch:
            chunk = sources[rows.start : rows.stop]
            if modality == "visible" and color == "rgb" and self._are_network_inputs(chunk):
                return ImageBatch(np.stack(chunk), [modality] * len(chunk))
            return self._preprocess((load_image(sources[n], color, n) for n in rows), modality)

        return self._embed_rows(load_batch, len(sources), self._validate_texts(text, len(sources)))

    def iter_embeddings(
        self, images: Sequence[ImageSource]
    ) -> Iterator[EmbeddingResult | UnreadableImageError]:
        """Yield each image's embedding and modality in order, or its error if it is unreadable."""

        def embed_job(rows: range) -> list[EmbeddingResult | UnreadableImageError]:
            errors: dict[int, UnreadableImageError] = {}

            def load_readable() -> Iterator[Image.Image]:
                for row in rows:
                    try:
                        yield load_image(images[row], None, row)
                    except UnreadableImageError as error:
                        errors[row] = error

            batch = self._preprocess(load_readable(), "auto")
            embeddings = self._encode_batch(batch) if len(batch) else ()
            results = map(EmbeddingResult, embeddings, batch.modalities, strict=True)
            return [errors.get(row) or next(results) for row in rows]

        for results in self._executor.map(embed_job, len(images)):
            yield from results

    def resolve_modality(self, modality: Modality) -> ModalityOrAuto:
        """Return `modality` if this model takes it, or else "auto"."""
        return modality if modality in self.manifest.modalities else "auto"

    def _create_session(self, threads: int, device: Device) -> Session:
        if not device.is_gpu:
            return CpuSession(self._directory, threads)
        from reid_sdk.inference.cuda_session import create_cuda_session

        return create_cuda_session(self._directory, device)

    @cached_property
    def _tokenizer(self) -> TextTokenizer:
        if self.manifest.max_tokens is None:
            raise ReidError(
                f"`text` cannot be used: model {self.name} was trained without descriptions."
            )
        tokenizer, lexicon = (
            self._directory.read_file(name).decode() for name in (TOKENIZER_FILE, LEXICON_FILE)
        )
        return TextTokenizer(tokenizer, self.manifest.max_tokens, lexicon.split())

    def _embed_rows(
        self, load_batch: Callable[[range], ImageBatch], count: int, texts: list[str] | None
    ) -> np.ndarray:
        def embed_job(rows: range) -> np.ndarray:
            if texts is None:
                return self._encode_batch(load_batch(rows), use_all_threads=count == 1)
            tokens = self._tokenizer.tokenize(texts[rows.start : rows.stop] if texts[1:] else texts)
            return self._session.encode_fused(load_batch(rows), tokens)

        return self._concatenate_rows(embed_job, count)

    def _encode_batch(self, batch: Batch, *, use_all_threads: bool = False) -> np.ndarray:
        use_all_threads = use_all_threads and self._scheduler.is_idle
        encode = partial(self._session.encode_images, use_all_threads=use_all_threads)
        return self._scheduler.submit_item(batch, encode)

    def _concatenate_rows(self, job: Callable[[range], np.ndarray], count: int) -> np.ndarray:
        return np.concatenate(
            [np.empty((0, self.dim), np.float32), *self._executor.map(job, count)]
        )

    def _preprocess(
        self, images: Iterable[Image.Image], modality: ModalityOrAuto, may_be_sketch: bool = True
    ) -> ImageBatch:
        may_be_sketch = may_be_sketch and "sketch" in self.manifest.modalities
        return ImageBatch(
            *preprocess_images(images, self._size, modality, may_be_sketch=may_be_sketch)
        )

    def _are_network_inputs(self, sources: Sequence[object]) -> TypeGuard[Sequence[np.ndarray]]:
        shape = self.manifest.height, self.manifest.width, 3
        return all(
            isinstance(each, np.ndarray) and each.shape == shape and each.dtype == np.uint8
            for each in sources
        )

    def _validate_modality(self, modality: ModalityOrAuto) -> None:
        choices = ["auto", *self.manifest.modalities]
        if "infrared" in choices:
            choices.append("black-hot")
        if modality not in choices:
            raise ReidError(
                f"`modality` must be one of {', '.join(choices)} for model {self.name}, "
                f"got {modality!r}."
            )

    def _validate_texts(
        self, text: str | Sequence[str] | None, image_count: int | None
    ) -> list[str] | None:
        if text is None:
            return None
        texts = list(text) if isinstance(text, Iterable) and not isinstance(text, str) else [text]
        for each in texts:
            self._tokenizer.validate_text(each)
        if image_count is not None and len(texts) not in (1, image_count):
            raise ReidError(
                f"`text` must be one string or one for each image, got {len(texts)} texts "
                f"for {image_count} images."
            )
        return texts
