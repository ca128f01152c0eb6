"""A few frames with their boxes drawn, to check that the boxes belong to the video."""

from collections.abc import Iterator
from itertools import islice
from math import ceil
from os import PathLike
from pathlib import Path

from PIL import Image, ImageDraw, ImageFont

from reid_sdk.errors import ReidError
from reid_sdk.indexing.frame_selection import BoxSource, create_track_source, select_frames
from reid_sdk.indexing.sources import iter_box_sources, list_inputs
from reid_sdk.preprocessing.image_io import load_image
from reid_sdk.preprocessing.transforms import convert_to_uint8
from reid_sdk.tracking.base import TrackedBoxes
from reid_sdk.video.file_source import VideoFile
from reid_sdk.video.frame import FrameSource, VideoFrame

TILE_COUNT, COLUMN_COUNT, TILE_WIDTH = 6, 3, 640
TILE_INTERVAL_SECONDS = 2
FONT_SIZE, TEXT_MARGIN = 16, 4  # pixels


def render_preview(
    source: str | PathLike[str],
    *,
    tracks: str | PathLike[str] | None = None,
    detector: str | PathLike[str] | None = None,
    device: str = "auto",
) -> Image.Image:
    """Draw the tracked boxes on up to six frames.

    Args:
        source: A video, or a directory whose first video is used.
        tracks: As for `index`.
        detector: As for `index`.
        device: Where the detector runs.

    Returns:
        An RGB grid of the frames.

    Raises:
        ReidError: There is no video, or none of its frames has a tracked box.
    """
    video_paths, _ = list_inputs(Path(source))
    if not video_paths:
        raise ReidError(f"`preview` requires a video, and {source} has none.")
    path, box_source = next(iter_box_sources(Path(source), video_paths, tracks, detector, device))
    with VideoFile(path) as video:
        tiles = list(islice(_iter_tiles(video, box_source), TILE_COUNT))
    if not tiles:
        raise ReidError(f"{path}: none of its frames has a tracked box.")
    tile_height, row_count = tiles[0].height, ceil(len(tiles) / COLUMN_COUNT)
    grid = Image.new("RGB", (min(len(tiles), COLUMN_COUNT) * TILE_WIDTH, row_count * tile_height))
    for tile_index, tile in enumerate(tiles):
        row, column = divmod(tile_index, COLUMN_COUNT)
        grid.paste(tile, (column * TILE_WIDTH, row * tile_height))
    return grid


def _iter_tiles(video: FrameSource, box_source: BoxSource) -> Iterator[Image.Image]:
    track_source, next_offset = create_track_source(box_source), 0.0
    for frame in select_frames(video, box_source):
        tracked = track_source.update_tracks(frame)
        if frame.offset >= next_offset and set(tracked.track_ids) - {None}:
            next_offset = frame.offset + TILE_INTERVAL_SECONDS
            yield _draw_tile(frame, tracked, video.pixel_aspect_ratio)


def _draw_tile(frame: VideoFrame, tracked: TrackedBoxes, pixel_aspect_ratio: float) -> Image.Image:
    image = convert_to_uint8(load_image(frame.read_pixels(), "rgb")).convert("RGB")
    x_scale = TILE_WIDTH / image.width
    y_scale = x_scale / pixel_aspect_ratio
    tile = image.resize((TILE_WIDTH, ceil(image.height * y_scale)))
    draw, font = ImageDraw.Draw(tile), ImageFont.load_default(FONT_SIZE)
    captions = [(0, 0, f"frame {frame.number}, {frame.offset:.1f} s")]
    # Pillow overflows on coordinates far outside the image.
    boxes = (tracked.boxes * ((x_scale, y_scale) * 2)).clip(-TEXT_MARGIN, 2 * max(tile.size))
    for box, track_id in zip(boxes.tolist(), tracked.track_ids, strict=True):
        if track_id is not None:
            draw.rectangle(box, outline="yellow", width=2)
            captions.append((max(box[0], 0), max(box[1], 0), str(track_id)))
    for left, top, caption in captions:
        position = left + TEXT_MARGIN, top + TEXT_MARGIN
        draw.text(position, caption, "yellow", font, stroke_width=2, stroke_fill="black")
    return tile
