"""Console output: tables on stdout; status messages and progress bars on stderr."""

import logging
import re
import sys
from collections.abc import Callable, Sequence
from datetime import datetime
from typing import TYPE_CHECKING, Self

from reid_sdk.errors import redact_passwords

if TYPE_CHECKING:
    from rich.progress import Progress

NUMERIC_CELL = re.compile(r"-|-?[\d,.]+( (±|to) [\d,.]+)?")


def escape_nonprintable(text: str) -> str:
    """Escape control characters and undecodable bytes, which a file name may contain."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def print_status(text: str) -> None:
    """Print one line to stderr, escaped and with passwords redacted."""
    print(redact_passwords(escape_nonprintable(text)), file=sys.stderr, flush=True)


def format_local_time(time: datetime | None) -> str | None:
    """Format `time` as ISO 8601 in the local time zone, to the second."""
    return time.astimezone().isoformat(timespec="seconds") if time else None


def print_table(rows: Sequence[Sequence[object]]) -> None:
    """Print `rows` to stdout, with numeric columns right-aligned.

    Args:
        rows: Rows of equal length, header first. A None cell is printed as "-", and a column
            whose cells are all None is omitted.
    """
    columns = []
    for column in zip(*rows, strict=True):
        if set(column[1:]) == {None}:
            continue
        cells = [escape_nonprintable("-" if cell is None else str(cell)) for cell in column]
        justify = str.rjust if all(map(NUMERIC_CELL.fullmatch, cells[1:])) else str.ljust
        width = max(map(len, cells))
        columns.append([justify(cell, width) for cell in cells])
    for row in zip(*columns, strict=True):
        print("  ".join(row).rstrip())


class StatusHandler(logging.Handler):
    """A logging handler that passes each message through `transform` to `print_status`."""

    def __init__(self, transform: Callable[[str], str]) -> None:
        super().__init__()
        self._transform = transform

    def emit(self, record: logging.LogRecord) -> None:
        for line in self.format(record).split("\n") if record.exc_info else [record.getMessage()]:
            print_status(self._transform(line))


class ProgressBar:
    """A `ProgressCallback` that draws a bar from its first call, if stderr is a terminal."""

    def __init__(self, title: str) -> None:
        self._title = title
        self._bar: Progress | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._bar:
            self._bar.stop()

    def __call__(self, completed_count: int, total_count: int) -> None:
        if self._bar:
            self._bar.update(self._bar.task_ids[0], total=total_count, completed=completed_count)
        elif sys.stderr.isatty():
            from rich.console import Console  # slow to import, and most searches need no bar
            from rich.progress import MofNCompleteColumn, Progress, TextColumn

            columns = *Progress.get_default_columns(), TextColumn("left"), MofNCompleteColumn()
            self._bar = Progress(*columns, console=Console(stderr=True), transient=True)
            self._bar.add_task(self._title, total=total_count, completed=completed_count)
            self._bar.start()
