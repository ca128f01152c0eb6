"""The gallery schema, as one migration per format. docs/galleries.md describes the tables.

A new gallery runs every migration. Never edit a released one.
"""

from dataclasses import dataclass

from reid_sdk.errors import ReidError
from reid_sdk.storage.connection import SqlExecutor

SHUFFLED_ID = "id % 1000003 * 618034 % 1000003"  # a prefix of this order spreads over all ids


@dataclass(frozen=True)
class Dialect:
    """The parts of the schema that differ between engines."""

    integer_key: str
    serial_key: str
    blob: str
    vector: str
    ordered_text: str  # compared bytewise, so that a prefix is a range
    padding: str  # a column that precedes values which erasure must leave no copy of
    extra_statements: dict[int, list[str]]  # by format


def _build_format_1(dialect: Dialect) -> str:
    serial_key, blob, padding = dialect.serial_key, dialect.blob, dialect.padding
    return f"""
        CREATE TABLE format (version BIGINT NOT NULL);
        INSERT INTO format VALUES (1);
        CREATE TABLE cameras (number {serial_key}, name TEXT NOT NULL UNIQUE);
        CREATE TABLE spaces (number {serial_key}, name TEXT NOT NULL UNIQUE, thresholds TEXT);
        CREATE TABLE sightings (
            id {serial_key},
            head BIGINT,
            camera BIGINT NOT NULL REFERENCES cameras,
            source TEXT NOT NULL,
            label BIGINT,
            time BIGINT,
            moment BIGINT NOT NULL,
            modality TEXT NOT NULL
        );
        CREATE INDEX by_label ON sightings (camera, source, label, moment);
        CREATE INDEX by_track ON sightings ((coalesce(head, id)), time);
        CREATE INDEX by_moment ON sightings (moment);
        CREATE INDEX shuffled ON sightings (modality, ({SHUFFLED_ID}));
        CREATE TABLE crops (
            sighting BIGINT PRIMARY KEY REFERENCES sightings ON DELETE CASCADE,
            {padding} path {blob},
            seek BIGINT,
            jpeg {blob} NOT NULL
        );
        CREATE TABLE receipts (key {blob} PRIMARY KEY, value TEXT NOT NULL);
        CREATE TABLE vectors (
            sighting BIGINT NOT NULL REFERENCES sightings ON DELETE CASCADE,
            space BIGINT NOT NULL REFERENCES spaces,
            {padding} vector {dialect.vector},
            PRIMARY KEY (sighting, space)
        );
        CREATE INDEX backlog ON vectors (space, sighting) WHERE vector IS NULL
    """


def _build_format_2(dialect: Dialect) -> str:
    serial_key, blob, padding = dialect.serial_key, dialect.blob, dialect.padding
    return f"""
        DROP INDEX by_label;
        DROP INDEX by_track;
        UPDATE sightings SET head = id WHERE head IS NULL;
        CREATE INDEX by_track ON sightings (head, time);
        CREATE INDEX by_track_moment ON sightings (head, moment, id);
        ALTER TABLE crops ADD COLUMN x1 BIGINT;
        ALTER TABLE crops ADD COLUMN y1 BIGINT;
        ALTER TABLE crops ADD COLUMN x2 BIGINT;
        ALTER TABLE crops ADD COLUMN y2 BIGINT;
        ALTER TABLE crops ADD COLUMN frame_width BIGINT;
        ALTER TABLE crops ADD COLUMN frame_height BIGINT;
        ALTER TABLE crops ADD COLUMN reference TEXT;

        CREATE TABLE identities (id {serial_key});
        CREATE TABLE tracks (
            id {dialect.integer_key},
            camera BIGINT NOT NULL REFERENCES cameras,
            source {dialect.ordered_text} NOT NULL,
            label TEXT,
            identity BIGINT REFERENCES identities ON DELETE SET NULL,
            first_sighting BIGINT,
            modality TEXT,
            first_moment BIGINT,
            last_moment BIGINT,
            first_seen BIGINT,
            last_seen BIGINT
        );
        INSERT INTO tracks
            SELECT head, camera, source, CAST(label AS TEXT), NULL, id, modality, moment,
                last_moment, first_seen, last_seen
            FROM (
                SELECT *,
                    row_number() OVER (PARTITION BY head ORDER BY moment, id) AS ordinal,
                    max(moment) OVER (PARTITION BY head) AS last_moment,
                    min(time) OVER (PARTITION BY head) AS first_seen,
                    max(time) OVER (PARTITION BY head) AS last_seen
                FROM sightings
            ) AS numbered
            WHERE ordinal = 1;
        CREATE INDEX tracks_by_label ON tracks (source, label, camera, last_moment);
        CREATE INDEX tracks_by_time ON tracks (first_seen, id);
        CREATE INDEX tracks_by_identity ON tracks (identity) WHERE identity IS NOT NULL;
        CREATE INDEX tracks_shuffled ON tracks (modality, ({SHUFFLED_ID}));

        CREATE TABLE flags (name TEXT PRIMARY KEY, stamp BIGINT NOT NULL);
        INSERT INTO flags SELECT 'unlocated_erasures', 0 WHERE EXISTS (
            SELECT value FROM receipts WHERE length(value) < 20 AND value NOT LIKE '{{%'
            EXCEPT SELECT CAST(id AS TEXT) FROM sightings
        );
        CREATE TABLE pending_erasures (
            sighting {dialect.integer_key} REFERENCES sightings ON DELETE CASCADE,
            leaves_tombstone BOOLEAN NOT NULL
        );
        CREATE TABLE tombstones (
            source {dialect.ordered_text} NOT NULL,
            seek BIGINT NOT NULL,
            x1 BIGINT, y1 BIGINT, x2 BIGINT, y2 BIGINT
        );
        CREATE INDEX tombstones_by_source ON tombstones (source);

        CREATE TABLE camera_statistics (
            camera BIGINT NOT NULL REFERENCES cameras,
            modality TEXT NOT NULL,
            space BIGINT NOT NULL REFERENCES spaces,
            track_count BIGINT NOT NULL,
            last_sighting BIGINT NOT NULL,
            {padding} mean {blob} NOT NULL,
            PRIMARY KEY (camera, modality, space)
        );

        CREATE TABLE queries (
            id {serial_key},
            created BIGINT NOT NULL,
            {padding} name TEXT,
            description TEXT,
            filters TEXT
        );
        CREATE TABLE query_images (
            query BIGINT NOT NULL REFERENCES queries ON DELETE CASCADE,
            ordinal BIGINT NOT NULL,
            sighting BIGINT REFERENCES sightings ON DELETE CASCADE,
            modality TEXT NOT NULL,
            {padding} jpeg {blob},
            PRIMARY KEY (query, ordinal)
        );
        CREATE INDEX query_images_by_sighting ON query_images (sighting);
        CREATE TABLE watch_entries (
            query {dialect.integer_key} REFERENCES queries ON DELETE CASCADE,
            expires BIGINT
        );
        CREATE TABLE alerts (
            id {serial_key},
            entry BIGINT NOT NULL REFERENCES watch_entries ON DELETE CASCADE,
            sighting BIGINT NOT NULL REFERENCES sightings ON DELETE CASCADE,
            score DOUBLE PRECISION NOT NULL,
            created BIGINT NOT NULL
        );
        CREATE INDEX alerts_by_entry ON alerts (entry);
        CREATE INDEX alerts_by_sighting ON alerts (sighting);
        CREATE TABLE alert_outbox (
            alert BIGINT NOT NULL REFERENCES alerts ON DELETE CASCADE,
            destination TEXT NOT NULL,
            attempt_count BIGINT NOT NULL DEFAULT 0,
            next_attempt BIGINT NOT NULL,
            PRIMARY KEY (alert, destination)
        );
        CREATE TABLE cases (query {dialect.integer_key} REFERENCES queries ON DELETE CASCADE);
        CREATE TABLE case_sightings (
            query BIGINT NOT NULL REFERENCES cases ON DELETE CASCADE,
            sighting BIGINT NOT NULL REFERENCES sightings ON DELETE CASCADE,
            is_confirmed BOOLEAN,
            PRIMARY KEY (sighting, query)
        )
    """


MIGRATIONS = {1: _build_format_1, 2: _build_format_2}
FORMAT_VERSION = max(MIGRATIONS)


def check_format_version(name: str, version: int) -> None:
    """Raise `ReidError` if gallery `name` has a format that this release cannot read."""
    if version > FORMAT_VERSION:
        raise ReidError(
            f"Gallery {name} has format {version}, which is newer than the supported format "
            f"{FORMAT_VERSION}. Upgrade reid-sdk to open it."
        )


def apply_migrations(execute: SqlExecutor, dialect: Dialect, current_version: int) -> None:
    """Run every migration after `current_version`, which is 0 for an empty database.

    The caller holds one exclusive transaction, so an interrupted run changes nothing.
    """
    for version in range(current_version + 1, FORMAT_VERSION + 1):
        statements = MIGRATIONS[version](dialect).split(";")
        for statement in (*statements, *dialect.extra_statements.get(version, ())):
            execute(statement)
        execute("UPDATE format SET version = ?", version)
