"""Find the same person across cameras."""

import logging

from reid_sdk.alerts.watch_list import Alarm, WatchList
from reid_sdk.errors import ReidError
from reid_sdk.gallery.gallery import Gallery
from reid_sdk.inference.model import Model
from reid_sdk.pipeline.recorder import Recorder
from reid_sdk.retrieval.results import Coverage, Match, Matches

logging.getLogger(__name__).addHandler(logging.NullHandler())  # the host decides what is printed

__all__ = [
    "Alarm", "Coverage", "Gallery", "Match", "Matches", "Model", "Recorder", "ReidError",
    "WatchList",
]  # fmt: skip
