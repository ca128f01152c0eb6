"""The interface between a gallery and its store."""

from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from PIL import Image

from reid_sdk.errors import ReidError, StoreError
from reid_sdk.inference.model import Model
from reid_sdk.preprocessing.modality import Modality
from reid_sdk.retrieval.camera_normalization import CameraStatistics
from reid_sdk.retrieval.filters import SearchFilter
from reid_sdk.retrieval.results import Coverage, Match
from reid_sdk.retrieval.score_normalization import ScoreNormalizer


class IncompleteErasureError(StoreError):
    """Crops were deleted, but their bytes are still in the gallery's files.

    Attributes:
        crop_count: The number of crops that the failed call deleted.
    """

    crop_count = 0


@dataclass(frozen=True)
class Candidates:
    """Crops that may be among the best matches. Each array has one row per crop."""

    crop_ids: np.ndarray
    track_numbers: np.ndarray  # unique within the gallery, unlike a tracker's ids
    is_infrared: np.ndarray
    embeddings: np.ndarray  # float32 (n, dim)
    camera_numbers: np.ndarray


class Snapshot(Protocol):
    """A consistent view of a store for one search.

    Attributes:
        coverage: The crops that pass the search filter.
        untimed_count: Crops that the filter's period excludes only because they have no time.
        modalities: The modalities in the whole store.
    """

    coverage: Coverage
    untimed_count: int
    modalities: list[Modality]

    def get_camera_statistics(self) -> CameraStatistics | None:
        """Return the whole store's statistics, or None if it has too few cameras or people."""

    def sample_cohort(self, modality: Modality, max_count: int) -> np.ndarray:
        """Return embeddings (n, dim) of one crop per track, spread over the whole store."""

    def find_candidates(
        self, query: np.ndarray, normalizer: ScoreNormalizer, count: int
    ) -> Candidates:
        """Return filtered crops that include the `count` best for `query`, of shape (dim,)."""

    def load_match(self, crop_id: int, score: float, passes: bool | None) -> Match:
        """Return a candidate with its metadata."""


class Store(Protocol):
    """The operations that every store has. `SqlStore` adds those that modify a gallery.

    Attributes:
        name: The location, without credentials.
    """

    name: str

    @property
    def model(self) -> Model:
        """The model whose embeddings are searched. Raises `ReidError` if there is none."""

    def count_crops(self) -> int:
        """Return the number of crops."""

    def list_skipped_files(self) -> list[str]:
        """Return an error message for each file that could not be read."""

    def load_crop(self, crop_id: int) -> tuple[Image.Image, Modality]:
        """Return a crop and its modality, or raise `MissingCropError`."""

    def embed_backlog(self) -> None:
        """Embed the crops that have no embedding in the model's space."""

    def open_snapshot(self, search_filter: SearchFilter) -> AbstractContextManager[Snapshot]:
        """Embed any small backlog, then open a view of the store's current contents."""

    def close(self) -> None:
        """Release connections and memory."""


def require_model(model: Model | None, gallery_name: str) -> Model:
    """Return `model`, or raise `ReidError` if the gallery was opened without one."""
    if model is None:
        raise ReidError(f"This operation on {gallery_name} requires a `model`, got None.")
    return model
