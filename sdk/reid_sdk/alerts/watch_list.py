"""Queries that raise an alarm as soon as a camera sees a matching track."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime

import numpy as np
from PIL import Image

from reid_sdk.errors import ReidError
from reid_sdk.gallery.gallery import Gallery
from reid_sdk.gallery.query import Query
from reid_sdk.preprocessing.image_io import Color, Images
from reid_sdk.preprocessing.modality import MODALITIES, Modality, ModalityOrAuto
from reid_sdk.retrieval.results import TrackId

EFFECTIVE_SAMPLES_PER_TRACK = 4  # a track has more embeddings, but they are correlated


@dataclass(frozen=True)
class Alarm:
    """A match between a watch list entry and a track, for a person to verify.

    Attributes:
        name: The entry's name.
        score: Cosine similarity between the entry and `crop`.
        camera: The recorder's camera.
        track: The tracker's id.
        time: The time of the crop's frame.
        crop: The crop that matched.
    """

    name: str
    score: float
    camera: str | None
    track: TrackId
    time: datetime | None
    crop: Image.Image


class WatchList:
    """Named queries that recorders compare with every track."""

    def __init__(
        self,
        gallery: Gallery,
        callback: Callable[[Alarm], object],
        *,
        tracks_a_day: int,
        false_alarms_a_day: float = 1,
    ) -> None:
        """Create an empty watch list.

        Args:
            gallery: A calibrated gallery, which provides the model and the thresholds.
            callback: Receives one `Alarm` for each track and name, in the recorder's thread.
                If it raises, the alarm is delivered again later.
            tracks_a_day: Expected tracks per day, over all cameras.
            false_alarms_a_day: Target false positives per day, for each name.

        Raises:
            ReidError: `false_alarms_a_day` is out of range, or the gallery is not calibrated.
        """
        if not 0 < false_alarms_a_day < tracks_a_day:
            raise ReidError(
                "`false_alarms_a_day` must be greater than 0 and less than "
                f"`tracks_a_day={tracks_a_day}`, got {false_alarms_a_day}."
            )
        if not (thresholds := gallery.get_thresholds()):
            raise ReidError(
                f"{gallery.name}: has no thresholds for model {gallery.model.name}. "
                "Call gallery.calibrate() first."
            )
        self.callback = callback
        self._gallery, self._thresholds = gallery, thresholds
        # A search of a gallery of this size has the target false positive rate.
        self._equivalent_gallery_size = round(
            thresholds.rate * EFFECTIVE_SAMPLES_PER_TRACK * tracks_a_day / false_alarms_a_day
        )
        self._entries: dict[str, tuple[Query, dict[Modality, float]]] = {}

    def add(
        self,
        name: str,
        images: Images | None = None,
        text: str | None = None,
        *,
        modality: ModalityOrAuto = "auto",
        color: Color | None = None,
    ) -> dict[Modality, float]:
        """Add an entry, or replace the one with this name.

        Args:
            name: Identifies the entry in alarms.
            images: One or more crops of the person.
            text: A description of the person.
            modality: The modality of `images`.
            color: Channel order of arrays in `images`.

        Returns:
            The cosine threshold for each calibrated modality of a camera's crops.

        Raises:
            ReidError: The query is invalid, or its type is not calibrated.
        """
        query = Query.from_inputs(self._gallery.model, images, text, modality, color)
        gallery_size = self._equivalent_gallery_size
        thresholds = {
            crop_modality: threshold
            for crop_modality in MODALITIES
            if (
                threshold := self._thresholds.get_threshold(
                    query.query_type, crop_modality, gallery_size
                )
            )
            is not None
        }
        if not thresholds:
            raise ReidError(
                f"{name}: {self._gallery.name} has no threshold for query type "
                f"{query.query_type!r}. "
                "Call gallery.calibrate() with a `labelled` directory that covers this type."
            )
        self._entries[name] = query, thresholds
        return thresholds

    def remove(self, name: str) -> None:
        """Remove an entry.

        Raises:
            ReidError: No entry has this name.
        """
        if not self._entries.pop(name, None):
            raise ReidError(f"`name` must be on the watch list, got {name!r}.")

    def find_matches(self, embedding: np.ndarray, modality: Modality) -> dict[str, float]:
        """Return the score of each entry that a crop matches.

        Args:
            embedding: The crop's L2-normalized embedding, of shape (dim,).
            modality: The crop's modality. If it is not calibrated, the highest threshold applies.
        """
        return {
            name: score
            for name, (query, thresholds) in self._entries.copy().items()
            if (score := float(query.embedding @ embedding))
            > thresholds.get(modality, max(thresholds.values()))
        }
