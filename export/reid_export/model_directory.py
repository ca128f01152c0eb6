"""Writing of a model directory."""

from hashlib import sha256
from pathlib import Path

import msgspec
from msgspec.structs import replace

from reid_sdk.errors import ReidError
from reid_sdk.inference.manifest import MANIFEST_FILE, Manifest, ModelDirectory
from reid_sdk.utils.filesystem import write_atomically


def check_output_directory(out: Path, space: str) -> None:
    """Raise `ReidError` if `out` is a file, or holds a model of another `space`."""
    if out.is_file() or (
        (out / MANIFEST_FILE).exists() and ModelDirectory.open(out).manifest.space != space
    ):
        raise ReidError(f"`out` must not overwrite another model or file, got {out}.")


def write_model_directory(out: Path, manifest: Manifest, files: dict[str, bytes]) -> Manifest:
    """Write `files`, then the manifest with their hashes, and return that manifest."""
    hashes = {name: sha256(content).hexdigest() for name, content in files.items()}
    manifest = replace(manifest, files=hashes)
    encoded = msgspec.json.format(msgspec.json.encode(manifest)) + b"\n"
    out.mkdir(parents=True, exist_ok=True)
    for name, content in (files | {MANIFEST_FILE: encoded}).items():
        with write_atomically(out / name) as temporary_path:
            temporary_path.write_bytes(content)
    return manifest
