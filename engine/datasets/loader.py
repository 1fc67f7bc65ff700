"""Batches of crops, cut ahead in other processes where a GPU would wait for them."""

import sys
from collections.abc import Iterator

import numpy as np
import torch
from torch.utils.data import DataLoader, IterableDataset, get_worker_info

from engine.datasets.crops import Batch, CropSampler

MAX_WORKERS = 12


class _Batches(IterableDataset[Batch]):
    def __init__(self, crops: CropSampler, size: int) -> None:
        self.crops, self.size = crops, size

    def __iter__(self) -> Iterator[Batch]:
        if worker := get_worker_info():
            self.crops.rng = np.random.default_rng(worker.seed)
            self.crops.cache_room /= worker.num_workers
        while True:
            yield self.crops.batch(self.size)


def batches(crops: CropSampler, size: int, place: torch.device, processes: int = 1) -> Iterator[Batch]:
    """`processes` share this machine. Workers are forked, as starting them any other way reruns the user's script."""
    can_fork = place.type == "cuda" and sys.platform == "linux"
    workers = min((torch.multiprocessing.cpu_count() - 1) // processes, MAX_WORKERS) if can_fork else 0
    crops.cache_room /= processes
    context = "fork" if workers else None
    loader = DataLoader(
        _Batches(crops, size), None, num_workers=workers, pin_memory=workers > 0, multiprocessing_context=context
    )
    return iter(loader)
