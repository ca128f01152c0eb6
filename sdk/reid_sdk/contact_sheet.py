"""An image of a query beside its matches."""

from collections.abc import Sequence
from math import ceil
from textwrap import shorten

from PIL import Image, ImageDraw, ImageFont, ImageOps

from reid_sdk.gallery.gallery import Gallery
from reid_sdk.preprocessing.transforms import convert_to_uint8
from reid_sdk.retrieval.results import Match
from reid_sdk.utils.timestamps import format_offset

TILE_WIDTH, TILE_HEIGHT, CAPTION_HEIGHT, MARGIN = 128, 256, 40, 10  # pixels
TITLE_FONT_SIZE, SUBTITLE_FONT_SIZE = 15, 11
TITLE_CHARACTER_WIDTH = 7  # pixels, on average
MAX_SUBTITLE_LENGTH = 21
MAX_COLUMN_COUNT = 11
QUERY_COLOR = "#1a5fb4"


def render_contact_sheet(
    queries: Sequence[Image.Image], text: str | None, matches: Sequence[Match], gallery: Gallery
) -> Image.Image:
    """Draw a grid of the query images and the matches, under the query text.

    Args:
        queries: The query images. There must be at least one query image or match.
        text: The query text.
        matches: The matches, best first.
        gallery: The gallery that holds the matched crops.

    Returns:
        An RGB image.
    """
    tiles = [(query, "query", "") for query in queries]
    tiles += [
        (gallery.crop(match.id), f"{rank}.  {match.score:.3f}", _format_origin(match))
        for rank, match in enumerate(matches, 1)
    ]
    column_count = min(len(tiles), MAX_COLUMN_COUNT)
    header_height = CAPTION_HEIGHT if text else MARGIN
    cell_width, cell_height = TILE_WIDTH + MARGIN, TILE_HEIGHT + CAPTION_HEIGHT
    width = MARGIN + column_count * cell_width
    height = header_height + ceil(len(tiles) / column_count) * cell_height
    sheet = Image.new("RGB", (width, height), "white")
    draw = ImageDraw.Draw(sheet)
    title_font, subtitle_font = map(ImageFont.load_default, (TITLE_FONT_SIZE, SUBTITLE_FONT_SIZE))
    if text:
        header = shorten(text, width // TITLE_CHARACTER_WIDTH, placeholder="...")
        draw.text((MARGIN, MARGIN), header, QUERY_COLOR, title_font)
    for index, (image, title, subtitle) in enumerate(tiles):
        row, column = divmod(index, column_count)
        left, top = MARGIN + column * cell_width, header_height + row * cell_height
        rgb_image = convert_to_uint8(image).convert("RGB")
        sheet.paste(ImageOps.pad(rgb_image, (TILE_WIDTH, TILE_HEIGHT), color="#eee"), (left, top))
        bottom = top + TILE_HEIGHT
        draw.text((left, bottom + 2), title, "black" if subtitle else QUERY_COLOR, title_font)
        draw.text((left, bottom + 20), subtitle[-MAX_SUBTITLE_LENGTH:], "#555", subtitle_font)
    return sheet


def _format_origin(match: Match) -> str:
    if match.path and match.offset is not None:
        return f"{match.path.name}, {format_offset(match.offset)}"
    if match.path:
        return "/".join(match.path.parts[-2:])
    return f"{match.camera or ''} #{match.id}"
