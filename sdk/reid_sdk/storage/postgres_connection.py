"""Pooled PostgreSQL transactions that keep no session state, as transaction poolers require."""

import re
from collections.abc import Generator
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np
import psycopg
from pgvector import Vector
from psycopg.adapt import Dumper
from psycopg.conninfo import conninfo_to_dict
from psycopg.pq import Format
from psycopg_pool import ConnectionPool

from reid_sdk.errors import ReidError, StoreError
from reid_sdk.storage.connection import ForkSafePool, SqlExecutor

MAX_READ_CONNECTIONS, MAX_WRITE_CONNECTIONS = 4, 4
POOL_TIMEOUT_SECONDS = 30.0
HNSW_EF_SEARCH = 400
# The URL can override these. Without them, a call to an unreachable server waits for 15 minutes.
DEFAULT_OPTIONS: dict[str, Any] = {
    "connect_timeout": 10,
    "tcp_user_timeout": 30_000,
    "keepalives_idle": 10,
}
# A pooler may run each transaction on another backend, so statements are never prepared.
CONNECTION_OPTIONS: dict[str, Any] = {"autocommit": True, "prepare_threshold": None}
TRANSACTION_SETTINGS = f"""
    SET LOCAL jit = off;
    SET LOCAL hnsw.ef_search = {HNSW_EF_SEARCH};
    SET LOCAL hnsw.iterative_scan = relaxed_order;
    SET LOCAL hnsw.max_scan_tuples = 200000;
    SET LOCAL hnsw.scan_mem_multiplier = 32;
    SELECT set_config('search_path', 'reid, ' || coalesce(
        (SELECT extnamespace::regnamespace::text FROM pg_extension WHERE extname = 'vector'),
        'public'
    ), true)
"""


class EmbeddingDumper(Dumper):
    """Sends an array in pgvector's binary format. The server infers the type, in any schema."""

    format = Format.BINARY

    def dump(self, obj: np.ndarray) -> bytes:
        return bytes(Vector(obj.astype(np.float32)).to_binary())


class PostgresConnections:
    """Separate pools for reading and writing, so that blocked writers cannot starve readers.

    Attributes:
        name: The URL without credentials.
    """

    def __init__(self, url: str) -> None:
        self._options = DEFAULT_OPTIONS | _parse_url(url) | CONNECTION_OPTIONS
        host, database = (self._options.get(key, "") for key in ("host", "dbname"))
        self.name = f"postgresql://{host}/{database}"
        self._readers = ForkSafePool(self.name, partial(self._open_pool, MAX_READ_CONNECTIONS))
        self._writers = ForkSafePool(self.name, partial(self._open_pool, MAX_WRITE_CONNECTIONS))

    @contextmanager
    def open_transaction(self, *, read_only: bool) -> Generator[SqlExecutor]:
        """Open a transaction. A read-only one sees a single snapshot.

        Raises:
            StoreError: If the connection or a statement fails.
        """
        mode = "REPEATABLE READ READ ONLY" if read_only else "READ COMMITTED"
        try:
            with (
                (self._readers if read_only else self._writers).acquire() as pool,
                pool.connection() as connection,
                connection.cursor(binary=True) as cursor,
            ):
                connection.execute(f"BEGIN ISOLATION LEVEL {mode}; {TRANSACTION_SETTINGS}")
                cursor.adapters.register_dumper(np.ndarray, EmbeddingDumper)
                yield partial(_execute, cursor)
        except psycopg.Error as error:
            cause = str(error).partition("\n")[0].rstrip(".")
            if not _is_connection_failure(error):
                raise StoreError(f"{self.name}: {cause}.") from None
            self._readers.discard()  # the idle connections are probably broken too
            self._writers.discard()
            raise StoreError(f"{self.name}: {cause}. The next call reconnects.") from None

    def close(self) -> None:
        self._readers.close()
        self._writers.close()

    def _open_pool(self, max_size: int) -> ConnectionPool:
        # The pool retries in the background and hides the cause, so test the connection first.
        psycopg.connect(**self._options).close()
        return ConnectionPool(
            kwargs=self._options,
            min_size=1,
            max_size=max_size,
            timeout=POOL_TIMEOUT_SECONDS,
            num_workers=1,
            open=True,
        )


def _execute(cursor: psycopg.Cursor[Any], statement: str, *values: object) -> list[Any]:
    cursor.execute(statement.replace("%", "%%").replace("?", "%s"), values)
    return cursor.fetchall() if cursor.description else []


def _is_connection_failure(error: psycopg.Error) -> bool:
    """SQLSTATE class 08 is a connection exception, and 57P a server shutdown."""
    return isinstance(error, psycopg.OperationalError) and (
        error.sqlstate is None or error.sqlstate.startswith(("08", "57P"))
    )


def _parse_url(url: str) -> dict[str, Any]:
    """Hide libpq's errors, which quote the URL or report part of a password as the host."""
    try:
        if re.fullmatch(r"\w+://([^@/]*@)?[^@]*", url):
            return conninfo_to_dict(url)
    except psycopg.Error:
        pass
    raise ReidError(
        "The gallery URL is malformed. Expected postgresql://user:password@host/database, "
        "with any @, / or % in the password percent-encoded."
    )
