"""Evaluation of a model on the trials of a dataset."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from random import Random

import numpy as np

from reid_sdk.datasets import Crop, Dataset, Settings, open_dataset
from reid_sdk.datasets.custom import CustomDataset
from reid_sdk.datasets.descriptions import find_descriptions, read_descriptions
from reid_sdk.errors import ReidError
from reid_sdk.evaluation.embedding_cache import EmbeddingCache
from reid_sdk.evaluation.metrics import compute_retrieval_metrics
from reid_sdk.evaluation.report import Report, Trial
from reid_sdk.inference.manifest import Manifest, ModelDirectory
from reid_sdk.inference.model import Model
from reid_sdk.utils.progress import ProgressCallback, ignore_progress

log = logging.getLogger(__name__)

TRIAL_PLACEHOLDER = "{trial}"


def evaluate(
    model: str,
    data: Path,
    settings: Settings | None = None,
    *,
    trial: int | None = None,
    descriptions: Path | None = None,
    text: bool = True,
    device: str = "auto",
    progress: ProgressCallback = ignore_progress,
) -> Report:
    """Evaluate a model under a dataset's protocol.

    Args:
        model: A shipped model's name or a model directory. "{trial}" in it is replaced by each
            trial's number.
        data: The top directory of a published or custom dataset.
        settings: Protocol options. The default query modality is the first that the model and
            the dataset share, of sketch, infrared and visible.
        trial: The only trial to run, from 1. None runs all.
        descriptions: A descriptions file. None searches `data` for one.
        text: Whether to use descriptions, if the model takes text.
        device: "auto", "cpu", "cuda" or "cuda:N".
        progress: Receives the completed and total counts of each group of crops.

    Returns:
        The metrics of each trial and query type.

    Raises:
        ReidError: The dataset is incomplete, an option is outside its protocol, a query has no
            description, or the model was trained on the test identities.
    """
    dataset = open_dataset(data)
    dataset.check_layout(dataset.test_layout)
    model_names = _resolve_trial_models(dataset, model, trial)
    load_cache = lru_cache(1)(lambda name: EmbeddingCache(Model(name, device), progress))
    first_model = load_cache(next(iter(model_names.values()))).model
    settings = _resolve_settings(dataset, settings or Settings(), first_model.manifest)
    if text and first_model.takes_text:
        descriptions = descriptions or find_descriptions(data)
    elif descriptions:
        raise ReidError(
            "`descriptions` must be omitted with `text=False` or a model that takes no text, "
            f"got {descriptions}."
        )
    trials = [
        _run_trial(dataset, number, settings, load_cache(name), descriptions)
        for number, name in model_names.items()
    ]
    return Report(dataset.name, data, settings, descriptions, first_model.device, trials)


def headlines(model: str, data: Path) -> dict[str, tuple[float, float]]:
    """Evaluate image queries of each modality against a visible gallery.

    Args:
        model: A shipped model's name or a model directory.
        data: The top directory of a published or custom dataset.

    Returns:
        Rank-1 and mAP in percent, for each query modality that the model and the data share.

    Raises:
        ReidError: As for `evaluate`, or no direction applies.
    """
    results = {}
    for direction in _list_directions(open_dataset(data), ModelDirectory.open(model).manifest):
        query_modality, _, gallery_modality = direction.partition("-")
        if gallery_modality == "visible":
            report = evaluate(model, data, Settings(direction), text=False)
            metrics = report.summarize_metrics(query_modality)
            results[query_modality] = metrics["Rank-1"][0], metrics["mAP"][0]
    if not results:
        raise ReidError(
            f"{data}: must have visible images, and queries in a modality of model {model}."
        )
    return results


def _list_directions(dataset: Dataset, manifest: Manifest) -> list[str]:
    directions = map(str, dataset.setting_choices["direction"])
    return [name for name in directions if {*name.split("-")} <= {*manifest.modalities}]


def _resolve_trial_models(dataset: Dataset, model: str, trial: int | None) -> dict[int, str]:
    """Return each trial's model, rejecting one that was trained on another trial's split."""
    all_trials = range(1, dataset.trial_count + 1)
    if trial is not None:
        dataset.check_trial(trial)
    model_names = {
        number: str(model).replace(TRIAL_PLACEHOLDER, str(number))
        for number in (all_trials if trial is None else [trial])
    }
    for number, name in model_names.items():
        trained_on = ModelDirectory.open(name).manifest.trained_on
        for other in all_trials if dataset.splits_by_trial else ():
            if other != number and dataset.get_split_name(other) in trained_on:
                raise ReidError(
                    f"`model` {name} was trained on {dataset.get_split_name(other)}, which "
                    f"includes test identities of trial {number}. Pass `trial={other}`, or name a "
                    f"model for each trial, as in runs/{TRIAL_PLACEHOLDER}."
                )
        if isinstance(dataset, CustomDataset) and dataset.name in trained_on:
            log.warning(
                "Model %s was trained on a directory named %s. If it is this one, the metrics "
                "are of training identities.",
                *(name, dataset.root.resolve().name),
            )
    return model_names


def _resolve_settings(dataset: Dataset, settings: Settings, manifest: Manifest) -> Settings:
    directions = _list_directions(dataset, manifest)
    default = min(directions, key=lambda name: not name.startswith("sketch"), default=None)
    return dataset.resolve_settings(replace(settings, direction=settings.direction or default))


def _run_trial(
    dataset: Dataset,
    number: int,
    settings: Settings,
    cache: EmbeddingCache,
    descriptions_file: Path | None,
) -> Trial:
    queries, gallery = dataset.build_test_split(number, settings)
    if not (queries and gallery):
        raise ReidError(
            f"{dataset.root}: must have queries and gallery images, got {len(queries)} and "
            f"{len(gallery)}."
        )
    if descriptions_file:
        test_crops = dataset.list_test_crops(number, settings)
        descriptions = _load_descriptions(descriptions_file, dataset.root, test_crops, queries)
        query_embeddings = _embed_text_queries(cache, queries, descriptions)
    else:
        query_embeddings = {queries[0].modality: cache.embed_crops(queries)}
    gallery_embeddings = cache.embed_crops(gallery)
    ignore_mask = dataset.build_ignore_mask(queries, gallery)
    labels = [crop.person for crop in queries], [crop.person for crop in gallery]
    results = {
        query_type: compute_retrieval_metrics(
            embeddings @ gallery_embeddings.T, *labels, ignore_mask, dataset.ranks_identities
        )
        for query_type, embeddings in query_embeddings.items()
    }
    trial = Trial(number, cache.model.name, cache.model.manifest.space, queries, gallery, results)
    if not trial.count_images()["scored"]:
        raise ReidError(
            f"{dataset.root}: no query has a true match from another camera in the gallery."
        )
    return trial


def _load_descriptions(
    file: Path, root: Path, test_crops: Sequence[Crop], queries: Sequence[Crop]
) -> dict[str, list[str]]:
    descriptions = read_descriptions(file, root, test_crops, include_augmented=False)
    if missing := sorted({crop.person for crop in queries} - descriptions.keys()):
        raise ReidError(
            f"`descriptions` must cover every query identity, but {file} lacks {len(missing)}, "
            f"such as {missing[0]!r}. Add them, or pass `text=False`."
        )
    return descriptions


def _embed_text_queries(
    cache: EmbeddingCache, queries: Sequence[Crop], descriptions: Mapping[str, Sequence[str]]
) -> dict[str, np.ndarray]:
    """Embed fused queries and three controls, because the true identity selects the text."""
    people = sorted({crop.person for crop in queries})
    impostors = dict(zip(people, people[1:] + people[:1], strict=True))
    true_texts = [Random(crop.path.name).choice(descriptions[crop.person]) for crop in queries]
    impostor_texts = [
        Random(crop.path.name).choice(descriptions[impostors[crop.person]]) for crop in queries
    ]
    return {
        f"{queries[0].modality}+text": cache.embed_crops(queries, true_texts),
        "no text": cache.embed_crops(queries),
        "text alone": cache.model.embed_query(text=true_texts),
        "another person's text": cache.embed_crops(queries, impostor_texts),
    }
