"""A network run by torch, on any of its devices."""

import torch
from torch import Tensor

from engine.models.file import Model
from engine.networks.encoders.base import Encoder
from engine.networks.layers import ConvNorm
from engine.networks.output import Output
from engine.runtimes.device import Device, is_finite
from engine.runtimes.runtime import not_finite


class TorchRuntime:
    def __init__(self, model: Model, device: Device) -> None:
        """Takes the network over, and changes it."""
        self.card, self.device, self.place = model.card, device, device.place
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
        batch = pixels.to(self.place).to(torch.float32, copy=True).sub_(self._mean).div_(self._std)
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

    def logits(self, pixels: Tensor, *, borders: bool = False) -> Tensor:
        output = self.output(pixels)
        return torch.cat([output.logits, output.borders[-1]], 1).float() if borders else output.logits.float()

    def __str__(self) -> str:
        return str(self.device)
