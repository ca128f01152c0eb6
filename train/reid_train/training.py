"""The entry point of a training run."""

import logging
from contextlib import ExitStack, closing
from pathlib import Path

import torch
from msgspec.structs import asdict, replace

from reid_sdk.errors import ReidError
from reid_sdk.inference.manifest import MANIFEST_FILE
from reid_train.checkpoint import (
    CHECKPOINT_FILE_NAME,
    OPTIMIZER_PREFIX,
    RESUME_FILE_NAME,
    Checkpoint,
)
from reid_train.data.batches import BatchDataset
from reid_train.data.subjects import (
    Data,
    IdentityDataset,
    create_generated_dataset,
    load_labeled_dataset,
)
from reid_train.engine.callbacks import CheckpointSaver, TensorBoardLogger, ValidationCallback
from reid_train.engine.initialization import create_initial_checkpoint
from reid_train.engine.loop import StepCallback, run_training_loop
from reid_train.engine.optimizer import ScheduledOptimizer
from reid_train.methods.registry import METHODS
from reid_train.recipes import Recipe
from reid_train.utils.device import DeviceConfig
from reid_train.utils.distributed import DistributedContext

log = logging.getLogger(__name__)

CURVES_DIRECTORY_NAME = "curves"


def train(
    recipe: Recipe,
    out: Path,
    *,
    data: Data | None = None,
    init: str | Path | None = None,
    device: str = "auto",
    cores: int | None = None,
    report: StepCallback = lambda _: None,
) -> Path:
    """Train a network, or resume the unfinished run in `out`.

    Under torchrun, every process calls this function, and only the primary one writes files.

    Args:
        recipe: The network, losses, batches and schedule.
        out: The output directory.
        data: Labelled crops. None trains on generated people.
        init: A shipped model's name or a checkpoint to fine-tune.
        device: "auto", "cpu", "cuda" or "cuda:N".
        cores: CPU cores to use. None uses all.
        report: Receives the `StepMetrics` of each step.

    Returns:
        The path of the final checkpoint in `out`.

    Raises:
        ReidError: The data or `init` is incompatible with the recipe, `out` contains another
            run, or the loss is not finite.
    """
    distributed = DistributedContext.from_environment()
    device_config = DeviceConfig.from_options(device, cores, not data, distributed)
    dataset = load_labeled_dataset(data, recipe) if data else create_generated_dataset(recipe)
    _check_descriptions(recipe, dataset)
    METHODS[recipe.method].check_dataset(dataset)
    start = _load_or_create_checkpoint(recipe, out, dataset, init, distributed.world_size)
    header = start.header
    log.info(
        "Training on %s, on %s, from step %d.", dataset.name, device_config.device, header.step
    )
    if dataset.validation_indices.start < dataset.training_count:
        log.info("batches.held_out is 0, so validation uses training identities.")

    method = METHODS[recipe.method](start.build_network(), recipe, dataset)
    batches = BatchDataset(dataset, recipe, header.language, distributed)
    device_config.move_to_device(method)
    optimizer = ScheduledOptimizer(method, batches.step_count)
    if header.step:
        method.load_state_dict({name: start.tensors[name] for name in method.state_dict()})
        optimizer.load_state_dict(start.select_tensors(OPTIMIZER_PREFIX))

    out.mkdir(parents=True, exist_ok=True)
    with ExitStack() as stack:
        callbacks: list[StepCallback] = []
        if distributed.is_primary:
            callbacks = [
                ValidationCallback(method.network, batches, device_config.device),
                stack.enter_context(
                    closing(TensorBoardLogger(out / CURVES_DIRECTORY_NAME, header.step))
                ),
                CheckpointSaver(out / RESUME_FILE_NAME, header, method, optimizer),
                report,
            ]
        run_training_loop(method, batches, optimizer, device_config, callbacks, header.step)
    if distributed.is_primary:
        final_header = replace(header, step=batches.step_count)
        Checkpoint.from_network(method.network, final_header).save(out / CHECKPOINT_FILE_NAME)
    return out / CHECKPOINT_FILE_NAME


def check_output_directory(out: Path) -> None:
    """Raise `ReidError` if `out` is a file, or contains a checkpoint or a model."""
    names = CHECKPOINT_FILE_NAME, MANIFEST_FILE, RESUME_FILE_NAME
    if existing := [path for path in (out, *(out / name for name in names)) if path.is_file()]:
        raise ReidError(
            f"`out` must be a directory with no checkpoint or model, got {out}: "
            f"this would overwrite {existing[0]}."
        )


def _load_or_create_checkpoint(
    recipe: Recipe, out: Path, dataset: IdentityDataset, init: str | Path | None, world_size: int
) -> Checkpoint:
    parent = Checkpoint.load(init) if init else None
    fingerprint = f"{dataset.fingerprint} {parent.compute_space() if parent else ''}".strip()
    if world_size > 1:
        fingerprint += f" in {world_size} processes"
    torch.manual_seed(recipe.seed)
    if not (out / RESUME_FILE_NAME).exists():
        check_output_directory(out)
        _check_losses(recipe)
        return create_initial_checkpoint(recipe, dataset, parent, fingerprint)
    saved = Checkpoint.load(out / RESUME_FILE_NAME)
    if (saved.header.recipe, saved.header.data) != (recipe, fingerprint):
        raise ReidError(
            f"`out` {out} contains a run with another `recipe`, `data`, `init` or process "
            "count. Repeat its arguments to resume it, or choose another directory."
        )
    return saved


def _check_losses(recipe: Recipe) -> None:
    loss_names = METHODS[recipe.method].loss_names
    for name, weight in asdict(recipe.losses).items():
        if weight and name not in loss_names:
            raise ReidError(
                f"losses.{name} must be 0 for method {recipe.method!r}, which does not compute "
                f"it, got {weight}."
            )


def _check_descriptions(recipe: Recipe, dataset: IdentityDataset) -> None:
    missing_count = dataset.training_count - dataset.described_count
    if not (recipe.network.sam.enabled and missing_count):
        return
    summary = (
        f"{dataset.name}: {missing_count:,} of {dataset.training_count:,} people "
        "have no description"
    )
    if recipe.network.sam.needs_descriptions:
        raise ReidError(
            f"{summary}, but the recipe sets network.sam.needs_descriptions. "
            "Pass `descriptions`, or set network.sam.enabled = false to train on images only."
        )
    consequence = (
        "they train on images only" if dataset.described_count else "the model takes no text"
    )
    log.warning("%s, so %s.", summary, consequence)
