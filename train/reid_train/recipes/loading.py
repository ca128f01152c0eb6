"""Loading of built-in recipes and TOML files."""

import tomllib
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from reid_sdk.errors import ReidError
from reid_train.recipes.registry import MODELS, ModelSpec
from reid_train.recipes.schema import Recipe


def load_recipe(model: str, source: str | Path = "edge") -> Recipe:
    """Load and validate a recipe.

    Args:
        model: The model to train: "gsc" or "sketch".
        source: "edge", "paper", or a TOML file, whose `extends` key may name either.

    Raises:
        ReidError: The model is unknown, or the recipe is unreadable, invalid or for another method.
    """
    if not (spec := MODELS.get(model)):
        raise ReidError(f"`model` must be {' or '.join(MODELS)} for training, got {model!r}.")
    try:
        recipe = msgspec.convert(_read_table(spec, source), Recipe)
    except OSError as error:
        raise ReidError(
            f"`recipe` must be {', '.join(spec.recipe_files)} or a TOML file, got {source} "
            f"({error.strerror})."
        ) from None
    except (ValueError, msgspec.ValidationError) as error:
        raise ReidError(f"recipe {source}: {error}.") from None
    if recipe.method != spec.method:
        raise ReidError(
            f"recipe {source}: method must be {spec.method!r} for `model` {model!r}, "
            f"got {recipe.method!r}."
        )
    return recipe


def disable_text(recipe: Recipe) -> Recipe:
    """Return a copy of `recipe` whose network has no SAM, and therefore no text encoder."""
    sam = replace(recipe.network.sam, enabled=False)
    return replace(recipe, network=replace(recipe.network, sam=sam))


def _read_table(spec: ModelSpec, source: str | Path) -> dict[str, Any]:
    file_name = spec.recipe_files.get(source) if isinstance(source, str) else None
    path = Path(__file__).with_name(file_name) if file_name else Path(source)
    table = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    base = table.pop("extends", None)
    if base is None:
        return table
    if str(base) not in spec.recipe_files:
        raise ValueError(f"extends must be {' or '.join(spec.recipe_files)}, got {base!r}")
    return _merge_tables(_read_table(spec, base), table)


def _merge_tables(base: dict[str, Any], overrides: dict[str, Any]) -> dict[str, Any]:
    return base | {
        key: _merge_tables(base[key], value)
        if isinstance(value, dict) and isinstance(base.get(key), dict)
        else value
        for key, value in overrides.items()
    }
