"""A gallery on a PostgreSQL server with pgvector, which many machines can share."""

import re
from collections.abc import Generator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import psycopg
from pgvector.psycopg import register_vector
from psycopg.conninfo import conninfo_to_dict

from reid_sdk.errors import ReidError, StoreError
from reid_sdk.retrieval.results import Coverage
from reid_sdk.storage.connection import ForkSafeConnection
from reid_sdk.storage.schema import tables
from reid_sdk.storage.sql import (
    COVERAGE,
    Database,
    SearchRequest,
    SqlExecutor,
    chunks,
    coverage_of,
    format_id_list,
)

SCHEMA = [
    "CREATE EXTENSION IF NOT EXISTS vector SCHEMA public",
    "CREATE SCHEMA reid",
    *tables("BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY", "BYTEA", "vector"),
]
CREATION_LOCK = int.from_bytes(b"reid")
MAX_SCANNED = 20_000  # crops; a search that covers more goes through the HNSW index
HNSW_EF_SEARCH = 400  # of a walk through that index
LONGEST_INDEXED = 4000  # pgvector's limit on a vector's length
SETTINGS = (
    "search_path = reid, public",
    "jit = off",
    f"hnsw.ef_search = {HNSW_EF_SEARCH}",
    "hnsw.iterative_scan = relaxed_order",  # it walks on until enough crops pass the filters
    "hnsw.max_scan_tuples = 200000",
    "hnsw.scan_mem_multiplier = 32",
)
# Without these, a call to a server that has gone would wait for a quarter of an hour.
TIMEOUTS: dict[str, Any] = {
    "connect_timeout": 10,
    "tcp_user_timeout": 30_000,
    "keepalives_idle": 10,
}


class Postgres(Database):
    def __init__(self, url: str, create: bool) -> None:
        self._options = TIMEOUTS | _parsed(url)
        host, database = (self._options.get(key, "") for key in ("host", "dbname"))
        self.name = f"postgresql://{host}/{database}"
        self._link = ForkSafeConnection(self.name, self._connect)
        with self.transaction(writes=True) as run:
            run("SELECT pg_advisory_xact_lock(?)", CREATION_LOCK)
            if not run(
                "SELECT 1 FROM pg_tables WHERE schemaname = 'reid' AND tablename = 'format'"
            ):
                if not create:
                    raise ReidError(f"{self.name}: holds no gallery. Check the database's name.")
                for statement in SCHEMA:
                    run(statement)
        self._link.drop()  # the next connection finds the vector type
        self.check_version()

    @contextmanager
    def transaction(self, writes: bool = False) -> Generator[SqlExecutor]:
        with self._link.lock:
            try:
                connection = self._link.get()
                levels = psycopg.IsolationLevel
                connection.isolation_level = (
                    levels.READ_COMMITTED if writes else levels.REPEATABLE_READ
                )
                with connection.transaction(), connection.cursor(binary=True) as cursor:

                    def run(statement: str, *values: object) -> list[Any]:
                        cursor.execute(statement.replace("%", "%%").replace("?", "%s"), values)
                        return cursor.fetchall() if cursor.description else []

                    yield run
            except psycopg.Error as error:
                self._link.drop()
                cause = str(error).partition("\n")[0].rstrip(".")
                raise StoreError(f"{self.name}: {cause}. The next call connects again.") from None

    def close(self) -> None:
        self._link.close()

    def coverage(self, run: SqlExecutor, probe: SearchRequest) -> Coverage:
        return coverage_of(*run(f"SELECT {COVERAGE} FROM sightings WHERE {probe.where()}")[0])

    def nearest(self, run: SqlExecutor, probe: SearchRequest, count: int) -> list[int]:
        """Day and night are asked apart, since their scores are levelled afterwards."""
        rows = f"vectors JOIN sightings ON id = sighting WHERE space = {probe.space:d}"
        select = f"SELECT id FROM {rows} AND {probe.where()} AND modality = ? ORDER BY"
        kinds = run(
            f"SELECT kind, (SELECT count(*) FROM (SELECT FROM sightings WHERE {probe.where()} "
            f"AND modality = kind LIMIT {MAX_SCANNED + 1}) AS some_of_them) "
            "FROM unnest(ARRAY['visible', 'infrared']) AS kind"
        )
        found, dim = [], len(probe.query)
        for modality, crops in kinds:
            ids, wanted = [], min(count, crops)
            if crops > MAX_SCANNED >= count and dim <= LONGEST_INDEXED:
                order = f"vector::halfvec({dim}) <#> ?::halfvec({dim})"
                ids = run(f"{select} {order} LIMIT {count:d}", modality, probe.query)
            if len(ids) < wanted:
                ids = run(f"{select} vector <#> ? LIMIT {count:d}", modality, probe.query)
            found += [id for (id,) in ids]
        return found

    def array(self, vector: Any) -> np.ndarray:
        values: np.ndarray = vector.to_numpy()
        return values

    def erase(self, ids: Sequence[int]) -> None:
        for some in chunks(ids):
            with self.transaction(writes=True) as run:
                run(f"DELETE FROM sightings WHERE id IN ({format_id_list(some)})")

    def backup(self, out: Path) -> None:
        raise ReidError(f"{self.name}: is on a server. Back it up with pg_dump.")

    def _prepare_space(self, run: SqlExecutor, space: int, dim: int) -> None:
        run("LOCK sightings IN SHARE MODE")  # or an add under way would be in no backlog
        if dim <= LONGEST_INDEXED:
            column = f"(vector::halfvec({dim:d})) halfvec_ip_ops"
            run(f"CREATE INDEX ON vectors USING hnsw ({column}) WHERE space = {space:d}")

    def _store_vectors(
        self, run: SqlExecutor, space: int, ids: Sequence[int], vectors: np.ndarray
    ) -> None:
        for id, vector in sorted(zip(ids, vectors, strict=True), key=lambda pair: pair[0]):
            run("UPDATE vectors SET vector = ? WHERE sighting = ? AND space = ?", vector, id, space)

    def _connect(self) -> psycopg.Connection[Any]:
        connection = psycopg.connect(autocommit=True, **self._options)
        connection.execute("; ".join(f"SET {each}" for each in SETTINGS))
        if connection.execute("SELECT to_regtype('vector')").fetchone() != (None,):
            register_vector(connection)
        return connection


def _parsed(url: str) -> dict[str, Any]:
    """A message from libpq would quote the address, or take part of a password for the host."""
    try:
        if re.fullmatch(r"\w+://([^@/]*@)?[^@]*", url):
            return conninfo_to_dict(url)
    except psycopg.Error:
        pass
    raise ReidError(
        "gallery: not a PostgreSQL address. Write postgresql://user:password@host/database, "
        "with any @, / or % in the password percent-encoded."
    )
