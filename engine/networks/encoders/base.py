"""What a network may ask of its encoder."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from torch import Tensor, nn

STRIDES = (4, 8, 16, 32)

AfterStage = Callable[[int, Tensor], Tensor]
"""Takes a stage's stride and its features, and gives what the next stage sees."""


def unchanged(_stride: int, features: Tensor) -> Tensor:
    return features


@dataclass
class Encoded:
    stages: list[Tensor]
    """At `STRIDES`."""
    pretrained: list[Tensor] = field(default_factory=list)
    """A frozen model's own features."""


class Encoder(nn.Module):
    widths: tuple[int, ...]
    """Channels at each of `STRIDES`."""
    alignment = 128
    """An input that is moved by a multiple of this many pixels gives the same features, moved."""
    frozen: str | None = None
    """The pretrained model that `load_frozen` needs. Its weights are never part of the state dict."""

    def load_frozen(self, path: Path) -> None:
        raise NotImplementedError

    def frozen_weights(self) -> dict[str, Tensor]:
        """Those that it uses on a CPU in float32, by name."""
        return {}

    def forward(self, image: Tensor, after_stage: AfterStage = unchanged) -> Encoded:
        raise NotImplementedError
