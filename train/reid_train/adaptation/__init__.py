"""Unsupervised domain adaptation of a model to one site's unlabelled crops."""

from reid_train.adaptation.config import AdaptationConfig
from reid_train.adaptation.self_training import adapt

__all__ = ["AdaptationConfig", "adapt"]
