"""Gallery stores: a directory of images, a SQLite file or a PostgreSQL database."""

from os import PathLike, fspath
from pathlib import Path
from typing import TYPE_CHECKING

from reid_sdk.errors import ReidError
from reid_sdk.inference.model import Model
from reid_sdk.utils.progress import ProgressCallback, ignore_progress

if TYPE_CHECKING:
    from reid_sdk.storage.sql import SqlStore

POSTGRES_SCHEMES = ("postgresql://", "postgres://")
# A missing path with any other suffix is more likely a mistyped directory than a new gallery.
NEW_FILE_SUFFIXES = (".db", ".sqlite", ".sqlite3")
SQLITE_COMPANION_SUFFIXES = ("-wal", "-shm", "-reserve")


def open_sql_store(
    location: str | PathLike[str],
    model: Model | None = None,
    *,
    create: bool = True,
    progress: ProgressCallback = ignore_progress,
) -> SqlStore:
    """Open a SQLite or PostgreSQL store, and migrate it to the current format.

    Args:
        location: The path of a SQLite file, or a postgresql:// URL.
        model: The model whose embeddings are stored and searched.
        create: Whether to create a missing gallery.
        progress: Called while the backlog is embedded.

    Raises:
        ReidError: If `location` is not a gallery, or has a newer format.
        StoreError: If the disk or the server fails.
    """
    url, path = fspath(location), Path(location)
    if url.startswith(POSTGRES_SCHEMES):
        from reid_sdk.storage.postgres import PostgresStore

        return PostgresStore(url, model, progress, create=create)
    # The value is left out of the message, because it may hold a password.
    if "://" in url or "password=" in url or (url.startswith("postgres") and ":" in url):
        raise ReidError("A gallery URL must be a string that starts with postgresql://.")
    if not (path.is_file() or (create and path.suffix in NEW_FILE_SUFFIXES)):
        raise ReidError(f"Gallery {path} not found. Expected a directory of crops or a .db file.")
    from reid_sdk.storage.sqlite import SqliteStore

    return SqliteStore(path, model, progress)


def delete_sqlite_files(path: Path) -> None:
    """Delete a closed SQLite gallery and its companion files. Missing files are ignored."""
    resolved_path = path.resolve()
    for suffix in (*SQLITE_COMPANION_SUFFIXES, ""):
        Path(f"{resolved_path}{suffix}").unlink(missing_ok=True)
