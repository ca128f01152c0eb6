"""The statements that erase crops and everything derived from them."""

from collections.abc import Sequence
from secrets import randbits

from reid_sdk.storage.connection import SqlExecutor, format_id_list
from reid_sdk.storage.tracks import delete_empty_tracks, refresh_tracks

# Set with each deletion, and cleared when the deleted bytes have left the gallery's files.
PURGE_FLAG = "purge_pending"


def select_crop_ids(execute: SqlExecutor, crop_ids: Sequence[int], whole_tracks: bool) -> list[int]:
    """Return those of `crop_ids` that exist or, with `whole_tracks`, every crop of their tracks."""
    condition = f"id IN ({format_id_list(crop_ids)})"
    if whole_tracks:
        condition = f"head IN (SELECT head FROM sightings WHERE {condition})"
    return [crop_id for (crop_id,) in execute(f"SELECT id FROM sightings WHERE {condition}")]


def delete_crops(execute: SqlExecutor, crop_ids: Sequence[int]) -> list[int]:
    """Delete crops with their dependent rows, and return the ids of those that existed.

    A crop from a recording leaves a tombstone, so that indexing does not store it again.
    Embeddings, alerts and outbox rows are deleted by cascade.
    """
    id_list = format_id_list(crop_ids)
    execute(
        "INSERT INTO tombstones SELECT source, seek, x1, y1, x2, y2 FROM sightings "
        "JOIN crops ON crops.sighting = id "
        "LEFT JOIN pending_erasures ON pending_erasures.sighting = id "
        f"WHERE id IN ({id_list}) AND seek IS NOT NULL AND coalesce(leaves_tombstone, TRUE)"
    )
    execute(
        f"DELETE FROM queries WHERE id IN (SELECT query FROM query_images WHERE sighting IN "
        f"({id_list}) UNION SELECT query FROM case_sightings WHERE sighting IN ({id_list}) "
        "AND is_confirmed)"
    )
    delete_camera_statistics(execute, crop_ids)
    rows = execute(f"DELETE FROM sightings WHERE id IN ({id_list}) RETURNING id, head")
    track_numbers = {track_number for _, track_number in rows}
    delete_empty_tracks(execute, track_numbers)
    refresh_tracks(execute, track_numbers)
    set_purge_flag(execute)
    return [crop_id for crop_id, _ in rows]


def delete_camera_statistics(execute: SqlExecutor, crop_ids: Sequence[int]) -> None:
    """Delete the cached statistics of these crops' cameras."""
    execute(
        "DELETE FROM camera_statistics WHERE camera IN "
        f"(SELECT camera FROM sightings WHERE id IN ({format_id_list(crop_ids)}))"
    )


def select_expired_queries(execute: SqlExecutor, before: int, now: int) -> list[int]:
    """Return the watch entries that have expired by `now`, and the cases saved before `before`."""
    rows = execute(
        "SELECT query FROM watch_entries WHERE expires <= ? "
        "UNION SELECT query FROM cases JOIN queries ON id = query WHERE created < ?",
        *(now, before),
    )
    return [query_id for (query_id,) in rows]


def set_purge_flag(execute: SqlExecutor) -> None:
    """Record a deletion. The new stamp stops an earlier purge from clearing the flag."""
    execute(
        "INSERT INTO flags VALUES (?, ?) ON CONFLICT (name) DO UPDATE SET stamp = excluded.stamp",
        *(PURGE_FLAG, randbits(63)),
    )
