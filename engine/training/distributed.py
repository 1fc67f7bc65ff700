"""Distributed training: the processes of a run under torchrun. A run on its own is a group of one."""

import os
from datetime import timedelta

import torch
from torch import distributed, nn

from engine.runtimes.device import Device


class ProcessGroup:
    def __init__(self, device: str) -> None:
        self.size, self.rank = int(os.environ.get("WORLD_SIZE", 1)), int(os.environ.get("RANK", 0))
        if self.size > 1 and device in ("auto", "cuda") and torch.cuda.is_available():
            device = f"cuda:{os.environ['LOCAL_RANK']}"
            torch.cuda.set_device(device)
        self.device = Device(device)
        if self.size > 1:
            # The others wait while rank 0 scores all of val.
            distributed.init_process_group(
                "nccl" if self.device.place.type == "cuda" else "gloo", timeout=timedelta(hours=2)
            )

    @property
    def is_main(self) -> bool:
        """Only rank 0 scores, reports and writes."""
        return self.rank == 0

    def wrap(self, network: nn.Module) -> nn.Module:
        # A setting may leave a view's or the bottleneck's parameters unused.
        return nn.parallel.DistributedDataParallel(network, find_unused_parameters=True) if self.size > 1 else network

    def broadcast(self, value: float) -> float:
        """Rank 0's value. Clocks differ, and all must take the same number of steps."""
        if self.size == 1:
            return value
        shared = torch.tensor(value, dtype=torch.float64, device=self.device.place)
        distributed.broadcast(shared, 0)
        return shared.item()

    def close(self) -> None:
        if self.size > 1:
            distributed.destroy_process_group()
