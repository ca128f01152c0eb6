"""Readers for labelled crops: six published datasets, and a custom directory layout."""

from reid_sdk.datasets.base import Crop, Dataset, Settings
from reid_sdk.datasets.registry import open_dataset

__all__ = ["Crop", "Dataset", "Settings", "open_dataset"]
