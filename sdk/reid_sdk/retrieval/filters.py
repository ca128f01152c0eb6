"""The camera and time filter of a search."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime

from reid_sdk.errors import ReidError
from reid_sdk.utils.timestamps import to_microseconds


@dataclass(frozen=True)
class SearchFilter:
    """Selects `since <= time < until`, in microseconds. A period excludes crops with no time."""

    cameras: tuple[str, ...] | None = None
    since: int | None = None
    until: int | None = None

    @classmethod
    def from_arguments(
        cls, camera: str | Iterable[str] | None, since: datetime | None, until: datetime | None
    ) -> SearchFilter:
        """Build a filter from the arguments of `Gallery.search`.

        Raises:
            ReidError: If a time has no zone, or the period is empty.
        """
        cameras = (camera,) if isinstance(camera, str) else camera
        start = None if since is None else to_microseconds("since", since)
        end = None if until is None else to_microseconds("until", until)
        if start is not None and end is not None and start >= end:
            raise ReidError(f"`since` must be before `until` ({until}), got {since}.")
        return cls(None if cameras is None else tuple(cameras), start, end)
