"""Training methods, by the `method` key of a recipe. `recipes.registry` lists the models."""

from reid_train.methods.base import Method
from reid_train.methods.cross_classification import CrossClassification
from reid_train.methods.gsc import Gsc

METHODS: dict[str, type[Method]] = {"gsc": Gsc, "sketch": CrossClassification}
