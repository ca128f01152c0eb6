"""Text descriptions of a dataset's identities: descriptions.json, or TVI-LFM's caption files."""

import json
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import msgspec

from reid_sdk.datasets.base import Crop
from reid_sdk.errors import ReidError

DESCRIPTIONS_FILE = "descriptions.json"
# TVI-LFM also has captions for the infrared images, but those name no colour.
SEARCH_PATTERNS = (
    DESCRIPTIONS_FILE,
    "Text/*_RGB/caption_llm_dict_*.json",
    "Text/*_RGB/caption_dict_*.json",
    "Text/*_RGB/id_caption_map_*.json",
)


class Caption(msgspec.Struct):
    """TVI-LFM's entry for one image."""

    description: str
    aug_description: str | None = None


def find_descriptions(root: Path) -> Path | None:
    """Return the first file under `root` that matches `SEARCH_PATTERNS`, or None."""
    return next((file for pattern in SEARCH_PATTERNS for file in sorted(root.glob(pattern))), None)


def read_descriptions(
    file: Path, root: Path, crops: Sequence[Crop], *, include_augmented: bool
) -> dict[str, list[str]]:
    """Read the descriptions of the identities in `crops`.

    Args:
        file: A JSON object. Each key is a person, or a path that ends with an image's path
            relative to `root`. Keys of other identities, such as another split's, are skipped.
        root: The dataset's top directory.
        crops: The crops whose identities are needed.
        include_augmented: Whether to include TVI-LFM's `aug_description`.

    Returns:
        The descriptions of each person who has at least one.

    Raises:
        ReidError: The file is invalid, repeats a key, or describes none of the identities.
    """
    try:
        document = json.loads(file.read_bytes(), object_pairs_hook=_reject_duplicate_keys)
        entries = msgspec.convert(document, dict[str, str | list[str] | Caption])
    except (OSError, ValueError, RecursionError, msgspec.ValidationError) as error:
        raise ReidError(
            f"{file}: must be a JSON object that maps each person to descriptions ({error})."
        ) from None
    person_by_key = _index_people(root, crops)
    descriptions = defaultdict(list)
    for key, entry in entries.items():
        if isinstance(entry, Caption):
            entry = [entry.description, entry.aug_description or ""][: 1 + include_augmented]
        matches = (person_by_key.get(variant) for variant in _list_key_variants(key))
        person = next(filter(None, matches), None)
        for text in [entry] if isinstance(entry, str) else entry:
            if person is not None and text.strip():
                descriptions[person].append(text)
    if not descriptions:
        raise ReidError(
            f"{file}: describes no person of this split. Each key must be a person, such as "
            f"{crops[0].person!r}, or an image path."
        )
    return dict(descriptions)


def _reject_duplicate_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    for key, count in Counter(key for key, _ in pairs).items():
        if count > 1:
            raise ValueError(f"key {key!r} appears {count} times")
    return dict(pairs)


def _index_people(root: Path, crops: Sequence[Crop]) -> dict[str, str]:
    """Map image paths, person names and unambiguous normalized names to the person."""
    people = {crop.person for crop in crops}
    counts = Counter(map(_normalize_name, people))
    return (
        {_normalize_name(name): name for name in people if counts[_normalize_name(name)] == 1}
        | {crop.path.relative_to(root).as_posix(): crop.person for crop in crops}
        | {name: name for name in people}
    )


def _list_key_variants(key: str) -> list[str]:
    parts = key.replace("\\", "/").split("/")
    return [*("/".join(parts[start:]) for start in range(len(parts))), _normalize_name(key)]


def _normalize_name(name: str) -> str:
    """Remove differences of Unicode form, case, surrounding space and leading zeros."""
    name = unicodedata.normalize("NFKC", name).strip().casefold()
    return (name.lstrip("0") or "0") if name.isdecimal() else name
