"""Which rows of a tracks file are visible people."""

import logging
from contextlib import suppress
from decimal import Decimal, InvalidOperation
from pathlib import Path

import numpy as np

from reid_sdk.errors import ReidError
from reid_sdk.tracking.crop_quality import MAX_OCCLUSION
from reid_sdk.tracking.mot_parser import Table

logger = logging.getLogger(__name__)

PERSON_CLASS_NAMES = {"person", "persons", "people", "pedestrian", "human"}
LABELS_FILE_NAME = "labels.txt"  # as CVAT exports it: line n names class n
COCO_PERSON_CLASS, MOT_PERSON_CLASS = 0, 1
MAX_CLASS_COUNT = 100  # more distinct values are not classes


def select_person_rows(path: Path, table: Table) -> np.ndarray:
    """Apply the confidence, ignore, class and visibility columns.

    Args:
        path: The tracks file, for messages and to find `LABELS_FILE_NAME` beside it.
        table: Its contents.

    Returns:
        A boolean mask of shape (row_count,).

    Raises:
        ReidError: No class is a person, or it is ambiguous which is.
    """
    columns, mask = table.columns, np.ones(len(table.line_numbers), bool)
    confidences = columns.get("confidence", np.ones(1))
    if (confidences != 0).any():  # some trackers write 0 throughout
        if not table.has_header and _resembles_classes(confidences):
            raise ReidError(
                f"{path}: column 7 has values {np.unique(confidences).astype(int).tolist()}, "
                "which could be confidences or classes. Add a header that names the columns."
            )
        mask &= confidences != 0
    if "ignored" in columns:
        mask &= ~(columns["ignored"] > 0)
    classes = [parse_integer(text) for text in table.categories.get("class", [])]
    # Without a header, only MOT ground truth has a visibility column. Trackers put an index there.
    has_visibility = "visibility" in columns and (
        table.has_header
        or (
            table.field_count == 9
            and all(isinstance(value, int) and value >= MOT_PERSON_CLASS for value in classes)
            and np.isin(confidences, (0, 1)).all()
        )
    )
    if table.has_header or _is_class_column(classes):
        mask &= _select_person_class(path, table, classes, mask, bool(has_visibility))
    if has_visibility and (columns["visibility"] > 0).any():
        visibilities = columns["visibility"]
        full_visibility = 100 if (visibilities > 2).any() else 1
        mask &= ~((visibilities >= 0) & (visibilities < (1 - MAX_OCCLUSION) * full_visibility))
    return mask


def parse_integer(text: str) -> int | float | str:
    """Return `text` as an exact integer, else as a float, else unchanged."""
    with suppress(InvalidOperation):
        number = Decimal(text.replace(",", "."))
        is_integer = number.is_finite() and number.adjusted() < 30 and number == int(number)
        return int(number) if is_integer else float(number)
    return text


def _resembles_classes(confidences: np.ndarray) -> bool:
    """Whether dropping the zeros would drop COCO's person class, and keep the other classes."""
    if confidences.min() != 0 or confidences.max() <= 1:
        return False
    values = np.unique(confidences)
    return len(values) <= 10 and bool((values % 1 == 0).all())


def _is_class_column(values: list[int | float | str]) -> bool:
    """In MOT15 files, column 8 is a world coordinate."""
    return len(values) <= MAX_CLASS_COUNT and not any(isinstance(each, float) for each in values)


def _select_person_class(
    path: Path, table: Table, classes: list[int | float | str], mask: np.ndarray, is_mot: bool
) -> np.ndarray:
    if not classes:
        return mask
    codes = table.columns["class"].astype(np.int32)
    unlabeled = {"", -1}
    present = {classes[code] for code in np.unique(codes[mask]).tolist()} - unlabeled
    labels = _read_labels(path, first_class=0 if 0 in classes else 1)
    if all(isinstance(value, str) or value in labels for value in present):
        names = {value: labels.get(value, str(value)).lower() for value in present}
        person_classes = {value for value in present if names[value] in PERSON_CLASS_NAMES}
    elif len(present) == 1:
        person_classes = present
    else:
        person_classes = present & {MOT_PERSON_CLASS if is_mot else COCO_PERSON_CLASS}
    if present and not person_classes:
        raise ReidError(
            f"{path}: none of its classes ({_format_classes(present)}) is known to be a person. "
            f"Name that class 'person', in the file or in a {LABELS_FILE_NAME} beside it."
        )
    if other_classes := present - person_classes:
        logger.warning(
            "%s: class %s is taken as people. Left out: %s.",
            *(path, _format_classes(person_classes), _format_classes(other_classes)),
        )
    return np.array([value in person_classes | unlabeled for value in classes])[codes]


def _read_labels(path: Path, first_class: int) -> dict[int | float | str, str]:
    labels_path = path.with_name(LABELS_FILE_NAME)
    if labels_path == path or not labels_path.is_file():
        return {}
    lines = labels_path.read_text("utf-8-sig", errors="replace").splitlines()
    return dict(enumerate(map(str.strip, lines), first_class))


def _format_classes(classes: set[int | float | str]) -> str:
    return ", ".join(sorted(map(str, classes)))[:200]
