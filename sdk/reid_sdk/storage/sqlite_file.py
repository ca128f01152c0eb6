"""A SQLite file that is private, survives a kill or a full disk, and keeps no deleted data."""

import os
import sqlite3
from collections.abc import Generator
from contextlib import closing, contextmanager, suppress
from functools import partial
from pathlib import Path
from shutil import disk_usage
from tempfile import TemporaryDirectory
from threading import Lock
from time import monotonic, sleep
from typing import Any

from reid_sdk.errors import ReidError, StoreError
from reid_sdk.storage.connection import ForkSafePool, SqlExecutor
from reid_sdk.utils.filesystem import replace_durably

APPLICATION_ID = int.from_bytes(b"reid")
BUSY_TIMEOUT_SECONDS = 30.0
CHECKPOINT_TIMEOUT_SECONDS = 1.0  # a checkpoint blocks writers while it waits for readers
CHECKPOINT_POLL_SECONDS = 0.005
CHECKPOINT_RETRY_SECONDS = 3.0  # in which writers run, while a long reader blocks checkpoints
MAX_WAL_BYTES = 8 << 20
RESERVE_BYTES = 2 * MAX_WAL_BYTES  # erasure writes to the WAL, so it needs space on a full disk
WAL_INDEX_BYTES = 1 << 17  # free space required to open the file
PAGE_BYTES = 1024
# SQLite leaves copies of a row's first page as it rebalances B-trees, even with secure_delete.
# It never copies overflow pages, so this column precedes the values that must be erasable.
PADDING_COLUMN = f"padding BLOB DEFAULT (zeroblob({PAGE_BYTES})),"
FILE_SETTINGS = (
    f"PRAGMA page_size = {PAGE_BYTES}; PRAGMA auto_vacuum = FULL; "
    f"PRAGMA application_id = {APPLICATION_ID}; PRAGMA journal_mode = WAL"
)
CONNECTION_SETTINGS = (
    "PRAGMA synchronous = FULL; PRAGMA secure_delete = ON; PRAGMA foreign_keys = ON; "
    "PRAGMA journal_mode = WAL"
)


class SqlitePool:
    """One write connection, and one read connection for each concurrent reader."""

    def __init__(self, path: Path) -> None:
        self._uri, self._write_lock = f"{path.as_uri()}?mode=rw", Lock()
        self._writer = self._connect()
        self._idle_readers: list[sqlite3.Connection] = []

    @contextmanager
    def acquire_writer(self) -> Generator[sqlite3.Connection]:
        with self._write_lock:
            yield self._writer

    @contextmanager
    def acquire_reader(self) -> Generator[sqlite3.Connection]:
        try:
            connection = self._idle_readers.pop()
        except IndexError:
            connection = self._connect()
        try:
            yield connection
        finally:
            self._idle_readers.append(connection)

    def close(self) -> None:
        for connection in (*self._idle_readers, self._writer):
            connection.close()

    def _connect(self) -> sqlite3.Connection:
        connection = sqlite3.connect(
            self._uri,
            timeout=BUSY_TIMEOUT_SECONDS,
            isolation_level=None,
            check_same_thread=False,
            uri=True,
        )
        connection.executescript(CONNECTION_SETTINGS)
        return connection


class SqliteFile:
    """Transactions on a gallery file, which is created empty if it is missing."""

    def __init__(self, path: Path) -> None:
        self._name, self._path = str(path), path.resolve()
        self._wal_path = Path(f"{self._path}-wal")
        self._reserve_path = Path(f"{self._path}-reserve")
        self._pool = ForkSafePool(self._name, self._open_pool)
        self._next_checkpoint_time = 0.0
        with self._translate_errors():
            if not path.exists():
                self._create_file()
            self._check_application_id()

    @contextmanager
    def read(self) -> Generator[SqlExecutor]:
        """Open a snapshot transaction."""
        with self._acquire_pool() as pool, pool.acquire_reader() as connection, connection:
            connection.execute("BEGIN")
            yield partial(_execute, connection)

    @contextmanager
    def write(self) -> Generator[SqlExecutor]:
        """Open a write transaction. SQLite runs one at a time."""
        with self._acquire_pool() as pool, pool.acquire_writer() as connection:
            with connection:
                connection.execute("BEGIN IMMEDIATE")
                yield partial(_execute, connection)
            self._maintain_wal(connection)

    @contextmanager
    def use_reserved_space(self) -> Generator[None]:
        """Release the reserve file for the duration of the block, if the disk is nearly full."""
        with self._translate_errors():
            if self._get_free_bytes() < RESERVE_BYTES:
                self._reserve_path.unlink(missing_ok=True)
                self.truncate_wal(timeout_seconds=0)
            try:
                yield
            finally:
                if not self._reserve_path.exists():
                    self._write_reserve(min(RESERVE_BYTES, self._get_free_bytes()))

    def truncate_wal(self, timeout_seconds: float) -> bool:
        """Checkpoint and empty the WAL. Return False if readers prevent it until the timeout."""
        deadline, delay_seconds = monotonic() + timeout_seconds, 0.01
        while True:
            with self._acquire_pool() as pool, pool.acquire_writer() as connection:
                if _checkpoint(connection, min(timeout_seconds, CHECKPOINT_TIMEOUT_SECONDS)):
                    return True
            if monotonic() >= deadline:
                return False
            # A concurrent checkpoint fails this one at once, so the first retries are quick.
            sleep(delay_seconds)
            delay_seconds = min(4 * delay_seconds, CHECKPOINT_RETRY_SECONDS)

    def backup(self, output_path: Path) -> None:
        """Copy a snapshot to a new file, without blocking writers."""
        if output_path.exists():
            raise ReidError(f"`out` must be a new file, but {output_path} already exists.")
        with self._acquire_pool() as pool, _create_private_file(output_path) as partial_path:
            with pool.acquire_reader() as connection:
                connection.execute("VACUUM INTO ?", (str(partial_path),))
            replace_durably(partial_path, output_path)

    def close(self) -> None:
        self._pool.close()

    @contextmanager
    def _acquire_pool(self) -> Generator[SqlitePool]:
        with self._translate_errors(), self._pool.acquire() as pool:
            yield pool

    def _open_pool(self) -> SqlitePool:
        with suppress(FileNotFoundError):
            if self._get_free_bytes() < WAL_INDEX_BYTES:
                reserve_bytes = self._reserve_path.stat().st_size
                os.truncate(self._reserve_path, max(reserve_bytes - WAL_INDEX_BYTES, 0))
        return SqlitePool(self._path)

    def _create_file(self) -> None:
        with _create_private_file(self._path) as temporary_path:
            with closing(sqlite3.connect(temporary_path)) as connection:
                connection.executescript(FILE_SETTINGS)
            with suppress(FileExistsError):  # another process created it first
                os.link(temporary_path, self._path)

    def _check_application_id(self) -> None:
        """Open the file as immutable, so that another program's file is not locked or changed."""
        application_id = None
        with (
            closing(sqlite3.connect(f"{self._path.as_uri()}?immutable=1", uri=True)) as connection,
            suppress(sqlite3.DatabaseError),
        ):
            # Without this pragma, a checkpoint in progress is reported as corruption.
            connection.execute("PRAGMA writable_schema = ON")
            (application_id,) = connection.execute("PRAGMA application_id").fetchone()
        if application_id != APPLICATION_ID:
            raise ReidError(
                f"{self._name} is not a gallery. Expected a directory of crops or a gallery file."
            )

    def _maintain_wal(self, connection: sqlite3.Connection) -> None:
        """Bound the WAL and restore the reserve. A failure must not fail the committed write."""
        with suppress(OSError, sqlite3.OperationalError):
            # Overlapping readers stop SQLite's automatic checkpoints from resetting the WAL.
            if (
                self._wal_path.stat().st_size > MAX_WAL_BYTES
                and monotonic() >= self._next_checkpoint_time
                and not _checkpoint(connection, CHECKPOINT_TIMEOUT_SECONDS)
            ):
                self._next_checkpoint_time = monotonic() + CHECKPOINT_RETRY_SECONDS
            reserve_bytes = self._reserve_path.stat().st_size if self._reserve_path.exists() else 0
            if reserve_bytes != RESERVE_BYTES and self._get_free_bytes() > 2 * RESERVE_BYTES:
                self._write_reserve(RESERVE_BYTES)

    def _write_reserve(self, byte_count: int) -> None:
        with suppress(OSError):
            self._reserve_path.touch(0o600)
            self._reserve_path.write_bytes(os.urandom(byte_count))  # incompressible

    def _get_free_bytes(self) -> int:
        return disk_usage(self._path.parent).free

    @contextmanager
    def _translate_errors(self) -> Generator[None]:
        try:
            yield
        except (sqlite3.Error, OSError) as error:
            cause = str(getattr(error, "strerror", None) or error).rstrip(".")
            raise StoreError(
                f"{self._name}: {cause}. Check the path, its permissions and the free disk space."
            ) from None


def _execute(connection: sqlite3.Connection, statement: str, *values: object) -> list[Any]:
    return connection.execute(statement, values).fetchall()


def _checkpoint(connection: sqlite3.Connection, timeout_seconds: float) -> bool:
    # One long wait can starve on a read mark that new readers keep reusing. A retry rereads it.
    deadline = monotonic() + timeout_seconds
    connection.execute("PRAGMA busy_timeout = 0")
    try:
        while _execute(connection, "PRAGMA wal_checkpoint(TRUNCATE)")[0][0]:
            if monotonic() >= deadline:
                return False
            sleep(CHECKPOINT_POLL_SECONDS)
        return True
    finally:
        connection.execute(f"PRAGMA busy_timeout = {1000 * BUSY_TIMEOUT_SECONDS:.0f}")


@contextmanager
def _create_private_file(path: Path) -> Generator[Path]:
    """Yield an empty file with mode 0600, in a directory that stays visible after a kill."""
    with TemporaryDirectory(prefix=f"{path.name}.partial-", dir=path.parent) as directory:
        temporary_path = Path(directory, path.name)
        temporary_path.touch(0o600)
        yield temporary_path
