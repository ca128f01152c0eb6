"""Recursive file listing, and atomic creation of files and directories."""

import os
from collections.abc import Generator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from reid_sdk.errors import ReidError

IMAGE_SUFFIXES = (
    ".jpg", ".jpeg", ".jfif", ".png", ".webp", ".avif", ".bmp", ".tif", ".tiff", ".pgm", ".ppm",
    ".gif",
    ".heic",  # cannot be decoded; listed so that such files are reported as skipped
)  # fmt: skip
VIDEO_SUFFIXES = (
    ".mp4", ".m4v", ".mov", ".mkv", ".webm", ".avi", ".ts", ".mts", ".m2ts", ".mpg", ".mpeg",
    ".asf", ".wmv", ".flv", ".3gp", ".dav", ".h264", ".264", ".h265", ".265", ".hevc", ".mjpeg",
)  # fmt: skip


def list_image_files(directory: Path) -> list[str]:
    """Return `list_files` for the image suffixes."""
    return list_files(directory, IMAGE_SUFFIXES)


def list_files(directory: Path, suffixes: tuple[str, ...]) -> list[str]:
    """List files at any depth, following symbolic links and ignoring hidden entries.

    Args:
        directory: The root of the listing.
        suffixes: Lowercase file suffixes to include.

    Returns:
        Sorted paths relative to `directory`, with forward slashes.

    Raises:
        ReidError: If a directory cannot be read.
    """
    relative_paths: list[str] = []
    visited_paths = set()
    for parent, subdirectories, names in os.walk(
        directory, followlinks=True, onerror=_raise_listing_error
    ):
        if (real_path := os.path.realpath(parent)) in visited_paths:  # a symbolic link cycle
            subdirectories.clear()
            continue
        visited_paths.add(real_path)
        subdirectories[:] = sorted(name for name in subdirectories if not name.startswith("."))
        prefix = "".join(f"{part}/" for part in Path(parent).relative_to(directory).parts)
        relative_paths += [
            prefix + name for name in names if name.lower().endswith(suffixes) and name[0] != "."
        ]
    return sorted(relative_paths)


@contextmanager
def write_atomically(path: Path) -> Generator[Path]:
    """Yield a temporary path to write, which replaces `path` only if the block succeeds."""
    temporary_path = path.with_name(f".{os.urandom(4).hex()}.{path.name}")
    try:
        yield temporary_path
        replace_durably(temporary_path, path)
    finally:
        temporary_path.unlink(missing_ok=True)


def replace_durably(source_path: Path, target_path: Path) -> None:
    """Flush `source_path` to disk, then rename it over `target_path`."""
    with source_path.open("r+b") as file:
        os.fsync(file.fileno())
    source_path.replace(target_path)


def check_empty_directory(directory: Path) -> None:
    """Raise `ReidError` unless `directory` is missing or an empty directory."""
    if directory.exists() and (directory.is_file() or any(directory.iterdir())):
        raise ReidError(f"{directory} exists already and is not empty. Choose a new directory.")


@contextmanager
def create_directory_atomically(path: Path) -> Generator[Path]:
    """Yield a temporary directory to fill, which becomes `path` only if the block succeeds.

    Raises:
        ReidError: If `path` exists and is not an empty directory.
    """
    check_empty_directory(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(prefix=".", dir=path if path.exists() else path.parent) as parent:
        temporary_directory = Path(parent, "contents")
        temporary_directory.mkdir()
        yield temporary_directory
        if not path.exists():
            temporary_directory.rename(path)
            return
        # An existing `path` may be a mount point or the working directory, so it is kept.
        for entry in list(temporary_directory.iterdir()):
            entry.rename(path / entry.name)


def _raise_listing_error(error: OSError) -> None:
    raise ReidError(f"{error.filename}: {error.strerror}. Check the path and its permissions.")
