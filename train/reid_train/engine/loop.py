"""The training loop of every method, and of adaptation."""

import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import torch
from torch.utils.data import DataLoader

from reid_sdk.errors import ReidError
from reid_train.data.batches import BatchDataset
from reid_train.engine.optimizer import ScheduledOptimizer
from reid_train.methods.base import Losses, Method
from reid_train.utils.device import DeviceConfig


@dataclass(frozen=True)
class StepMetrics:
    """The result of one optimization step."""

    step: int  # from 1
    step_count: int
    loss: float  # the weighted sum of `losses`
    losses: Losses
    learning_rate: float
    validation: dict[str, float] = field(default_factory=dict)  # mAP in percent, by query type


type StepCallback = Callable[[StepMetrics], object]


def run_training_loop(
    method: Method,
    batches: BatchDataset,
    optimizer: ScheduledOptimizer,
    device_config: DeviceConfig,
    callbacks: Sequence[StepCallback] = (),
    start_step: int = 0,
) -> None:
    """Train `method` in place until `batches.step_count`.

    Args:
        method: The network and its losses, already on the device.
        batches: The batch of each step.
        optimizer: The optimizer of `method`.
        device_config: The device and the number of data loader processes.
        callbacks: Called in order after each step. An exception stops the loop.
        start_step: The number of steps already completed.

    Raises:
        ReidError: The loss is not finite.
    """
    recipe, distributed, device = method.recipe, batches.distributed, device_config.device
    # Workers from Python's fork server would each import torch again, in every adaptation round.
    should_fork = device_config.worker_count and sys.platform == "linux"
    loader = DataLoader(
        batches,
        batch_size=None,
        sampler=range(start_step, batches.step_count),
        num_workers=device_config.worker_count,
        multiprocessing_context="fork" if should_fork else None,
        pin_memory=device.type == "cuda",
    )
    with distributed.wrap_ddp(method.train(), device) as module:
        for step, batch in enumerate(loader, start_step + 1):
            torch.manual_seed(hash((recipe.seed, step)) ^ distributed.rank)
            losses = module(batch.to(device), step)
            terms = [getattr(recipe.losses, name) * value for name, value in losses.items()]
            loss = torch.stack(terms).sum()
            if not loss.isfinite():
                raise ReidError(
                    f"Training diverged at step {step}: the loss is {loss.item()}. "
                    f"Lower schedule.learning_rate from {recipe.schedule.learning_rate}."
                )
            optimizer.apply_gradients(loss, step - 1)
            learning_rate = optimizer.compute_learning_rate(step - 1)
            metrics = StepMetrics(step, batches.step_count, loss.item(), losses, learning_rate)
            for callback in callbacks:
                callback(metrics)
