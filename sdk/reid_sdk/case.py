"""Export of a search, with its crops and their hashes, for a case file."""

import json
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from hashlib import sha256
from pathlib import Path

import msgspec
from PIL import Image

from reid_sdk.gallery.gallery import Gallery
from reid_sdk.preprocessing.transforms import convert_to_uint8
from reid_sdk.retrieval.results import Matches
from reid_sdk.utils.filesystem import create_directory_atomically


def save_case(
    out: Path,
    gallery: Gallery,
    matches: Matches,
    queries: Sequence[Image.Image] = (),
    arguments: Mapping[str, object] | None = None,
) -> None:
    """Write the matched crops, the query images and case.json to a new private directory.

    Args:
        out: A missing or empty directory.
        gallery: The gallery that was searched.
        matches: The result of the search.
        queries: The query images.
        arguments: The search's other arguments, to record in case.json.

    Raises:
        ReidError: If `out` is not empty, or a matched crop has been erased.
    """
    manifest = gallery.model.manifest
    with create_directory_atomically(out) as directory:
        directory.chmod(0o700)
        query_images = [
            _save_image(directory / f"query-{number}.png", image)
            for number, image in enumerate(queries, 1)
        ]
        record = {
            "saved": datetime.now(UTC),
            "gallery": gallery.name,
            "model": {"name": gallery.model.name, "space": manifest.space, "files": manifest.files},
            "query": {**(arguments or {}), "images": query_images},
            "coverage": matches.coverage,
            "untimed_count": matches.untimed_count,
            "threshold": matches.threshold,
            "matches": [
                {"rank": rank, **vars(match)}
                | _save_image(directory / f"{rank:02}.png", gallery.crop(match.id))
                for rank, match in enumerate(matches, 1)
            ],
        }
        (directory / "case.json").write_text(format_json(record) + "\n")


def format_json(record: object) -> str:
    """Return indented JSON. Unlike msgspec's encoder, it accepts paths with undecodable bytes."""
    return json.dumps(msgspec.to_builtins(record, enc_hook=str), indent=2)


def _save_image(path: Path, image: Image.Image) -> dict[str, str]:
    convert_to_uint8(image).save(path)
    return {"file": path.name, "sha256": sha256(path.read_bytes()).hexdigest()}
