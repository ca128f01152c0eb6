"""Keeping erased people out when a recording is continued or indexed with other boxes."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from math import inf

import numpy as np

from reid_sdk.gallery.gallery import Gallery
from reid_sdk.indexing.recording_state import RecordingState
from reid_sdk.pipeline.gallery_writer import Recording
from reid_sdk.pipeline.sampler import CropSelection
from reid_sdk.retrieval.results import TrackId
from reid_sdk.tracking.base import TrackedBoxes
from reid_sdk.tracking.crop_quality import compute_areas, compute_intersections
from reid_sdk.tracking.track_state import TrackState

MAX_TIME_DIFFERENCE_SECONDS = 0.5  # between an erased crop and a frame that is compared with it
MIN_OVERLAP = 0.5  # intersection over the smaller of two boxes of one person
ERASED_CROP_RADIUS_SECONDS = 1.0  # around a crop that was erased without its track
INTERPOLATION_INTERVAL_SECONDS = 0.5


@dataclass(eq=False)
class Tombstone:
    """A position of an erased person, and the tracks found there.

    Attributes:
        box: None if the gallery did not record it. It then matches every track in view.
        erases_track: Whether the crop's whole track was erased.
        span: For a position interpolated between erased crops, the offsets of their track's
            first and last crop.
    """

    offset: float
    box: np.ndarray | None
    erases_track: bool
    span: tuple[float, float] | None = None
    matched_offset: float = inf  # of the nearest frame with an overlapping box
    matched_ids: Sequence[TrackId | None] = ()

    def matches_track(self, track: TrackState) -> bool:
        """Return whether `track` was found at this position."""
        is_open = track.started_at <= self.matched_offset <= track.last_seen_at
        return is_open and track.track_id in self.matched_ids


class ErasureFilter:
    """Passes on selections, except those of erased people.

    A track that may yet reach an erased position is held in memory until it closes, so that no
    erased person is stored even briefly.

    Attributes:
        selected_count: Crops received.
        erased_track_count: Tracks left out.
    """

    def __init__(
        self,
        gallery: Gallery,
        recording: Recording,
        state: RecordingState,
        copies: Sequence[RecordingState],
        on_selection: Callable[[CropSelection], None],
    ) -> None:
        """`state` is being indexed. The erasures from all its `copies` apply too."""
        self._gallery, self._recording, self._on_selection = gallery, recording, on_selection
        crops = gallery.list_recording_crops(state.recording_id)
        self._stored_sources = {crop.source for crop in crops if crop.id is not None}
        self._erased_sources = {crop.source for crop in crops} - self._stored_sources
        states = {each.recording_id: each for each in (*copies, state)}.values()
        self._tombstones = sorted(
            (tombstone for each in states for tombstone in _iter_tombstones(gallery, each, state)),
            key=lambda tombstone: tombstone.offset,
        )
        self._offsets = [tombstone.offset for tombstone in self._tombstones]
        self._held: dict[TrackState, list[CropSelection]] = defaultdict(list)
        self.selected_count = self.erased_track_count = 0

    def observe_frame(self, offset: float, tracked: TrackedBoxes) -> None:
        """Match a frame's boxes with the erased positions. Call it before sampling the frame."""
        if not tracked.track_ids:
            return
        for tombstone in self._find_tombstones(offset, offset):
            if abs(offset - tombstone.offset) >= abs(tombstone.matched_offset - tombstone.offset):
                continue
            if track_ids := _match_boxes(tombstone.box, tracked):
                tombstone.matched_offset, tombstone.matched_ids = offset, track_ids

    def filter_selection(self, selection: CropSelection) -> None:
        """Pass on, hold or discard the crops of `selection`."""
        track = selection.track
        self.selected_count += len(selection.crops)
        if self._is_source_erased(selection):
            self.erased_track_count += selection.is_final
            return
        self._held[track].append(selection)
        if not selection.is_final and self._find_tombstones(track.started_at, inf):
            return
        held = self._held.pop(track)
        nearby = self._find_tombstones(track.started_at, track.last_seen_at)
        if _is_track_erased(track, nearby):
            self.erased_track_count += 1
            return
        erased_offsets = [
            each.offset for each in nearby if not each.span and each.matches_track(track)
        ]
        for each in held:
            crops = [
                crop
                for crop in each.crops
                if all(
                    abs(crop.timestamp - offset) > ERASED_CROP_RADIUS_SECONDS
                    for offset in erased_offsets
                )
            ]
            self._on_selection(replace(each, crops=crops))

    def _is_source_erased(self, selection: CropSelection) -> bool:
        """Whether an earlier run stored this same track, and none of its crops remains."""
        source = self._recording.get_source(selection.track)
        is_known = source in self._stored_sources or source in self._erased_sources
        if selection.crops and not is_known:
            # A crop that release 0.1.0 erased left only its receipt.
            key = self._recording.get_key(selection.track, selection.crops[0])
            (receipt,) = self._gallery.get_receipts([key])
            (self._stored_sources if receipt is None else self._erased_sources).add(source)
        return source in self._erased_sources

    def _find_tombstones(self, start: float, end: float) -> list[Tombstone]:
        first = bisect_left(self._offsets, start - MAX_TIME_DIFFERENCE_SECONDS)
        last = bisect_right(self._offsets, end + MAX_TIME_DIFFERENCE_SECONDS)
        return self._tombstones[first:last]


def _iter_tombstones(
    gallery: Gallery, state: RecordingState, current: RecordingState
) -> Iterator[Tombstone]:
    """Yield the erased positions of `state`, with the offsets of the `current` revision."""
    crops = gallery.list_recording_crops(state.recording_id)
    surviving_sources = {crop.source for crop in crops if crop.id is not None}
    surviving_sources |= state.partly_erased_sources
    tracks = defaultdict(list)
    for crop in sorted(crops, key=lambda crop: crop.offset):
        revision = state.parse_revision(crop.source)
        is_identified_by_key = state is current and revision == current.revision
        if crop.id is None and not (is_identified_by_key and crop.box is None):
            offset = crop.offset * state.frame_rates[revision] / current.frame_rates[-1]
            box = None if crop.box is None else np.array(crop.box)
            tracks[crop.source].append(Tombstone(offset, box, crop.source not in surviving_sources))
    for tombstones in tracks.values():
        yield from tombstones
        span = tombstones[0].offset, tombstones[-1].offset
        for first, second in pairwise(tombstones):
            if first.erases_track and first.box is not None and second.box is not None:
                interval = INTERPOLATION_INTERVAL_SECONDS
                for offset in np.arange(first.offset, second.offset, interval).tolist():
                    fraction = (offset - first.offset) / (second.offset - first.offset)
                    box = first.box + fraction * (second.box - first.box)
                    yield Tombstone(offset, box, erases_track=True, span=span)


def _match_boxes(box: np.ndarray | None, tracked: TrackedBoxes) -> Sequence[TrackId | None]:
    """Return the id of the overlapping box with the highest IoU, if any."""
    if box is None:
        return tracked.track_ids
    intersections = compute_intersections(box[None], tracked.boxes)[0]
    area, areas = compute_areas(box), compute_areas(tracked.boxes)
    overlaps = intersections > MIN_OVERLAP * np.minimum(area, areas)
    ious = intersections / (area + areas - intersections) * overlaps
    return [tracked.track_ids[ious.argmax()]] if overlaps.any() else []


def _is_track_erased(track: TrackState, tombstones: list[Tombstone]) -> bool:
    """Whether it passes an erased track's crop, or is a fragment between two of those crops."""
    interpolated_matches = defaultdict(list)
    for tombstone in tombstones:
        if not tombstone.span:
            if tombstone.erases_track and tombstone.matches_track(track):
                return True
        elif tombstone.span[0] <= track.started_at <= tombstone.offset <= track.last_seen_at:
            interpolated_matches[tombstone.span].append(tombstone.matches_track(track))
    return any(
        track.last_seen_at <= end + ERASED_CROP_RADIUS_SECONDS and np.mean(matches) > 0.5
        for (_, end), matches in interpolated_matches.items()
    )
