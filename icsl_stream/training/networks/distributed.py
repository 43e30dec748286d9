"""Data-parallel training, in one process or in those that torchrun has started."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import torch
from torch import Tensor, distributed, nn

from icsl_stream.models.networks.loading import choose_device


@dataclass(frozen=True)
class ProcessGroup:
    """The processes that train together, as one of them sees it."""

    device: torch.device
    rank: int = 0
    size: int = 1

    @property
    def is_main(self) -> bool:
        return self.rank == 0

    def data_parallel(self, module: nn.Module) -> nn.Module:
        """Wraps the module so that its gradients are averaged over the processes."""
        return nn.parallel.DistributedDataParallel(module) if self.size > 1 else module

    def mean(self, value: Tensor) -> Tensor:
        if self.size > 1:
            distributed.all_reduce(value)
        return value / self.size


@contextmanager
def joined_process_group(device_name: str) -> Iterator[ProcessGroup]:
    """Joins torchrun's process group, or makes a group of this process alone."""
    device = torch.device(choose_device(device_name))
    if not distributed.is_torchelastic_launched():
        yield ProcessGroup(device)
        return
    if device.type == "cuda":
        device = torch.device(choose_device(f"cuda:{os.environ['LOCAL_RANK']}"))
        torch.cuda.set_device(device)
    distributed.init_process_group("nccl" if device.type == "cuda" else "gloo")
    try:
        yield ProcessGroup(device, distributed.get_rank(), distributed.get_world_size())
    finally:
        distributed.destroy_process_group()
