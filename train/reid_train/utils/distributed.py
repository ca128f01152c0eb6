"""Distributed data-parallel training under torchrun."""

import os
from collections.abc import Generator
from contextlib import contextmanager
from dataclasses import dataclass

import torch
from torch import distributed, nn
from torch.nn.parallel import DistributedDataParallel


@dataclass(frozen=True)
class DistributedContext:
    """This process's rank among all processes of a run, and among those on its machine."""

    rank: int = 0
    world_size: int = 1
    local_rank: int = 0
    local_world_size: int = 1

    @classmethod
    def from_environment(cls) -> DistributedContext:
        """Read torchrun's environment variables. Without them, there is a single process."""
        names = "RANK", "WORLD_SIZE", "LOCAL_RANK", "LOCAL_WORLD_SIZE"
        is_distributed = all(name in os.environ for name in names)
        return cls(*(int(os.environ[name]) for name in names)) if is_distributed else cls()

    @property
    def is_primary(self) -> bool:
        """Whether this is the one process that reports progress and writes files."""
        return self.rank == 0

    @contextmanager
    def wrap_ddp(self, module: nn.Module, device: torch.device) -> Generator[nn.Module]:
        """Join the process group, and yield `module` with gradients averaged over all processes."""
        if self.world_size == 1:
            yield module
            return
        if device.type == "cuda":
            torch.cuda.set_device(device)
        distributed.init_process_group("nccl" if device.type == "cuda" else "gloo")
        try:
            # A step may not use the text encoder, a stem or a classifier.
            yield DistributedDataParallel(module, find_unused_parameters=True)
            distributed.barrier()
        finally:
            distributed.destroy_process_group()


SINGLE_PROCESS = DistributedContext()
