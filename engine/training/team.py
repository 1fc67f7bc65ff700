"""The processes of a run under torchrun. A run on its own is a team of one."""

import os
from datetime import timedelta

import torch
from torch import distributed, nn

from engine.inference.device import Device


class Team:
    def __init__(self, device: str) -> None:
        self.size, self.rank = int(os.environ.get("WORLD_SIZE", 1)), int(os.environ.get("RANK", 0))
        if self.size > 1 and device in ("auto", "cuda") and torch.cuda.is_available():
            device = f"cuda:{os.environ['LOCAL_RANK']}"
            torch.cuda.set_device(device)
        self.device = Device(device)
        if self.size > 1:
            # The others wait while the leader scores all of val.
            distributed.init_process_group(
                "nccl" if self.device.place.type == "cuda" else "gloo", timeout=timedelta(hours=2)
            )

    @property
    def leads(self) -> bool:
        """Only the leader scores, reports and writes."""
        return self.rank == 0

    def share(self, network: nn.Module) -> nn.Module:
        # A setting may leave a view's or the bottleneck's parameters unused.
        return nn.parallel.DistributedDataParallel(network, find_unused_parameters=True) if self.size > 1 else network

    def agree(self, value: float) -> float:
        """The leader's value. Clocks differ, and all must take the same number of steps."""
        if self.size == 1:
            return value
        shared = torch.tensor(value, dtype=torch.float64, device=self.device.place)
        distributed.broadcast(shared, 0)
        return shared.item()

    def part(self) -> None:
        if self.size > 1:
            distributed.destroy_process_group()
