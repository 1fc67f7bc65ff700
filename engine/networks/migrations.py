"""Weights that earlier releases stored, as today's networks take them."""

from typing import Any

import torch
from torch import Tensor

_BRANCH_ENDS = {".project_out.bn.weight": ".branch.gain", ".gnn.out.bn.weight": ".gnn.branch.gain"}


def from_format_1(
    architecture: str, settings: dict[str, Any], tensors: dict[str, Tensor]
) -> tuple[dict[str, Any], dict[str, Tensor]]:
    """Format 1 added each graph branch to its trunk as it was, which is a gain of 1."""
    gains = {
        name.removesuffix(end) + gain: torch.ones(())
        for name in tensors
        for end, gain in _BRANCH_ENDS.items()
        if name.endswith(end)
    }
    return settings | {"encoder": "mobilenet"}, tensors | gains
