"""The results of a search."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from reid_sdk.preprocessing.modality import Modality

type TrackId = int | str  # as a tracker assigned it; an integer is in [0, 2**64)


@dataclass(frozen=True)
class Match:
    """The best crop of one track: a lead for a person to verify.

    Attributes:
        id: The crop's id.
        score: A normalized cosine similarity in [-1, 1]. It is not a probability.
        path: The crop's file, or the video that it came from.
        modality: The crop's modality.
        camera: The camera's name. Crops in a directory have no camera, track or time.
        track: The tracker's id.
        time: When the crop was captured, in UTC.
        first_seen: The time of the track's first crop.
        last_seen: The time of the track's last crop.
        passes: Whether `score` exceeds the calibrated threshold, or None if there is none.
        offset: The position in the video at `path`, in seconds.
    """

    id: int
    score: float
    path: Path | None
    modality: Modality
    camera: str | None = None
    track: TrackId | None = None
    time: datetime | None = None
    first_seen: datetime | None = None
    last_seen: datetime | None = None
    passes: bool | None = None
    offset: float | None = None


@dataclass(frozen=True)
class Coverage:
    """The size and period of a set of crops. A crop with no track id counts as one track."""

    crops: int
    tracks: int
    first: datetime | None = None
    last: datetime | None = None


class Matches(list[Match]):
    """Matches in descending order of score.

    Attributes:
        coverage: The crops that were searched.
        threshold: The score that a match must exceed to pass, or None if not calibrated.
        query_type: The query's inputs, such as "infrared", "text" or "several visible+text".
        untimed_count: Crops that `since` or `until` excluded only because they have no time.
    """

    def __init__(
        self,
        matches: Iterable[Match],
        coverage: Coverage,
        threshold: float | None = None,
        query_type: str = "",
        untimed_count: int = 0,
    ) -> None:
        super().__init__(matches)
        self.coverage, self.threshold = coverage, threshold
        self.query_type, self.untimed_count = query_type, untimed_count
