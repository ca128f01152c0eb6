"""Location of a sheet of paper in a photo that also shows the surface under it."""

import numpy as np
from PIL import Image, ImageFilter

MIN_IMAGE_SIZE = 200  # pixels, on the shorter side; a smaller image is a crop
WORKING_SIZE = 128  # pixels, on each side
MIN_SHEET_AREA, MAX_SHEET_AREA = 0.08, 0.97  # as fractions of the image
MIN_BLANK_FRACTION = 0.7  # of the sheet, once thin strokes are removed
MAX_STEP = 0.1  # relative change in a channel, from the paper's colour
MAX_ASPECT_RATIO = 2  # of the longest side to the shortest; a pale garment is more elongated
INSET = 0.03  # of the sheet's side, to drop its edge and the shadow there


def rectify_sheet(image: Image.Image) -> Image.Image | None:
    """Return the inside of the quadrilateral sheet in `image`, at full brightness, or None."""
    if min(image.size) < MIN_IMAGE_SIZE:
        return None
    small = image.resize((2 * WORKING_SIZE,) * 2, Image.Resampling.NEAREST).convert("RGB")
    pixels = np.asarray(small.reduce(2), np.float32)
    center = pixels[WORKING_SIZE // 3 : -WORKING_SIZE // 3, WORKING_SIZE // 3 : -WORKING_SIZE // 3]
    paper = np.percentile(center.reshape(-1, 3), 80, axis=0)
    if paper.max() < 100 or paper.min() < 0.6 * paper.max():
        return None
    ratios = pixels / paper
    is_paper = (np.ptp(ratios, axis=2) < MAX_STEP) & (ratios.mean(2) > 1 - 2 * MAX_STEP)
    mask = Image.fromarray(255 * is_paper.astype(np.uint8))
    closed = mask.filter(ImageFilter.MaxFilter(3)).filter(ImageFilter.MinFilter(7))
    rows, columns = np.nonzero(np.asarray(closed))
    if not len(rows):
        return None
    # Upper left, lower left, lower right and upper right, as Pillow's QUAD transform takes them.
    sums, differences = columns + rows, columns - rows
    extremes = [sums.argmin(), differences.argmin(), sums.argmax(), differences.argmax()]
    corners = np.stack([columns[extremes], rows[extremes]], 1) + 0.5
    is_inside = _fill_convex_polygon(corners)
    if not (
        MIN_SHEET_AREA < is_inside.mean() < MAX_SHEET_AREA
        and is_paper[is_inside].mean() > MIN_BLANK_FRACTION
        and is_inside[rows, columns].mean() > 0.97
        and is_paper[~is_inside].mean() < 0.6
    ):
        return None
    corners += 2 * INSET * (corners.mean(0) - corners)
    corners *= np.array(image.size) / WORKING_SIZE
    sides = np.linalg.norm(corners - np.roll(corners, -1, 0), axis=1)  # left, bottom, right, top
    if sides.max() > MAX_ASPECT_RATIO * sides.min():
        return None
    height, width = (round(side) for side in sides[:2])
    sheet = image.transform(
        (width, height), Image.Transform.QUAD, corners.ravel().tolist(), Image.Resampling.BILINEAR
    )
    gain = 235 / float(paper.max())
    return sheet.point(lambda level: level * gain)


def _fill_convex_polygon(corners: np.ndarray) -> np.ndarray:
    """Return the mask of the pixels inside every edge, for counterclockwise corners."""
    rows, columns = np.indices((WORKING_SIZE, WORKING_SIZE))[..., None] + 0.5
    edge_x, edge_y = (np.roll(corners, -1, 0) - corners).T
    distances = edge_y * (columns - corners[:, 0]) - edge_x * (rows - corners[:, 1])
    is_inside: np.ndarray = (distances >= -0.5 * np.hypot(edge_x, edge_y)).all(2)
    return is_inside
