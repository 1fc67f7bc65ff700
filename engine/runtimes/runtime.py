"""What inference may ask of whatever runs a network."""

from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from engine.errors import DeviceError
from engine.models.card import ModelCard


class Runtime(Protocol):
    card: ModelCard
    on_cpu: bool
    alignment: int
    """An input that is moved by a multiple of this many pixels gives the same logits, moved."""

    def logits(self, pixels: NDArray[np.uint8], *, borders: bool = False, threads: int = 1) -> NDArray[np.float32]:
        """From uint8 [batch, bands, height, width] to float32 [batch, channels, height / 2, width / 2].

        The sides are multiples of 32. With `borders`, the last channel is the road borders'. On a CPU it uses
        `threads` cores, and may be called from several threads. They are finite, or else it raises `not_finite`.
        """
        ...

    def rest(self) -> None:
        """Give back the memory that it keeps between tiles."""
        ...

    def __str__(self) -> str:
        """The device and the precision, for a log."""
        ...


def not_finite(runtime: Runtime) -> DeviceError:
    return DeviceError(
        f"On {runtime}, the model gave values that are not numbers, so no map was made. "
        "Choose the device cpu or, if that fails too, another model."
    )
