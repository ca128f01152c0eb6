"""A tracker's output file, in the MOT format or with a header that names its columns."""

from hashlib import sha256
from pathlib import Path

import numpy as np

from reid_sdk.errors import ReidError
from reid_sdk.retrieval.results import TrackId
from reid_sdk.tracking.base import TrackedBoxes
from reid_sdk.tracking.crop_quality import compute_areas, is_normalized
from reid_sdk.tracking.mot_columns import AXIS_COLUMNS
from reid_sdk.tracking.mot_filters import parse_integer, select_person_rows
from reid_sdk.tracking.mot_parser import FORMAT_HINT, Table, parse_table
from reid_sdk.tracking.track_ids import validate_track_id
from reid_sdk.video.frame import VideoFrame

MAX_EXACT_INTEGER = 2**53  # in a float64
MIN_VISIBLE_FRACTION = 0.5  # of the median box, inside the frame
EDGE_TOLERANCE = 0.02  # by which a box may extend past the frame, as a fraction of its size
MAX_UPRIGHT_ASPECT_RATIO = 0.8  # width over height
MAX_CHECKED_BOXES = 100_000  # a regular sample of this size decides whether boxes fit a frame


class TracksFile:
    """A `TrackSource` that holds a file's visible people in memory.

    Attributes:
        last_frame: The number of the last frame with a box, from 1.
    """

    def __init__(self, path: Path) -> None:
        """Read and validate the file.

        Raises:
            ReidError: The file is malformed or ambiguous, or has no tracked person.
        """
        self.path, table = path, parse_table(path)
        self._has_header = table.has_header
        frames, boxes = table.columns["frame"], _convert_to_xywh(table.columns)
        self._check_rows(table, frames, boxes)
        self._track_ids, id_codes = self._parse_ids(table)
        rows = np.flatnonzero(select_person_rows(path, table))
        rows = rows[np.argsort(frames[rows], kind="stable")]
        self._is_zero_based = bool(frames.min() == 0)
        self._frames = frames[rows].astype(np.int64) + self._is_zero_based
        self._id_codes = id_codes[rows]
        del table, frames  # halves the peak memory
        self._boxes = boxes[rows]
        self._check_tracks()
        self.last_frame = int(self._frames[-1])
        last_frames = np.zeros(len(self._track_ids), np.int64)
        np.maximum.at(last_frames, self._id_codes, self._frames)
        self._last_frames = dict(zip(self._track_ids, last_frames.tolist(), strict=True))

    def update_tracks(self, frame: VideoFrame) -> TrackedBoxes:
        """Return the boxes of `frame`. Any frame may be requested, any number of times."""
        rows = self._find_rows(frame.number)
        return TrackedBoxes(_convert_to_xyxy(self._boxes[rows]), self.get_track_ids(frame.number))

    def get_track_ids(self, frame_number: int) -> list[TrackId | None]:
        """Return the id of each box in a frame, or None for an untracked box."""
        codes = self._id_codes[self._find_rows(frame_number)]
        return [self._track_ids[code] for code in codes.tolist()]

    def get_last_frame(self, track_id: TrackId) -> int:
        """Return the number of the last frame in which a track has a box."""
        return self._last_frames[track_id]

    def compute_fingerprint(self, last_frame: int | None = None) -> str:
        """Hash the rows up to `last_frame`, or all rows. Stored keys depend on this format."""
        rows = slice(self._frames.searchsorted(last_frame or self.last_frame, "right"))
        id_values = np.array([_convert_id_to_float(each) for each in self._track_ids])
        columns = self._frames[rows] - self._is_zero_based, id_values[self._id_codes[rows]]
        return sha256(np.column_stack([*columns, self._boxes[rows]])).hexdigest()

    def check_frame_size(self, frame_size: tuple[int, int]) -> None:
        """Check that the boxes can belong to a video with this width and height.

        Raises:
            ReidError: Most boxes lie mostly outside the frame, or the file has no header and its
                sizes look like corners.
        """
        xywh = self._boxes[:: 1 + len(self._boxes) // MAX_CHECKED_BOXES]
        boxes, limits = _convert_to_xyxy(xywh), frame_size * 2
        visible_fractions = compute_areas(boxes.clip(0, limits)) / compute_areas(boxes).clip(1)
        corner_sizes = xywh[:, 2:] - xywh[:, :2]
        if not self._has_header and (corner_sizes > 0).all():
            padded_size = (1 + EDGE_TOLERANCE) * np.array(frame_size)
            fits_as_sizes, fits_as_corners = (
                np.mean((each[:, 2:] <= padded_size).all(1)) > 0.5 for each in (boxes, xywh)
            )
            fits_only_as_corners = fits_as_corners and not fits_as_sizes
            is_upright_only_as_corners = _is_upright(corner_sizes) and not _is_upright(xywh[:, 2:])
            width_follows_left = corner_sizes[:, 0].std() < 0.5 * xywh[:, 2].std()
            if fits_only_as_corners or is_upright_only_as_corners or width_follows_left:
                raise ReidError(
                    f"{self.path}: columns 5 and 6 look like x2, y2, not width, height. Add the "
                    "header frame,id,x1,y1,x2,y2 or frame,id,left,top,width,height."
                )
        if np.median(visible_fractions) < MIN_VISIBLE_FRACTION:
            raise ReidError(
                f"{self.path}: most boxes lie mostly outside the {frame_size[0]}×{frame_size[1]} "
                f"frame, so the file may belong to another video or resolution. {FORMAT_HINT}"
            )

    def _find_rows(self, frame_number: int) -> slice:
        return slice(*self._frames.searchsorted((frame_number, frame_number + 1)))

    def _check_rows(self, table: Table, frames: np.ndarray, boxes: np.ndarray) -> None:
        is_valid = (np.abs(frames) < MAX_EXACT_INTEGER) & (frames >= 0) & (frames == frames.round())
        is_valid &= (boxes.min(1) > -MAX_EXACT_INTEGER) & (boxes.max(1) < MAX_EXACT_INTEGER)
        is_valid &= (boxes[:, 2:] >= 0).all(1)
        if not is_valid.all():
            row = is_valid.argmin()
            raise ReidError(
                f"{self.path}, line {table.line_numbers[row]}: frame must be a non-negative "
                f"integer and the box finite with a non-negative size, got frame {frames[row]:g} "
                f"and left, top, width, height {boxes[row].tolist()}. {FORMAT_HINT}"
            )

    def _parse_ids(self, table: Table) -> tuple[list[TrackId | None], np.ndarray]:
        """Return the distinct ids, and each row's index into them. "7" and "7.0" are one id."""
        text_codes = table.columns["id"].astype(np.int32)
        id_codes: dict[TrackId | None, int] = {}
        mapping = []
        for text_code, text in enumerate(table.categories["id"]):
            is_missing = text.lower() in ("", "nan", "none", "null")
            try:
                track_id = None if is_missing else validate_track_id(parse_integer(text))
            except ReidError:
                line_number = table.line_numbers[(text_codes == text_code).argmax()]
                raise ReidError(
                    f"{self.path}, line {line_number}: id must be a 64-bit integer or a name, "
                    f"got {text[:60]!r}. {FORMAT_HINT}"
                ) from None
            mapping.append(id_codes.setdefault(track_id, len(id_codes)))
        return list(id_codes), np.array(mapping, np.int32)[text_codes]

    def _check_tracks(self) -> None:
        is_tracked = np.array([each is not None for each in self._track_ids])[self._id_codes]
        if not is_tracked.any():
            raise ReidError(
                f"{self.path}: has no tracks: every row is ignored, hidden or has a negative id, "
                "as in a file of detections."
            )
        if is_normalized(self._boxes[:, 2:]):
            raise ReidError(f"{self.path}: boxes are normalized to the frame size. {FORMAT_HINT}")
        frames, codes = self._frames[is_tracked], self._id_codes[is_tracked]
        codes = codes[np.lexsort((codes, frames))]
        is_repeated = (frames[1:] == frames[:-1]) & (codes[1:] == codes[:-1])
        if is_repeated.any():
            row = is_repeated.argmax()
            raise ReidError(
                f"{self.path}: frame {frames[row] - self._is_zero_based} has id "
                f"{self._track_ids[codes[row]]!r} twice. {FORMAT_HINT}"
            )


def _convert_to_xywh(columns: dict[str, np.ndarray]) -> np.ndarray:
    boxes = np.empty((len(columns["frame"]), 4))
    with np.errstate(all="ignore"):  # a row that is not finite is reported with its line
        for axis, (start, end, center, size) in enumerate(AXIS_COLUMNS):
            sizes = columns[size] if size in columns else columns[end] - columns[start]
            boxes[:, axis] = columns[start] if start in columns else columns[center] - sizes / 2
            boxes[:, axis + 2] = sizes
    return boxes


def _convert_to_xyxy(boxes: np.ndarray) -> np.ndarray:
    return np.hstack([boxes[:, :2], boxes[:, :2] + boxes[:, 2:]])


def _convert_id_to_float(track_id: TrackId | None) -> float:
    if track_id is None:
        return -1.0
    if isinstance(track_id, int) and track_id < MAX_EXACT_INTEGER:
        return float(track_id)
    return float(int.from_bytes(sha256(repr(track_id).encode()).digest()[:6]))


def _is_upright(sizes: np.ndarray) -> bool:
    return bool(np.median(sizes[:, 0] / sizes[:, 1].clip(1)) <= MAX_UPRIGHT_ASPECT_RATIO)
