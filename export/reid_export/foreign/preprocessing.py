"""The channel order and normalization that an imported graph's input needs."""

import logging
from dataclasses import dataclass
from typing import Literal

import numpy as np

from reid_export.foreign.normalization import InputTransform, measure_input_transform
from reid_export.foreign.source_graph import INTEGER_TYPES, SourceGraph
from reid_sdk.errors import ReidError

log = logging.getLogger(__name__)

type Triple = tuple[float, float, float]
type ChannelOrder = Literal["rgb", "bgr"]

IMAGENET_MEAN, IMAGENET_STD = (123.675, 116.28, 103.53), (58.395, 57.12, 57.375)
MEAN_TOLERANCE = 3  # covers the variants of ImageNet's mean, such as Caffe's (123, 117, 104)
MIN_PIXEL_MEAN, MAX_PIXEL_MEAN = 40, 215  # the range of a plausible dataset mean
MIN_STD = 0.5  # a smaller one is on a scale of 0 to 1
MIN_LAYER_INPUT_RANGE = 0.5  # from black to white; normalizing once gives at least 1


@dataclass(frozen=True)
class Preprocessing:
    """The graph's input is `(pixels - mean) / std`. A field that is None is inferred.

    Attributes:
        size: The input height and width, required if the graph does not fix them.
        mean: On a scale of 0 to 255, in the order of `color`. ImageNet's, unless the graph
            normalizes its input.
        std: Likewise.
        color: The graph's channel order. "rgb", unless its normalization shows otherwise.
    """

    size: tuple[int, int] | None = None
    mean: Triple | None = None
    std: Triple | None = None
    color: ChannelOrder | None = None


@dataclass(frozen=True)
class ResolvedPreprocessing:
    """`Preprocessing` with every value known."""

    mean: Triple
    std: Triple
    color: ChannelOrder


def resolve_preprocessing(source: SourceGraph, options: Preprocessing) -> ResolvedPreprocessing:
    """Complete `options` from the graph's input type and its own normalization.

    Raises:
        ReidError: An option is invalid or contradicts the graph, or is missing and ambiguous.
    """
    _validate_options(options)
    transform = measure_input_transform(source)
    is_integer = source.input_type in INTEGER_TYPES
    divisor = 1.0 if is_integer else _infer_divisor(transform)
    color = _resolve_color(source, options.color, transform, divisor)
    if divisor:
        mean, std = (0.0, 0.0, 0.0), (divisor, divisor, divisor)
    elif transform and not _is_near_identity(transform) and not (options.mean and options.std):
        raise ReidError(
            f"`mean` and `std` are required for {source.file}: it {_describe_transform(transform)}"
            ", which implies no standard input range."
        )
    else:
        mean, std = IMAGENET_MEAN, IMAGENET_STD
        if color == "bgr":
            mean, std = mean[::-1], std[::-1]
    resolved = ResolvedPreprocessing(options.mean or mean, options.std or std, color)
    if not divisor or (tuple(resolved.mean), tuple(resolved.std)) == (mean, std):
        return resolved
    if not is_integer and transform and _is_near_identity(transform):
        # A mean that is folded into weights is only an estimate, so the options override it.
        log.warning("The first layer of %s appears to normalize its input already.", source.file)
    elif is_integer or not transform or _normalizes_twice(resolved, transform, divisor):
        raise ReidError(
            f"`mean` and `std` must be omitted, or {mean} and {std}, because {source.file} "
            f"normalizes its own input; got {resolved.mean} and {resolved.std}."
        )
    return resolved


def _validate_options(options: Preprocessing) -> None:
    if options.color not in (None, "rgb", "bgr"):
        raise ReidError(f"`color` must be 'rgb' or 'bgr', got {options.color!r}.")
    for name, values in ("mean", options.mean), ("std", options.std):
        if values is not None and not (len(values) == 3 and np.isfinite(values).all()):
            raise ReidError(f"`{name}` must be three finite numbers, got {values}.")
    if options.std and min(options.std) <= MIN_STD:
        raise ReidError(
            f"`std` must be greater than {MIN_STD}, on a scale of 0 to 255, got {options.std}. "
            "Multiply `mean` and `std` by 255."
        )
    if options.mean and (0 < max(options.mean) < 1 or max(options.mean) > 255):
        raise ReidError(f"`mean` must be on a scale of 0 to 255, got {options.mean}.")


def _infer_divisor(transform: InputTransform | None) -> float | None:
    """Return 1 if the graph normalizes input from 0 to 255, 255 if from 0 to 1, and else None."""
    if transform is None:
        return None
    for divisor in 1.0, 255.0:
        if _is_pixel_mean(divisor * transform.center):
            return divisor
    if np.abs(transform.center).max() < 0.1:
        if transform.scale.max() < 1 / 20:
            return 1.0
        if transform.scale.min() > 20:
            return 255.0
        if _is_pixel_mean(np.array(transform.zero_response_level)):
            return 1.0
    return None


def _is_pixel_mean(values: np.ndarray) -> bool:
    return bool(values.min() > MIN_PIXEL_MEAN and values.max() < MAX_PIXEL_MEAN)


def _is_near_identity(transform: InputTransform) -> bool:
    """Allow for a batch normalization of input that is already normalized."""
    scale, center = transform.scale, transform.center
    return bool(scale.min() > 0.5 and scale.max() < 2 and np.abs(center).max() < 0.5)


def _normalizes_twice(
    resolved: ResolvedPreprocessing, transform: InputTransform, divisor: float
) -> bool:
    """A graph that only scales may leave the subtraction of the mean to its caller."""
    layer_input_range = 255 * transform.scale / resolved.std
    subtracts_mean = _is_pixel_mean(divisor * transform.center)
    return subtracts_mean or bool(layer_input_range.min() < MIN_LAYER_INPUT_RANGE)


def _resolve_color(
    source: SourceGraph,
    color: ChannelOrder | None,
    transform: InputTransform | None,
    divisor: float | None,
) -> ChannelOrder:
    detected: ChannelOrder | None = None
    if transform and divisor:
        if np.abs(divisor * transform.center - IMAGENET_MEAN).max() < MEAN_TOLERANCE:
            detected = "rgb"
        elif np.abs(divisor * transform.center - IMAGENET_MEAN[::-1]).max() < MEAN_TOLERANCE:
            detected = "bgr"
    if color and detected and color != detected:
        log.warning(
            "`color` is %s, but the mean in %s is in %s order.", color, source.file, detected
        )
    if not (color or detected) and transform and transform.reverses_channels:
        raise ReidError(
            f"`color` is required for {source.file}: it reverses its input channels, and nothing "
            "shows whether it expects rgb or bgr."
        )
    return color or detected or "rgb"


def _describe_transform(transform: InputTransform) -> str:
    center, scale = (values.round(4).tolist() for values in (transform.center, transform.scale))
    return f"subtracts {center} from its input and multiplies by {scale}"
