"""Thresholds estimated from the scores between people who are known to differ."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from random import Random
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from reid_sdk.errors import ReidError
from reid_sdk.inference.model import Model
from reid_sdk.preprocessing.modality import Modality
from reid_sdk.retrieval.score_normalization import pool_embeddings
from reid_sdk.retrieval.thresholds import Thresholds, estimate_thresholds, get_query_type
from reid_sdk.storage.records import TimedTracks
from reid_sdk.utils.progress import ProgressCallback

if TYPE_CHECKING:
    from reid_sdk.datasets import Crop
    from reid_sdk.evaluation.embedding_cache import EmbeddingCache

MAX_TRACK_COUNT, MAX_QUERY_COUNT = 4000, 1000
POOLED_IMAGE_COUNT = 3  # in a multi-image query
SAME_PERSON_SCORE = -1.0  # replaces a true match's score, so that it is never the best impostor


class ImpostorScores(NamedTuple):
    query_type: str
    gallery_modality: Modality
    cosines: np.ndarray  # (searches, crops)


class LabeledQueries(NamedTuple):
    query_type: str
    people: list[str]
    embeddings: np.ndarray  # (searches, dim)


def fit_thresholds(samples: Iterable[ImpostorScores], rate: float) -> Thresholds:
    """Return thresholds for the false positive `rate`, from each sample that is large enough."""
    by_query_type: dict[str, dict[Modality, list[float]]] = {}
    for query_type, modality, cosines in samples:
        if thresholds := estimate_thresholds(cosines, rate):
            by_query_type.setdefault(query_type, {})[modality] = thresholds
    return Thresholds(rate, by_query_type)


def score_simultaneous_tracks(tracks: TimedTracks) -> Iterator[ImpostorScores]:
    """Score pairs of tracks that one camera saw at the same time, which are different people."""
    is_simultaneous = (
        (tracks.cameras[:, None] == tracks.cameras)
        & (tracks.first_seen[:, None] <= tracks.last_seen)
        & (tracks.last_seen[:, None] >= tracks.first_seen)
    )
    is_pair, cosines = np.triu(is_simultaneous, 1), tracks.embeddings @ tracks.embeddings.T
    for modality in set(tracks.modalities.tolist()):
        mask = tracks.modalities == modality
        yield ImpostorScores(modality, modality, cosines[is_pair & np.outer(mask, mask)][None])


def score_labeled_crops(
    directory: Path, model: Model, progress: ProgressCallback
) -> Iterator[ImpostorScores]:
    """Score each labeled person against one crop per camera of every other person.

    Raises:
        ReidError: If `directory` is not a labeled dataset, or contains only sketches.
    """
    from reid_sdk.datasets import open_dataset
    from reid_sdk.datasets.base import group_by_person_and_camera
    from reid_sdk.evaluation.embedding_cache import EmbeddingCache

    dataset, rng, cache = open_dataset(directory), Random(0), EmbeddingCache(model, progress)
    dataset.check_layout(dataset.training_layout)
    crops = dataset.list_training_crops(1)
    rng.shuffle(crops)
    groups = group_by_person_and_camera(crop for crop in crops if crop.modality != "sketch")
    if not (gallery_crops := [group[0] for group in groups][:MAX_TRACK_COUNT]):
        raise ReidError(f"`labelled` must include photos, but {directory} has only sketches.")
    for query_type, people, embeddings in _embed_queries(directory, crops, cache, rng):
        for modality in {crop.modality for crop in gallery_crops}:
            candidates = [crop for crop in gallery_crops if crop.modality == modality]
            is_same_person = np.equal.outer(people, [crop.person for crop in candidates])
            cosines = embeddings @ cache.embed_crops(candidates).T
            cosines[is_same_person] = SAME_PERSON_SCORE
            yield ImpostorScores(query_type, modality, cosines)


def _embed_queries(
    directory: Path, crops: Sequence[Crop], cache: EmbeddingCache, rng: Random
) -> Iterator[LabeledQueries]:
    from reid_sdk.datasets.descriptions import find_descriptions, read_descriptions

    model = cache.model
    path = find_descriptions(directory) if model.takes_text else None
    descriptions = (
        read_descriptions(path, directory, crops, include_augmented=False) if path else {}
    )
    if pairs := [(person, text) for person, texts in descriptions.items() for text in texts]:
        people, texts = zip(*rng.sample(pairs, min(len(pairs), MAX_QUERY_COUNT)), strict=True)
        yield LabeledQueries("text", list(people), model.embed_query(text=texts))
    for modality in model.manifest.modalities:
        queries = [crop for crop in crops if crop.modality == modality][:MAX_QUERY_COUNT]
        if queries:
            yield from _group_queries(modality, False, queries, cache.embed_crops(queries))
        if queries := [crop for crop in queries if crop.person in descriptions]:
            query_texts = [rng.choice(descriptions[crop.person]) for crop in queries]
            embeddings = cache.embed_crops(queries, query_texts)
            yield from _group_queries(modality, True, queries, embeddings)


def _group_queries(
    modality: Modality, has_text: bool, crops: Sequence[Crop], embeddings: np.ndarray
) -> Iterator[LabeledQueries]:
    """Yield the single-image queries, then the multi-image queries."""
    people = [crop.person for crop in crops]
    yield LabeledQueries(get_query_type([modality], has_text), people, embeddings)
    indices_by_person = defaultdict(list)
    for index, person in enumerate(people):
        indices_by_person[person].append(index)
    pooled_queries = [
        (person, pool_embeddings(embeddings[indices[start : start + POOLED_IMAGE_COUNT]]))
        for person, indices in indices_by_person.items()
        for start in range(len(indices) - 1)
    ]
    if pooled_queries:
        pooled_people, pooled_embeddings = zip(*pooled_queries, strict=True)
        query_type = get_query_type([modality] * POOLED_IMAGE_COUNT, has_text)
        yield LabeledQueries(query_type, list(pooled_people), np.stack(pooled_embeddings))
