"""The images, text and embedding that a search or a watch list looks for."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image

from reid_sdk.errors import ReidError, UnreadableImageError
from reid_sdk.inference.model import Model
from reid_sdk.preprocessing.frame import Frame
from reid_sdk.preprocessing.image_io import (
    Color,
    Images,
    get_source_name,
    load_image,
    to_image_list,
)
from reid_sdk.preprocessing.modality import MODALITIES, Modality, ModalityOrAuto
from reid_sdk.preprocessing.transforms import classify_crop
from reid_sdk.retrieval.score_normalization import pool_embeddings
from reid_sdk.retrieval.thresholds import get_query_type

# Nearly every camera frame is at least this wide, and a crop of one person is not.
MIN_FRAME_ASPECT_RATIO = 1.2
MIN_FRAME_WIDTH = 320  # pixels


@dataclass(frozen=True)
class QueryImages:
    """Decoded crops of one person, each with its modality."""

    crops: list[Image.Image]
    modalities: list[Modality]

    @classmethod
    def from_sources(
        cls,
        sources: Images | None,
        boxes: Sequence[ArrayLike] | None = None,
        modality: ModalityOrAuto = "auto",
        color: Color | None = None,
    ) -> QueryImages:
        """Decode images, crop each to its box, and classify it.

        Args:
            sources: One image or several.
            boxes: One box per image, as x1, y1, x2, y2 in pixels. None uses the whole images.
            modality: The modality of every image, or "auto" to detect each.
            color: The channel order of arrays.

        Raises:
            UnreadableImageError: If an image cannot be decoded, or is a whole frame.
            ReidError: If `boxes` or `modality` is invalid.
        """
        images = [] if sources is None else to_image_list(sources)
        if boxes and len(boxes) != len(images):
            raise ReidError(
                f"`boxes` must have one box per image, got {len(boxes)} for {len(images)} images."
            )
        crops, modalities = [], []
        for index, source in enumerate(images):
            if boxes:
                frame = Frame(source, color)
                image = frame.crop_box(frame.resolve_boxes(boxes[index])[0])
                del frame  # or two decoded frames would be in memory at once
            else:
                image = load_image(source, color, index)
            crop, crop_modality = classify_crop(image, modality)
            if crop_modality not in MODALITIES:
                choices = ", ".join(MODALITIES)
                raise ReidError(f"`modality` must be {choices} or auto, got {modality!r}.")
            check_single_person(crop, crop_modality, get_source_name(source, index))
            crops.append(crop)
            modalities.append(crop_modality)
        return cls(crops, modalities)

    def is_supported_by(self, model: Model) -> bool:
        """Return False if an image is a sketch and `model` does not accept sketches."""
        return "sketch" not in self.modalities or "sketch" in model.manifest.modalities


@dataclass(frozen=True)
class Query:
    """A pooled unit embedding of shape (dim,), and the query type that selects its threshold."""

    embedding: np.ndarray
    query_type: str

    @classmethod
    def from_inputs(
        cls,
        model: Model,
        images: Images | QueryImages | None,
        text: str | None,
        modality: ModalityOrAuto = "auto",
        color: Color | None = None,
        stored_crops: Sequence[tuple[Image.Image, Modality]] = (),
    ) -> Query:
        """Embed images and text that all describe one person.

        Args:
            model: The model to embed with.
            images: One image or several.
            text: A description, which is fused with each image.
            modality: The modality of `images`, unless they are `QueryImages`.
            color: The channel order of arrays in `images`.
            stored_crops: Further crops from a gallery, each with its stored modality.

        Raises:
            ReidError: If the query is empty, or `model` does not accept it.
        """
        if not isinstance(images, QueryImages):
            images = QueryImages.from_sources(images, None, modality, color)
        if not images.is_supported_by(model):
            raise ReidError(
                f"The query looks like a sketch, and model {model.name} does not accept sketches. "
                'Use the model "sketch", or set `modality` if a camera took the image.'
            )
        crops = [*zip(images.crops, images.modalities, strict=True), *stored_crops]
        modalities = [crop_modality for _, crop_modality in crops]
        embeddings = [
            model.embed_query(
                [crop for crop, crop_modality in crops if crop_modality == group_modality],
                text,
                modality=model.resolve_modality(group_modality),
            )
            for group_modality in sorted(set(modalities))
        ] or [model.embed_query(text=text)]
        query_type = get_query_type(modalities, has_text=text is not None)
        return cls(pool_embeddings(np.concatenate(embeddings)), query_type)


def is_frame_sized(width: int, height: int) -> bool:
    """Return whether an image of this size is a camera frame, not a crop of one person."""
    return width >= max(MIN_FRAME_ASPECT_RATIO * height, MIN_FRAME_WIDTH)


def check_single_person(image: Image.Image, modality: Modality, name: str) -> None:
    """Raise `UnreadableImageError` if the image called `name` is a whole frame.

    A sketch may have wide margins, because preprocessing locates the drawing.
    """
    if modality != "sketch" and is_frame_sized(*image.size):
        raise UnreadableImageError(
            f"{name}: at {image.width}×{image.height} it looks like a whole frame, not a crop of "
            "one person. Crop it, or locate the person with `boxes`."
        )
