"""A network run by torch, on any of its devices."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from engine.models.file import Model
from engine.networks.encoders.base import Encoder
from engine.networks.layers import ConvNorm
from engine.networks.output import Output
from engine.parallel import cores
from engine.runtimes.device import Device, is_finite
from engine.runtimes.runtime import not_finite


class TorchRuntime:
    def __init__(self, model: Model, device: Device, through: str = "") -> None:
        """Takes the network over, and changes it."""
        self.card, self.device, self.place, self.on_cpu = model.card, device, device.place, device.is_cpu
        self._through = through
        network = model.network.eval().requires_grad_(False)
        self.alignment = next(
            (each.alignment for each in network.modules() if isinstance(each, Encoder)), Encoder.alignment
        )
        for module in list(network.modules()):
            if isinstance(module, ConvNorm):
                module.fold()
        self.network = network.to(self.place, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self._mean, self._std = (
            torch.tensor(each, device=self.place)[:, None, None] for each in (self.card.mean, self.card.std)
        )

    def unchecked(self, pixels: Tensor) -> Output:
        """The pass alone, with no branch on its values, so that it can be traced."""
        batch = (pixels.to(self.place).float() - self._mean).div_(self._std)
        with self.device.autocast():
            return self.network(batch.contiguous(memory_format=torch.channels_last))

    def output(self, pixels: Tensor) -> Output:
        """All that the network gives, for values from 0 to 255."""
        precision = self.device.precision
        output = self.unchecked(pixels)
        if all(map(is_finite, (output.logits, *output.borders))):
            return output
        if precision == torch.float32:
            raise not_finite(self)
        self.device.precision = torch.float32  # from now on: the card's lower precision is faulty, or overflows
        return self.output(pixels)

    @torch.inference_mode()
    def logits(self, pixels: NDArray[np.uint8], *, borders: bool = False, threads: int = 0) -> NDArray[np.float32]:
        with _on_threads(threads):
            output = self.output(torch.from_numpy(pixels))
            logits = torch.cat([output.logits, output.borders[-1]], 1) if borders else output.logits
            return logits.contiguous().cpu().float().numpy()

    def rest(self) -> None:
        """It keeps nothing."""

    def __str__(self) -> str:
        return f"the CPU, through {self._through}" if self._through else str(self.device)


@contextmanager
def _on_threads(count: int) -> Iterator[None]:
    """For this thread alone. The last count that any thread set is also the one that new threads start with."""
    torch.get_num_threads()  # torch sets a thread up on first use, and would undo the next line then
    torch.set_num_threads(count or cores())
    try:
        yield
    finally:
        torch.set_num_threads(cores())
