"""Parsers for the split files, file names and directory trees of published datasets."""

import re
from collections.abc import Iterable, Mapping
from pathlib import Path

from reid_sdk.datasets.base import INCOMPLETE_DATASET_HINT, Crop
from reid_sdk.errors import ReidError
from reid_sdk.preprocessing.modality import Modality
from reid_sdk.utils.filesystem import IMAGE_SUFFIXES, list_image_files

JUNK_PERSON_ID = "-1"
COMMENT = re.compile(r"(?<!\S)#+(?:\s.*)?$")  # not a spreadsheet's error value, such as #N/A
FIELD = re.compile(r"""[^\s,;|"'\[\]]+""")
PERSON_ID = re.compile(r"([0-9]{1,9})(?:\.0+)?")  # a spreadsheet may write 7 as 7.0
IMAGE_RECORD = re.compile(
    rf"""[\s,;|"']*(.{{1,240}}(?:{"|".join(map(re.escape, IMAGE_SUFFIXES))}))\b""", re.IGNORECASE
)
PATH_AND_LABEL = re.compile(r"\w[/\\]\S{1,240}\s+\d+$")


def read_person_ids(file: Path) -> list[int]:
    """Parse a list of person ids: all on one line, or one on each line, after optional headers.

    Returns:
        The distinct ids in ascending order.

    Raises:
        ReidError: The file has no ids, a field that is not an id, or several rows and columns.
    """
    rows: list[list[int]] = []
    for line_number, line in _read_lines(file):
        fields = FIELD.findall(line)
        ids = [int(match[1]) for field in fields if (match := PERSON_ID.fullmatch(field))]
        is_header = not rows and len(ids) < 2 and re.match(r"\W*[^\W\d]", line)
        if is_header:
            continue
        if len(ids) < len(fields):
            invalid = next(field for field in fields if not PERSON_ID.fullmatch(field))
            raise ReidError(
                f"{file}, line {line_number}: a person id must be a non-negative integer in UTF-8 "
                f"text, got {invalid!r:.60}."
            )
        rows.append(ids)
    if not rows:
        raise ReidError(f"{file}: must list at least one person id, got none.")
    if len(rows) > 1 and min(map(len, rows)) > 1:
        raise ReidError(
            f"{file}: has several rows and columns, so its person ids are ambiguous. "
            "Put all ids on one line, or one id on each line."
        )
    return sorted({person_id for row in rows for person_id in row})


def read_image_list(file: Path, root: Path) -> list[Path]:
    """Parse an index whose lines are `<path relative to root> <label>`, after optional headers.

    Returns:
        The distinct paths in file order. Labels are not used.

    Raises:
        ReidError: The file lists no image, a line has no image path, or an image is missing.
    """
    paths: list[Path] = []
    for line_number, line in _read_lines(file):
        if record := IMAGE_RECORD.match(line):
            paths.append(root / record[1].replace("\\", "/"))
            if not paths[-1].is_file():
                raise ReidError(
                    f"{paths[-1]}: listed in {file}, line {line_number}, but missing. "
                    + INCOMPLETE_DATASET_HINT
                )
        elif paths or PATH_AND_LABEL.search(line):
            raise ReidError(
                f"{file}, line {line_number}: must be an image path and a label, got {line!r:.80}."
            )
    if not paths:
        raise ReidError(f"{file}: must list an image path and a label on each line of UTF-8 text.")
    return list(dict.fromkeys(paths))


def list_image_paths(directory: Path) -> list[Path]:
    """Return the images under `directory` in sorted order, or none if it does not exist."""
    return [directory / name for name in list_image_files(directory)] if directory.is_dir() else []


def scan_camera_directories(
    root: Path, cameras: Mapping[str, Modality], person_ids: Iterable[int]
) -> list[Crop]:
    """List the crops in `root/<camera>/<person id in four digits>/`, ordered by person.

    Args:
        root: The dataset's top directory.
        cameras: The modality of each camera directory, by its path relative to `root`.
        person_ids: The identities to list.

    Raises:
        ReidError: An identity has no image.
    """
    crops = []
    for person_id in person_ids:
        person_crops = [
            Crop(path, str(person_id), modality, Path(camera).name)
            for camera, modality in cameras.items()
            for path in list_image_paths(root / camera / f"{person_id:04}")
        ]
        if not person_crops:
            raise ReidError(
                f"{root}: person {person_id:04} is listed, but has no images. "
                + INCOMPLETE_DATASET_HINT
            )
        crops += person_crops
    return crops


def parse_market_names(paths: Iterable[Path], modality: Modality) -> list[Crop]:
    """Label files named `<person id>[_c<camera>]...`, omitting Market-1501's junk id.

    Raises:
        ReidError: A name does not start with an integer.
    """
    crops = []
    for path in paths:
        match = re.match(r"(-?\d+)(?:_(c\d+))?", path.name)
        if not match:
            raise ReidError(f"{path}: the name must start with a person id, as in 0002_c1.jpg.")
        camera = match[2] if modality == "visible" else None
        crops.append(Crop(path, str(int(match[1])), modality, camera))
    return [crop for crop in crops if crop.person != JUNK_PERSON_ID]


def _read_lines(file: Path) -> list[tuple[int, str]]:
    """Return the numbered lines that have a field, without their comments."""
    text = file.read_text("utf-8-sig", "replace")
    lines = (COMMENT.sub("", line).strip() for line in text.splitlines())
    return [(line_number, line) for line_number, line in enumerate(lines, 1) if FIELD.search(line)]
