"""Parsing a tracks file into columns, as trackers and spreadsheets save it."""

import csv
import re
from array import array
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

import numpy as np

from reid_sdk.errors import ReidError
from reid_sdk.tracking.mot_columns import (
    MOT_COLUMNS,
    REQUIRED_COLUMN_COUNT,
    list_missing_columns,
    match_header,
)

FORMAT_HINT = (
    "Expected frame, id, left, top, width, height in pixels, or a header that names the columns."
)
DELIMITERS = ";", "\t", "|", ",", " "
CATEGORICAL_COLUMNS = "id", "class"
MIN_HEADER_MATCHES = 3  # recognized names that distinguish a header from a title
_NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?", re.IGNORECASE)
_BOOLEANS = {"true": 1.0, "false": 0.0}


@dataclass(frozen=True)
class Table:
    """The recognized columns of a tracks file, keyed as in `COLUMN_NAMES`.

    Attributes:
        columns: float64 arrays of shape (row_count,). A categorical one indexes `categories`.
        categories: The distinct texts of each categorical column.
        line_numbers: Each row's line in the file, from 1.
        has_header: Whether the columns are named, not assumed from the MOT format.
        field_count: The number of fields in the first row.
    """

    columns: dict[str, np.ndarray]
    categories: dict[str, list[str]]
    line_numbers: np.ndarray
    has_header: bool
    field_count: int


def parse_table(path: Path) -> Table:
    """Read a tracks file one line at a time.

    Raises:
        ReidError: The file is unreadable or empty, or its header or a line is not understood.
    """
    try:
        with path.open(encoding="utf-8-sig") as file:
            return _parse_lines(path, file)
    except OSError as error:
        raise ReidError(f"{path}: {error.strerror}.") from None
    except (UnicodeError, csv.Error) as error:
        raise ReidError(f"{path}: must be a text file in UTF-8 ({error}).") from None


def _parse_lines(path: Path, lines: Iterator[str]) -> Table:
    preamble = []
    for first_row in lines:
        if delimiter := _detect_delimiter(first_row):
            break
        preamble.append(first_row)
    else:
        first_line = next(filter(str.strip, preamble), "").strip()
        raise ReidError(f"{path}: has no boxes, and starts with {first_line[:60]!r}. {FORMAT_HINT}")
    field_count = len(_split_line(first_row, delimiter))
    header_indices = _find_header(path, preamble, delimiter, field_count)
    indices = header_indices or dict(zip(MOT_COLUMNS, range(field_count), strict=False))
    categories: dict[str, dict[str, int]] = {
        name: {} for name in CATEGORICAL_COLUMNS if name in indices
    }
    numeric_indices = {name: index for name, index in indices.items() if name not in categories}
    min_field_count = max(indices.values()) + 1
    values, line_numbers = array("d"), array("I")
    decimal_marks: set[str] = set()
    rows = _split_lines(chain([first_row], lines), delimiter)
    for line_number, fields in enumerate(rows, len(preamble) + 1):
        if len(fields) < min_field_count:
            fields += [""] * (min_field_count - len(fields))
        try:
            row = [float(fields[index]) for index in numeric_indices.values()]
        except ValueError:
            text = delimiter.join(fields).strip(f"{delimiter} \t")
            if not text or text.startswith("#") or _is_repeated_header(fields, header_indices):
                continue
            try:
                row = [_parse_number(fields[index]) for index in numeric_indices.values()]
            except ValueError:
                raise _build_line_error(path, line_number, text) from None
            numbers = "".join(fields[index] for index in numeric_indices.values())
            decimal_marks.update(mark for mark in ".," if mark in numbers)
        for name, codes in categories.items():
            row.append(codes.setdefault(fields[indices[name]].strip(), len(codes)))
        values.extend(row)
        line_numbers.append(line_number)
    if len(decimal_marks) > 1:
        raise ReidError(f"{path}: numbers use both '.' and ','. Remove the thousands separators.")
    table = np.frombuffer(values).reshape(len(line_numbers), -1)
    return Table(
        dict(zip([*numeric_indices, *categories], table.T, strict=True)),
        {name: list(codes) for name, codes in categories.items()},
        np.frombuffer(line_numbers, np.uint32),
        bool(header_indices),
        field_count,
    )


def _detect_delimiter(line: str) -> str | None:
    """Return the delimiter if `line` is a row of data, in which only the id may be text."""
    if line.lstrip().startswith("#"):
        return None
    for delimiter in DELIMITERS:
        fields = _split_line(line, delimiter)
        number_count = sum(bool(_NUMBER.fullmatch(field)) for field in fields)
        is_row = len(fields) >= REQUIRED_COLUMN_COUNT and number_count >= REQUIRED_COLUMN_COUNT - 1
        if is_row and not _is_default_header(fields):
            return delimiter
    return None


def _find_header(
    path: Path, preamble: list[str], delimiter: str, field_count: int
) -> dict[str, int] | None:
    """Return the columns of the last header in `preamble`. Other lines must be titles."""
    for line_number, line in reversed(list(enumerate(preamble, 1))):
        text = line.strip(" \n").removeprefix("#")
        names = _split_line(text, delimiter)
        if _is_default_header(names):
            first_index = names.index("0")
            return dict(zip(MOT_COLUMNS[:7], range(first_index, len(names)), strict=False))
        # numpy.savetxt writes a header as it is given, whatever the delimiter.
        for candidate in (names, *(_split_line(text, other) for other in DELIMITERS)):
            columns = match_header(candidate)
            is_header = len(columns) >= MIN_HEADER_MATCHES or (
                candidate is names and len(names) == field_count and all(names[1:])
            )
            if not is_header:
                continue
            if missing := list_missing_columns(columns):
                raise ReidError(
                    f"{path}, line {line_number}: header {text[:100]!r} has no column named "
                    f"{', '.join(missing)}. {FORMAT_HINT}"
                )
            return columns
        if names and _NUMBER.fullmatch(names[0]) and len(names) > 1 and not line.startswith("#"):
            raise _build_line_error(path, line_number, text)
    return None


def _is_default_header(fields: list[str]) -> bool:
    """pandas numbers unnamed columns from 0, after an empty name for its index."""
    names = fields[1:] if fields[:1] == [""] else fields
    is_numbered = all(name == str(index) for index, name in enumerate(names))
    return is_numbered and len(names) >= REQUIRED_COLUMN_COUNT


def _is_repeated_header(fields: list[str], header_indices: dict[str, int] | None) -> bool:
    return match_header(fields) == header_indices


def _split_lines(lines: Iterable[str], delimiter: str) -> Iterator[list[str]]:
    if delimiter == " ":
        return (line.replace('"', "").split() for line in lines)
    return csv.reader(lines, delimiter=delimiter, skipinitialspace=True)


def _split_line(line: str, delimiter: str) -> list[str]:
    fields = [field.strip() for field in next(_split_lines([line], delimiter))]
    while fields and not fields[-1]:
        fields.pop()
    return fields


def _parse_number(text: str) -> float:
    """Also accept a decimal comma, a boolean, and an empty field as NaN."""
    text = text.strip().lower()
    return _BOOLEANS[text] if text in _BOOLEANS else float(text.replace(",", ".") or "nan")


def _build_line_error(path: Path, line_number: int, text: str) -> ReidError:
    return ReidError(f"{path}, line {line_number}: {text[:60]!r} is not a box. {FORMAT_HINT}")
