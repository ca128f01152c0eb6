"""Recipes: the whole configuration of a training run except its data."""

from reid_train.recipes.loading import disable_text, load_recipe
from reid_train.recipes.schema import Recipe

__all__ = ["Recipe", "disable_text", "load_recipe"]
