"""What a forward pass returns."""

from dataclasses import dataclass, field

from torch import Tensor


@dataclass
class Output:
    logits: Tensor
    """[batch, classes, height / 2, width / 2]. HNS-GNN has one channel: road against the rest."""
    borders: list[Tensor] = field(default_factory=list)
    """HNS-GNN's border logits, coarsest first. The last is on the grid of `logits`."""
    features: list[Tensor] = field(default_factory=list)
    """The decoder's stages at strides 4, 8 and 16, and then any that the encoder has from a frozen model."""
    penalties: dict[str, Tensor] = field(default_factory=dict)
    """GIB-RSS's `aib`, `xib` and `masks` terms, summed over its blocks. Only in training."""
