"""What each column of a tracks file means: from its header, or else by the MOT format."""

import re
from collections.abc import Sequence

MOT_COLUMNS = ("frame", "id", "left", "top", "width", "height", "confidence", "class", "visibility")
REQUIRED_COLUMN_COUNT = 6

# For each column, its names in order of precedence, in lower case and without punctuation.
COLUMN_NAMES = {
    "frame": "frame frameid frameidx frameindex framenumber framenum frameno framenr fn imageid",
    "id": "trackid trackerid trackingid track objectid objid personid targetid identity tid pid id",
    "left": "left xmin minx x0 x1 tlx xtl xleft leftx topleftx x",
    "top": "top ymin miny y0 y1 tly ytl ytop topy toplefty y",
    "right": "right xmax maxx x2 brx xbr xright rightx bottomrightx",
    "bottom": "bottom ymax maxy y2 bry ybr ybottom bottomy bottomrighty",
    "center_x": "cx xc xcenter centerx xcentre centrex xmid midx",
    "center_y": "cy yc ycenter centery ycentre centrey ymid midy",
    "width": "width w",
    "height": "height h",
    "confidence": "notignored consider flag active valid confidence conf score confidencescore",
    "ignored": "ignore ignored lost outside",
    "class": "classname categoryname label class cls classid clsid classidx category categoryid "
    "labelid objectclass objecttype type",
    "visibility": "visibility vis visible visibilityratio visratio",
}
_NAME_DECORATION = re.compile(r"\(.*\)|\[.*\]|[_ ]px$|^(bounding[_ ]?box|bbox|bb|box|rect)|[\W_]")
AXIS_COLUMNS = ("left", "right", "center_x", "width"), ("top", "bottom", "center_y", "height")


def match_header(header: Sequence[str]) -> dict[str, int]:
    """Return the index of each recognized column, keyed as in `COLUMN_NAMES`."""
    names = [_NAME_DECORATION.sub("", name.strip("#<> \t").lower()) for name in header]
    if "x0" in names:  # the corners are x0, y0 and x1, y1
        names = [{"x1": "x2", "y1": "y2"}.get(name, name) for name in names]
    columns = {}
    for column, aliases in COLUMN_NAMES.items():
        for alias in aliases.split():
            if alias in names:
                columns[column] = names.index(alias)
                break
    for (start, _, center, _), world_coordinate in zip(AXIS_COLUMNS, "xy", strict=True):
        if center in columns and start in columns and names[columns[start]] == world_coordinate:
            del columns[start]
    return columns


def list_missing_columns(columns: dict[str, int]) -> list[str]:
    """Return the required columns that `columns` neither has nor determines."""
    missing = [column for column in ("frame", "id") if column not in columns]
    for start, end, center, size in AXIS_COLUMNS:
        has_position = start in columns or center in columns
        if not (has_position and size in columns) and not {start, end} <= columns.keys():
            missing += [column for column in (start, size) if column not in columns]
    return missing
