"""Step callbacks for validation, TensorBoard logging and resumable checkpoints."""

from math import ceil
from pathlib import Path
from time import monotonic

import torch
from msgspec.structs import replace
from torch.utils.tensorboard import SummaryWriter

from reid_train.checkpoint import OPTIMIZER_PREFIX, Checkpoint, Header
from reid_train.data.batches import BatchDataset
from reid_train.engine.loop import StepMetrics
from reid_train.engine.optimizer import ScheduledOptimizer
from reid_train.engine.validation import build_validation_batches, compute_validation_scores
from reid_train.methods.base import Method
from reid_train.networks.network import Network

SAVE_INTERVAL_SECONDS = 60
LOG_INTERVAL_STEPS = 9  # odd, so that both steps of an alternating method are logged


class ValidationCallback:
    """Fills `StepMetrics.validation`, `schedule.reports` times. It must precede its readers."""

    def __init__(self, network: Network, batches: BatchDataset, device: torch.device) -> None:
        self._network, self._device = network, device
        self._batches = build_validation_batches(batches)
        self._interval_steps = ceil(batches.step_count / batches.recipe.schedule.reports)

    def __call__(self, metrics: StepMetrics) -> None:
        if metrics.step % self._interval_steps == 0 or metrics.step == metrics.step_count:
            scores = compute_validation_scores(self._network, self._batches, self._device)
            metrics.validation.update(scores)


class TensorBoardLogger:
    """Writes losses, the learning rate and validation scores, replacing any after `start_step`."""

    def __init__(self, directory: Path, start_step: int) -> None:
        self._writer = SummaryWriter(str(directory), purge_step=start_step + 1, flush_secs=10)

    def __call__(self, metrics: StepMetrics) -> None:
        if not (metrics.validation or metrics.step % LOG_INTERVAL_STEPS == 0):
            return
        self._writer.add_scalar("learning rate", metrics.learning_rate, metrics.step)
        for name, value in metrics.losses.items():
            self._writer.add_scalar(f"loss/{name}", value.item(), metrics.step)
        for query_type, score in metrics.validation.items():
            self._writer.add_scalar(f"validation mAP/{query_type}", score, metrics.step)
        if metrics.validation:
            self._writer.flush()

    def close(self) -> None:
        """Flush and close the event file."""
        self._writer.close()


class CheckpointSaver:
    """Saves the state that resumes a run, after each validation and `SAVE_INTERVAL_SECONDS`."""

    def __init__(
        self, path: Path, header: Header, method: Method, optimizer: ScheduledOptimizer
    ) -> None:
        self._path, self._header, self._method, self._optimizer = path, header, method, optimizer
        self._last_save_time = monotonic()

    def __call__(self, metrics: StepMetrics) -> None:
        if metrics.validation or monotonic() - self._last_save_time > SAVE_INTERVAL_SECONDS:
            tensors = self._method.state_dict() | {
                OPTIMIZER_PREFIX + name: value
                for name, value in self._optimizer.state_dict().items()
            }
            Checkpoint(replace(self._header, step=metrics.step), tensors).save(self._path)
            self._last_save_time = monotonic()
