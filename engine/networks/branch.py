"""Residual branches that keep up with their trunk, and a record of what each does in training."""

import torch
from torch import Tensor, nn

FIRST_SHARE = 0.2
"""A graph branch's size at the start, as a share of its trunk's."""


class Measured(nn.Module):
    """A module that keeps figures from its last training pass."""

    def __init__(self) -> None:
        super().__init__()
        self.measures: dict[str, Tensor] = {}


def measures(network: nn.Module) -> dict[str, float]:
    """Such as `graphs.down16.branch.effect`."""
    return {
        f"{path}.{name}": value.item()
        for path, module in network.named_modules()
        if isinstance(module, Measured)
        for name, value in module.measures.items()
    }


class Branch(Measured):
    """Adds changes of about unit size to a trunk, in units of the trunk's size.

    Pretrained features may be ten times that size. Adam moves a batch norm's weight by a thousandth a step,
    so a branch that was added as it is would never catch up. `gain` is set by the first training batch.
    """

    gain: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("gain", torch.zeros(()))

    def forward(self, trunk: Tensor, change: Tensor, name: str = "effect") -> Tensor:
        if self.training:
            size = _size(trunk)
            self.gain = torch.where(self.gain > 0, self.gain, size)
            self.measures[name] = self.gain * _size(change) / size
        return torch.addcmul(trunk, change, self.gain.to(change.dtype))


def _size(x: Tensor) -> Tensor:
    return torch.linalg.vector_norm(x.detach(), dtype=torch.float32).clamp_min(1e-6) / x.numel() ** 0.5
