"""Embeddings of dataset crops, computed once even if several trials use a crop."""

from collections.abc import Sequence
from itertools import batched
from pathlib import Path

import numpy as np

from reid_sdk.datasets import Crop
from reid_sdk.inference.model import Model
from reid_sdk.utils.progress import ProgressCallback

PROGRESS_BATCH_SIZE = 256


class EmbeddingCache:
    """An in-memory cache of one model's embeddings, keyed by image path and text."""

    def __init__(self, model: Model, progress: ProgressCallback) -> None:
        self.model, self._progress = model, progress
        self._embeddings: dict[tuple[Path, str | None], np.ndarray] = {}

    def embed_crops(self, crops: Sequence[Crop], texts: Sequence[str] | None = None) -> np.ndarray:
        """Return L2-normalized embeddings of shape (crops, dim).

        Args:
            crops: At least one crop, all of the same modality.
            texts: A description to fuse with each crop.
        """
        keys = [(crop.path, texts[index] if texts else None) for index, crop in enumerate(crops)]
        missing_keys = [key for key in keys if key not in self._embeddings]
        completed_count = 0
        for batch in batched(missing_keys, PROGRESS_BATCH_SIZE, strict=False):
            paths, batch_texts = zip(*batch, strict=True)
            embeddings = self.model.embed_query(
                paths, batch_texts if texts else None, modality=crops[0].modality
            )
            self._embeddings.update(zip(batch, embeddings, strict=True))
            completed_count += len(batch)
            self._progress(completed_count, len(missing_keys))
        return np.stack([self._embeddings[key] for key in keys])
