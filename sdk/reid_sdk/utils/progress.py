"""The callback type for progress reports."""

from collections.abc import Callable

type ProgressCallback = Callable[[int, int], None]  # completed count, total count


def ignore_progress(completed_count: int, total_count: int) -> None:
    """The default `ProgressCallback`."""
