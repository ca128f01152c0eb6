"""Which boxes show one person clearly, and how good their crops are."""

from collections.abc import Sequence

import numpy as np

from reid_sdk.errors import ReidError
from reid_sdk.gallery.query import is_frame_sized
from reid_sdk.preprocessing.frame import Frame

MIN_BOX_SIZE = 12, 40  # width and height, in pixels
MAX_OCCLUSION = 0.5  # fraction of a box that another covers
SAME_DEPTH_TOLERANCE = 0.05  # between two boxes' bottom edges, as a fraction of the height
MAX_FRAME_COVERAGE = 0.9  # fraction of a landscape frame that one person's box covers
MAX_NORMALIZED_COORDINATE = 1.5  # a box in fractions of the frame may extend past its edge
TRUNCATION_PENALTY = 0.5  # factor on the quality of a box at the frame's edge


def compute_areas(boxes: np.ndarray) -> np.ndarray:
    """Return the areas of `boxes`, which have shape (..., 4), as x1, y1, x2, y2."""
    areas: np.ndarray = (boxes[..., 2:] - boxes[..., :2]).prod(-1)
    return areas


def compute_intersections(boxes: np.ndarray, other_boxes: np.ndarray) -> np.ndarray:
    """Return the intersection areas of shape (n, m), for boxes of shapes (n, 4) and (m, 4)."""
    top_left = np.maximum(boxes[:, None, :2], other_boxes[:, :2])
    bottom_right = np.minimum(boxes[:, None, 2:], other_boxes[:, 2:])
    areas: np.ndarray = (bottom_right - top_left).clip(0).prod(2)
    return areas


def is_normalized(boxes: np.ndarray) -> bool:
    """Return whether `boxes`, of shape (n, 4), are fractions of the frame instead of pixels."""
    return bool(0 < np.abs(boxes).max(initial=0) <= MAX_NORMALIZED_COORDINATE)


def check_boxes_fit(boxes: np.ndarray, frame: Frame) -> None:
    """Raise `ReidError` if each of `boxes` is outside `frame` or covers all of it."""
    clipped = frame.clip_boxes(boxes)
    is_outside = (compute_areas(clipped) == 0) & (compute_areas(boxes) >= np.prod(MIN_BOX_SIZE))
    if (is_outside | is_whole_frame(clipped, frame)).all():
        raise ReidError(
            f"`boxes` must each enclose one person in the {frame.width}×{frame.height} frame, "
            f"got {boxes[0].tolist()}, which is outside it or covers all of it."
        )


def is_whole_frame(boxes: np.ndarray, frame: Frame) -> np.ndarray:
    """Return which clipped boxes cover a landscape frame, which a single person does not."""
    is_landscape = is_frame_sized(frame.width, frame.height)
    return (compute_areas(boxes) > MAX_FRAME_COVERAGE * frame.width * frame.height) & is_landscape


def is_clearly_visible(boxes: np.ndarray, frame: Frame) -> np.ndarray:
    """Return which boxes are large enough, not occluded, and not the whole frame.

    Of two boxes that overlap, the one with the lower bottom edge is in front.

    Args:
        boxes: Shape (n, 4), as x1, y1, x2, y2, clipped to `frame`.
        frame: The frame of the boxes.

    Returns:
        A boolean mask of shape (n,).
    """
    sizes, is_whole = boxes[:, 2:] - boxes[:, :2], is_whole_frame(boxes, frame)
    intersections = compute_intersections(boxes, boxes) * ~is_whole
    np.fill_diagonal(intersections, 0)
    is_behind = boxes[:, None, 3] <= boxes[:, 3] + SAME_DEPTH_TOLERANCE * sizes[:, None, 1]
    is_unoccluded = (intersections * is_behind).max(1, initial=0) <= MAX_OCCLUSION * sizes.prod(1)
    mask: np.ndarray = (sizes >= MIN_BOX_SIZE).all(1) & is_unoccluded & ~is_whole
    return mask


def compute_crop_quality(frame: Frame, box: Sequence[int]) -> float:
    """Return sharpness times height, reduced if the frame's edge may truncate the person."""
    left, top, right, bottom = box
    is_truncated = min(left, top, frame.width - right, frame.height - bottom) <= 0
    quality = frame.compute_sharpness(box) * (bottom - top)
    return quality * TRUNCATION_PENALTY if is_truncated else quality
