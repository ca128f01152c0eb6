"""The training device, and the division of CPU cores between torch and data loading."""

from dataclasses import dataclass

import torch
from torch import nn

from reid_sdk.errors import ReidError
from reid_sdk.utils.thread_pool import get_cpu_count
from reid_train.networks.precision import keep_slow_convolutions_in_float32
from reid_train.utils.distributed import SINGLE_PROCESS, DistributedContext

MAX_WORKER_COUNT = 16


@dataclass(frozen=True)
class DeviceConfig:
    """A device, torch's thread count, and the number of data loader processes."""

    device: torch.device
    thread_count: int
    worker_count: int

    @classmethod
    def from_options(
        cls,
        device: str,
        cores: int | None,
        renders_images: bool = False,
        distributed: DistributedContext = SINGLE_PROCESS,
    ) -> DeviceConfig:
        """Resolve the options of a run.

        Args:
            device: "auto", "cpu", "cuda" or "cuda:N".
            cores: CPU cores for this process. None divides all cores among the local processes.
            renders_images: Whether batches are rendered, which needs more workers than decoding.
            distributed: This process's rank, which selects its GPU.

        Raises:
            ReidError: torch cannot use `device`, or `cores` is less than 1.
        """
        if cores is not None and cores < 1:
            raise ReidError(f"`cores` must be at least 1, got {cores}.")
        if device == "auto":
            device = "cuda" if torch.cuda.is_available() else "cpu"
        if device == "cuda" and distributed.world_size > 1:
            device = f"cuda:{distributed.local_rank}"
        gpus = [f"cuda:{index}" for index in range(torch.cuda.device_count())]
        available = ["cpu", *(["cuda", *gpus] if gpus else [])]
        if device not in available:
            raise ReidError(
                f"`device` must be one that torch can use ({', '.join(available)}), got {device!r}."
            )
        cores = cores or max(get_cpu_count() // distributed.local_world_size, 1)
        if device == "cpu":
            worker_count = cores // (2 if renders_images else 4)
        else:
            worker_count = min(cores - 1, MAX_WORKER_COUNT)
        return cls(torch.device(device), cores - worker_count, worker_count)

    def move_to_device(self, module: nn.Module) -> None:
        """Move `module` in place, in channels-last layout, and set torch's thread count."""
        torch.set_num_threads(self.thread_count)
        if self.device.type == "cpu":
            keep_slow_convolutions_in_float32(module)
        module.to(self.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
