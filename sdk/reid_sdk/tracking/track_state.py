"""The state of one track: its recent appearance, and the crops selected for storage."""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from math import inf

import numpy as np
from PIL import Image

from reid_sdk.preprocessing.modality import Modality
from reid_sdk.retrieval.results import TrackId

SAMPLE_INTERVAL_SECONDS, STATIC_SAMPLE_INTERVAL_SECONDS = 0.3, 3.0
MAX_STATIC_MOTION = 0.03  # of any corner of a box, as a fraction of its height
MAX_POOL_SIZE = 3  # crops awaiting storage, besides the latest
HISTORY_SIZE = 8  # recent and stored crops with which a new one is compared
DUPLICATE_SIMILARITY = 0.9
MIN_STORE_INTERVAL_SECONDS, MAX_STORE_INTERVAL_SECONDS = 10.0, 300.0  # it doubles each time
OUTLIER_SIMILARITY = 0.45  # to every recent crop; at or below it, a crop may be of another person
MAX_ASPECT_RATIO_CHANGE = 1.4  # beyond this factor, one of two crops shows only part of a body
ID_SWITCH_MARGIN = 0.2  # by which two outliers are more similar to each other than to the track


@dataclass(frozen=True)
class CropCandidate:
    """A crop that is embedded if it is the best of its interval.

    Attributes:
        box: x1, y1, x2, y2 in the frame's pixels.
        frame_size: The frame's width and height.
        timestamp: Seconds since the Unix epoch, or since the start of a recording.
    """

    image: Image.Image
    modality: Modality
    box: tuple[int, int, int, int]
    frame_size: tuple[int, int]
    timestamp: float
    quality: float

    @property
    def aspect_ratio(self) -> float:
        return self.image.width / self.image.height


@dataclass(frozen=True, eq=False)
class EmbeddedCrop:
    """A crop and its L2-normalized embedding."""

    crop: CropCandidate
    embedding: np.ndarray

    def compute_max_similarity(self, embeddings: Sequence[np.ndarray]) -> float:
        """Return the highest cosine similarity to `embeddings`, or -1 if there are none."""
        return float((np.array(embeddings) @ self.embedding).max()) if embeddings else -1


class TrackState:
    """One person's continuous appearance in one camera. All times are timestamps in seconds.

    Attributes:
        track_id: The tracker's id. The two parts of a split track share it.
        best_candidate: The best crop since the last embedding.
        alarmed_names: The watch list entries that this track has matched.
    """

    def __init__(self, track_id: TrackId, started_at: float) -> None:
        self.track_id = track_id
        self.started_at = self.last_seen_at = self.last_embedded_at = started_at
        self.best_candidate: CropCandidate | None = None
        self.alarmed_names: set[str] = set()
        self._last_sampled_at = -inf
        self._last_sampled_box: Sequence[float] = (0, 0, 0, 0)
        self._recent_embeddings: deque[np.ndarray] = deque(maxlen=HISTORY_SIZE)
        self._recent_aspect_ratios: deque[float] = deque(maxlen=HISTORY_SIZE)
        self._stored_embeddings: deque[np.ndarray] = deque(maxlen=HISTORY_SIZE)
        self._pool: list[EmbeddedCrop] = []
        self._latest_sample: EmbeddedCrop | None = None
        self._outlier: EmbeddedCrop | None = None
        self._next_store_at, self._store_interval = -inf, MIN_STORE_INTERVAL_SECONDS

    def should_sample(self, box: Sequence[float], timestamp: float) -> bool:
        """Return whether the sampling interval has elapsed. It is longer for a static box."""
        motion = max(abs(new - old) for new, old in zip(box, self._last_sampled_box, strict=True))
        is_static = motion < MAX_STATIC_MOTION * (box[3] - box[1]) and not self._outlier
        interval = STATIC_SAMPLE_INTERVAL_SECONDS if is_static else SAMPLE_INTERVAL_SECONDS
        return timestamp - self._last_sampled_at >= interval

    def mark_sampled(self, box: Sequence[float], timestamp: float) -> None:
        """Start the next sampling interval."""
        self._last_sampled_box, self._last_sampled_at = box, timestamp

    def split_on_id_switch(self, sample: EmbeddedCrop) -> TrackState | None:
        """Return a new track if `sample` and the previous outlier indicate an ID switch."""
        outlier, recent = self._outlier, self._recent_embeddings
        if not (outlier and self._is_outlier(sample)):
            return None
        track_similarity = max(each.compute_max_similarity(recent) for each in (sample, outlier))
        if sample.embedding @ outlier.embedding < track_similarity + ID_SWITCH_MARGIN:
            return None
        track = TrackState(self.track_id, outlier.crop.timestamp)
        track.last_seen_at, track.last_embedded_at = self.last_seen_at, self.last_embedded_at
        track._last_sampled_at = self._last_sampled_at
        track.add_sample(outlier)
        self.last_seen_at = float(np.nextafter(track.started_at, -inf))
        return track

    def add_sample(self, sample: EmbeddedCrop) -> bool:
        """Return whether `sample` is accepted as this person. A first outlier is withheld."""
        if self._is_outlier(sample) and not self._outlier:
            self._outlier = sample
            return False
        self._outlier, self._latest_sample = None, sample
        self._recent_embeddings.append(sample.embedding)
        self._recent_aspect_ratios.append(sample.crop.aspect_ratio)
        self._pool = self._select_distinct_samples([*self._pool, sample])
        return True

    def should_store(self, timestamp: float) -> bool:
        """Return whether there are selected crops and the storage interval has elapsed."""
        return bool(self._latest_sample) and timestamp >= self._next_store_at

    def pop_selected_crops(self, timestamp: float) -> list[CropCandidate]:
        """Return the crops to store, in time order, and start the next storage interval.

        The latest is always included, so that the gallery has the track's duration.
        """
        selected = {*self._pool, self._latest_sample} if self._latest_sample else set()
        samples = sorted(selected, key=lambda sample: sample.crop.timestamp)
        self._stored_embeddings.extend(sample.embedding for sample in samples)
        self._pool, self._latest_sample = [], None
        self._next_store_at = timestamp + self._store_interval
        self._store_interval = min(2 * self._store_interval, MAX_STORE_INTERVAL_SECONDS)
        return [sample.crop for sample in samples]

    def _is_outlier(self, sample: EmbeddedCrop) -> bool:
        """A person who enters the frame is first seen in part, so only similar shapes count."""
        is_comparable = any(
            1 / MAX_ASPECT_RATIO_CHANGE < sample.crop.aspect_ratio / ratio < MAX_ASPECT_RATIO_CHANGE
            for ratio in self._recent_aspect_ratios
        )
        similarity = sample.compute_max_similarity(self._recent_embeddings)
        return is_comparable and similarity <= OUTLIER_SIMILARITY

    def _select_distinct_samples(self, samples: list[EmbeddedCrop]) -> list[EmbeddedCrop]:
        selected: list[EmbeddedCrop] = []
        for sample in sorted(samples, key=lambda sample: -sample.crop.quality):
            embeddings = [*self._stored_embeddings, *(each.embedding for each in selected)]
            if sample.compute_max_similarity(embeddings) < DUPLICATE_SIMILARITY:
                selected.append(sample)
        return selected[:MAX_POOL_SIZE]
