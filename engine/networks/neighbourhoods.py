"""Which keys each node may reach.

A graph over a whole tile costs the square of its area, and changes with whatever else is in the tile.
Instead, nodes are grouped in cells, and a cell reaches the pooled keys in a square around it. The square
is the size of a training crop and slides inward at the edges, so a node has as many candidates in a large
tile as it had in training.
"""

from dataclasses import dataclass
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from engine.networks.layers import pool

KEY_STRIDE = 32
"""Image pixels along one side of a pooled key."""


def at_most(length: Any, limit: int) -> int:
    """`min`, also of a traced length, which is a tensor."""
    return length.clamp(max=limit) if isinstance(length, Tensor) else min(length, limit)  # type: ignore[return-value]


@dataclass(frozen=True)
class _Axis:
    length: int  # in nodes
    cell: int  # in nodes
    keys: Tensor  # [cells, keys of each cell]

    @staticmethod
    def of(length: int, nodes_per_key: int, reach: int, device: torch.device) -> "_Axis":
        total = length // nodes_per_key
        if total <= reach:  # one cell gives what several would, sooner
            return _Axis(length, length, torch.arange(total, device=device)[None])
        step, width = reach // 2, at_most(total, reach)
        starts = (torch.arange(0, total, step, device=device) - step // 2).clamp(0, total - width)
        return _Axis(length, step * nodes_per_key, starts[:, None] + torch.arange(width, device=device))

    @property
    def cells(self) -> int:
        return self.keys.shape[0]

    @property
    def padding(self) -> int:
        return self.cells * self.cell - self.length


class Neighbourhoods:
    """Turns [batch, channels, height, width] maps of one stride into one graph for each cell, and back."""

    def __init__(self, like: Tensor, stride: int, reach: int) -> None:
        self.nodes_per_key = KEY_STRIDE // stride
        self.rows, self.columns = (
            _Axis.of(length, self.nodes_per_key, reach // KEY_STRIDE, like.device) for length in like.shape[2:]
        )

    def nodes(self, x: Tensor) -> Tensor:
        """[graphs, nodes, channels]"""
        rows, columns = self.rows, self.columns
        x = x.permute(0, 2, 3, 1)
        if rows.padding or columns.padding:
            x = F.pad(x, (0, 0, 0, columns.padding, 0, rows.padding))
        x = x.reshape(-1, rows.cells, rows.cell, columns.cells, columns.cell, x.shape[-1])
        return x.transpose(2, 3).reshape(-1, rows.cell * columns.cell, x.shape[-1])

    def real(self, x: Tensor) -> Tensor:
        """[graphs, nodes]: false for the padding that fills the last cells."""
        return self.nodes(torch.ones_like(x[:, :1]))[..., 0] > 0

    def pooled(self, x: Tensor) -> Tensor:
        """[batch, height, width, channels] at the keys' stride. Project these before they are shared out."""
        return pool(x, self.nodes_per_key).permute(0, 2, 3, 1)

    def keys(self, pooled: Tensor) -> Tensor:
        """[graphs, keys, channels]"""
        index = self.rows.keys[:, None, :, None] * pooled.shape[2] + self.columns.keys[None, :, None, :]
        keys = pooled.flatten(1, 2).index_select(1, index.flatten())
        return keys.reshape(-1, index.shape[2] * index.shape[3], pooled.shape[-1])

    def to_map(self, nodes: Tensor) -> Tensor:
        """The inverse of `nodes`."""
        rows, columns, channels = self.rows, self.columns, nodes.shape[-1]
        x = nodes.reshape(-1, rows.cells, columns.cells, rows.cell, columns.cell, channels).transpose(2, 3)
        x = x.reshape(-1, rows.cells * rows.cell, columns.cells * columns.cell, channels)
        return x[:, : rows.length, : columns.length].contiguous().permute(0, 3, 1, 2)
