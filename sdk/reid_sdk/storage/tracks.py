"""Assigning crops to tracks, and keeping the `tracks` table consistent with `sightings`."""

import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from reid_sdk.retrieval.results import TrackId
from reid_sdk.storage.connection import SqlExecutor, format_id_list
from reid_sdk.storage.records import CropMetadata
from reid_sdk.utils.timestamps import MICROSECONDS_PER_SECOND

MAX_TRACK_GAP = 600 * MICROSECONDS_PER_SECOND
UNLIMITED_GAP = 2**62
TRACK_CROPS = "FROM sightings WHERE head = tracks.id"


@dataclass
class TrackSegment:
    """The crops of one `add` call that belong to one track. Moments are in microseconds."""

    camera: str
    label: str | None  # the tracker's id as JSON
    max_gap: int
    first_moment: int
    last_moment: int
    indices: list[int]


def encode_track_id(track_id: TrackId | None) -> str | None:
    """Return the value of `tracks.label`. JSON keeps 17 and "17" apart."""
    return None if track_id is None else json.dumps(track_id, ensure_ascii=False)


def decode_track_id(label: str | None) -> TrackId | None:
    """Invert `encode_track_id`."""
    return None if label is None else json.loads(label)


def split_into_segments(
    metadata: Sequence[CropMetadata], moments: dict[int, int]
) -> Iterator[TrackSegment]:
    """Group crops by camera and track id, and split each group at gaps over `MAX_TRACK_GAP`.

    Args:
        metadata: The metadata of each crop.
        moments: For each index into `metadata` to include, the crop's time or else the present.
    """
    open_segments: dict[tuple[str, str | None], TrackSegment] = {}
    for index in sorted(moments, key=moments.__getitem__):
        record, moment = metadata[index], moments[index]
        key = record.camera, encode_track_id(record.track_id)
        segment = open_segments.get(key)
        if segment and segment.label and moment - segment.last_moment <= segment.max_gap:
            segment.last_moment = moment
            segment.indices.append(index)
            continue
        if segment:
            yield segment
        # An untimed recording's moments are only the times at which it was indexed.
        is_untimed_recording = record.time is None and record.offset is not None
        max_gap = UNLIMITED_GAP if is_untimed_recording else MAX_TRACK_GAP
        open_segments[key] = TrackSegment(*key, max_gap, moment, moment, [index])
    yield from open_segments.values()


def find_adjacent_tracks(
    execute: SqlExecutor, camera_number: int, source: str, segment: TrackSegment
) -> dict[int, int]:
    """Return the stored tracks that `segment` may continue, each with its gap in microseconds."""
    if segment.label is None:
        return {}
    rows = execute(
        "SELECT id, first_moment, last_moment FROM tracks "
        "WHERE source = ? AND label = ? AND camera = ? AND last_moment >= ? AND first_moment <= ?",
        *(source, segment.label, camera_number),
        *(segment.first_moment - segment.max_gap, segment.last_moment + segment.max_gap),
    )
    return {
        track_number: max(first - segment.last_moment, segment.first_moment - last, 0)
        for track_number, first, last in rows
    }


def merge_tracks(execute: SqlExecutor, target: int, others: Sequence[int]) -> list[int]:
    """Move the crops of the tracks `others` to the track `target`, and return their ids."""
    rows = execute(
        f"UPDATE sightings SET head = ? WHERE head IN ({format_id_list(others)}) RETURNING id",
        target,
    )
    delete_empty_tracks(execute, others)
    refresh_tracks(execute, [target])
    return [crop_id for (crop_id,) in rows]


def delete_empty_tracks(execute: SqlExecutor, track_numbers: Iterable[int]) -> None:
    """Delete those of these tracks that have no crops, then any identity left without tracks."""
    rows = execute(
        f"DELETE FROM tracks WHERE id IN ({format_id_list(track_numbers)}) "
        f"AND NOT EXISTS (SELECT 1 {TRACK_CROPS}) RETURNING identity"
    )
    if identities := {identity for (identity,) in rows if identity is not None}:
        execute(
            f"DELETE FROM identities WHERE id IN ({format_id_list(identities)}) "
            "AND NOT EXISTS (SELECT 1 FROM tracks WHERE identity = identities.id)"
        )


def refresh_tracks(execute: SqlExecutor, track_numbers: Iterable[int]) -> None:
    """Recompute the first crop and the times of these tracks."""
    execute(
        "UPDATE tracks SET (first_sighting, modality, first_moment) = "
        f"(SELECT id, modality, moment {TRACK_CROPS} ORDER BY moment, id LIMIT 1), "
        f"last_moment = (SELECT max(moment) {TRACK_CROPS}), "
        f"first_seen = (SELECT min(time) {TRACK_CROPS}), "
        f"last_seen = (SELECT max(time) {TRACK_CROPS}) "
        f"WHERE id IN ({format_id_list(track_numbers)})"
    )
