"""Accuracy of a model under the protocol of a dataset."""

from reid_sdk.evaluation.protocol import evaluate, headlines
from reid_sdk.evaluation.report import Report

__all__ = ["Report", "evaluate", "headlines"]
