"""What a head is fitted to: the features at some points of each label, and of the ground around."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import Self

import torch
from torch import Tensor


@dataclass(frozen=True)
class Cells:
    """Each field has a row for each point."""

    features: Tensor
    """Every map of the evidence, side by side."""
    probability: Tensor
    points: Tensor
    """Column and row."""
    scenes: Tensor
    values: Tensor
    """The class value that is drawn there, or NODATA."""
    polygons: Tensor
    """A checksum of the polygon that is drawn there."""
    weights: Tensor
    """A small polygon's add up to 1."""
    pixels: Tensor
    """How many of the raster's each stands for."""

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, rows: Tensor | slice) -> Self:
        return replace(self, **{each.name: getattr(self, each.name)[rows] for each in fields(self)})

    @staticmethod
    def joined(parts: Sequence["Cells"]) -> "Cells":
        return Cells(*(torch.cat([getattr(part, each.name) for part in parts]) for each in fields(Cells)))


@dataclass(frozen=True)
class Examples:
    drawn: Cells
    ground: Cells
    """A random sample of the imagery around the labels. Some of it may be drawn on too."""
    channels: list[int]
    """Of each map in the features."""
