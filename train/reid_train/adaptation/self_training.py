"""Self-training: rounds of clustering and training on the pseudo-labels, within a time budget."""

import logging
from collections.abc import Sequence
from contextlib import suppress
from itertools import count
from math import cos, pi
from pathlib import Path

import torch
from msgspec.structs import replace
from torch import Tensor
from torch.nn.functional import normalize

from reid_sdk.errors import ReidError
from reid_sdk.utils.progress import ProgressCallback, ignore_progress
from reid_train.adaptation.captions import CaptionBank
from reid_train.adaptation.clustering import (
    DBSCAN_MIN_SAMPLES,
    cluster_embeddings,
    compute_group_means,
    remove_group_bias,
)
from reid_train.adaptation.config import AdaptationConfig
from reid_train.adaptation.unlabeled_data import UnlabeledDataset
from reid_train.checkpoint import CHECKPOINT_FILE_NAME, INHERITED_LICENCE, Checkpoint, Header
from reid_train.data.batches import BatchDataset
from reid_train.data.labeled_person import LabeledPerson
from reid_train.data.subjects import IdentityDataset
from reid_train.engine.loop import StepMetrics, run_training_loop
from reid_train.engine.optimizer import ScheduledOptimizer
from reid_train.methods.cluster_contrast import ClusterContrast
from reid_train.networks.network import Network
from reid_train.recipes import Recipe
from reid_train.recipes.schema import LossRecipe, ScheduleRecipe
from reid_train.training import check_output_directory
from reid_train.utils.device import DeviceConfig

log = logging.getLogger(__name__)

MAX_MINUTES = 24 * 60
LEARNING_RATE = 7e-4
LOSS_WEIGHTS = LossRecipe(identity=1, contrastive=0.5, text=0.3, prototype_diversity=0.05)
DEFAULT_CONFIG = AdaptationConfig()


class TimeBudgetExceeded(Exception):
    """Ends the training loop when the time budget is spent."""


class TimeBudget:
    """A step callback that counts steps, reports progress and enforces a duration."""

    def __init__(
        self, seconds: float, config: AdaptationConfig, progress: ProgressCallback
    ) -> None:
        self._seconds, self._clock, self._progress = seconds, config.clock, progress
        self._start_time = self._clock()
        self.step_count = 0

    def __call__(self, metrics: StepMetrics) -> None:
        self.step_count += 1
        self.check_elapsed_fraction()

    def check_elapsed_fraction(self) -> float:
        """Return the fraction of the budget that is spent, or raise `TimeBudgetExceeded`."""
        elapsed_seconds = self._clock() - self._start_time
        self._progress(int(elapsed_seconds), int(self._seconds))
        if elapsed_seconds > self._seconds:
            raise TimeBudgetExceeded
        return elapsed_seconds / self._seconds


def adapt(
    crops: str | Path,
    out: Path,
    model: str | Path = "gsc",
    *,
    minutes: float = 15,
    device: str = "auto",
    cores: int | None = None,
    progress: ProgressCallback = ignore_progress,
    config: AdaptationConfig = DEFAULT_CONFIG,
) -> Path:
    """Fine-tune a model on unlabelled crops.

    Args:
        crops: A directory with a subdirectory for each camera, or a gallery's file or URL.
        out: The output directory.
        model: A shipped model's name, or a directory or file with a checkpoint.
        minutes: The time budget, which includes loading the crops.
        device: "auto", "cpu", "cuda" or "cuda:N".
        cores: CPU cores to use. None uses all.
        progress: Receives the elapsed and the total seconds.
        config: Limits and sizes.

    Returns:
        The path of the new checkpoint in `out`.

    Raises:
        ReidError: There are too few crops or recurring people, `minutes` ends before the first
            training step, or `out` contains a model.
    """
    if not 0 < minutes <= MAX_MINUTES:
        raise ReidError(f"`minutes` must be in (0, {MAX_MINUTES}], got {minutes}.")
    check_output_directory(out)
    budget = TimeBudget(60 * minutes, config, progress)
    device_config, parent = DeviceConfig.from_options(device, cores), Checkpoint.load(model)
    network = parent.build_network()
    data = UnlabeledDataset.load(crops, (network.recipe.width, network.recipe.height), config)
    with suppress(TimeBudgetExceeded):
        _run_rounds(network, parent.header, data, device_config, config, budget)
    if not budget.step_count:
        raise ReidError(
            f"`minutes` must exceed the time to load and cluster {len(data.records):,} crops, got "
            f"{minutes}: no training step ran."
        )

    trained_on = *parent.header.trained_on, f"unlabelled crops from {data.name}"
    header = replace(parent.header, trained_on=trained_on, licence=INHERITED_LICENCE)
    out.mkdir(parents=True, exist_ok=True)
    Checkpoint.from_network(network, header).save(out / CHECKPOINT_FILE_NAME)
    return out / CHECKPOINT_FILE_NAME


def _run_rounds(
    network: Network,
    header: Header,
    data: UnlabeledDataset,
    device_config: DeviceConfig,
    config: AdaptationConfig,
    budget: TimeBudget,
) -> None:
    """Train `network` in place until `budget` raises."""
    device = device_config.device
    device_config.move_to_device(network)
    log.info("Adapting to %s crops, on %s.", f"{len(data.records):,}", device)
    caption_bank = header.language and CaptionBank(
        network, header.language, config.caption_count, device
    )
    embeddings = data.compute_embeddings(network, device)
    initial_embeddings = remove_group_bias(embeddings, data.modalities, data.domains)

    for round_index in count():
        labels = cluster_embeddings(remove_group_bias(embeddings, data.modalities, data.domains))
        is_clustered, cluster_count = labels >= 0, int(labels.max()) + 1
        if cluster_count < config.min_cluster_count:
            raise ReidError(
                f"`crops` must show at least {config.min_cluster_count} people in "
                f"{DBSCAN_MIN_SAMPLES} or more crops each, but clustering found {cluster_count}."
            )
        captions: Sequence[Sequence[str]] = [()] * cluster_count
        if caption_bank:
            centroids = compute_group_means(initial_embeddings[is_clustered], labels[is_clustered])
            captions = caption_bank.select_captions(normalize(centroids))
        dataset = _build_cluster_dataset(data, labels, captions)
        recipe = _build_round_recipe(
            header.recipe, round_index, config.steps_per_round, budget.check_elapsed_fraction()
        )
        method = ClusterContrast(
            network, recipe, dataset, *_compute_proxies(embeddings, labels, data.domains)
        )
        device_config.move_to_device(method)
        batches = BatchDataset(dataset, recipe, header.language)
        optimizer = ScheduledOptimizer(method, batches.step_count)
        run_training_loop(method, batches, optimizer, device_config, [budget])
        embeddings = data.compute_embeddings(network, device)


def _compute_proxies(embeddings: Tensor, labels: Tensor, domains: Tensor) -> tuple[Tensor, Tensor]:
    """Return the centroid and the label of each pair of cluster and domain."""
    is_clustered = labels >= 0
    pairs = torch.stack([labels, domains])[:, is_clustered]
    (proxy_labels, _), proxy_indices = pairs.unique(return_inverse=True, dim=1)
    means = compute_group_means(remove_group_bias(embeddings)[is_clustered], proxy_indices)
    return normalize(means), proxy_labels


def _build_cluster_dataset(
    data: UnlabeledDataset, labels: Tensor, captions: Sequence[Sequence[str]]
) -> IdentityDataset:
    people = [
        LabeledPerson(
            [data.records[row] for row in torch.where(labels == label)[0]],
            descriptions,
            simulates_sketches=True,
        )
        for label, descriptions in enumerate(captions)
    ]
    return IdentityDataset(
        people.__getitem__,
        training_count=len(people),
        validation_indices=range(0),
        described_count=sum(map(bool, captions)),
        epoch_size=len(labels),
        name=data.name,
        fingerprint="",
    )


def _build_round_recipe(
    original: Recipe, round_index: int, step_count: int, elapsed_fraction: float
) -> Recipe:
    """The learning rate is constant within a round, and decays as a cosine of elapsed time."""
    schedule = ScheduleRecipe(
        optimizer="adamw",
        length=step_count,
        unit="steps",
        learning_rate=LEARNING_RATE * (1 + cos(pi * elapsed_fraction)) / 2,
        pretrained_rate=original.schedule.pretrained_rate,
        weight_decay=original.schedule.weight_decay,
        warm_up=0.1,
        drops=(1,),
        reports=1,
    )
    return replace(original, seed=round_index, losses=LOSS_WEIGHTS, schedule=schedule)
