"""Eight-bit arithmetic for any network's convolutions and linear layers, from the ranges of their inputs.

The ranges are measured once, on training crops, and are stored in the model. So they never depend on the raster.
"""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from engine.models.file import Ranges
from engine.networks.taught import untaught

MIN_OUTPUTS = 4
"""A layer with fewer costs nothing in floating point."""
RARE = 2e-5
"""The share of a channel's values that may be clipped, at each end."""
HEADROOM = 1.15
MAX_MOVED = 0.025
"""The share of the probability that rounding may move between classes. The shipped models move about half of that."""
SMOOTHING = 0.75
"""How far channels are brought to one range. The weights take up the difference, and are rounded too."""


class _Layers(TorchFunctionMode):
    """Hands each of a network's layers to `run`, with the name of its weights."""

    def __init__(self, network: nn.Module, run: Callable[..., Tensor]) -> None:
        super().__init__()
        self.weights, self.run = weights_of(network), run
        self.rearranged: Tensor | None = None
        self.names = {id(weight): name for name, weight in self.weights.items()}

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        # OpenVINO gets the scales wrong for a layer straight after these, so that stays in floating point.
        if func in (torch.cat, Tensor.permute):
            self.rearranged = func(*args, **(kwargs or {}))
            return self.rearranged
        if func in (F.conv2d, F.linear) and id(args[1]) in self.names and args[0] is not self.rearranged:
            return self.run(self.names[id(args[1])], func, *args, **(kwargs or {}))
        return func(*args, **(kwargs or {}))


def weights_of(network: Any) -> dict[str, Tensor]:
    found = dict(network.named_parameters()) | network.encoder.frozen_weights()
    return {name: each for name, each in found.items() if each.ndim > 1 and len(each) >= MIN_OUTPUTS}


@torch.no_grad()
def measure_ranges(network: nn.Module, images: Iterable[Tensor]) -> Ranges:
    """Of a network on the CPU, from batches as it takes them."""
    network, ranges = untaught(network).eval(), Ranges()

    def measure(name: str, layer: Any, x: Tensor, *others: Any, **named: Any) -> Tensor:
        values = x.movedim(1 if layer is F.conv2d else -1, 0).flatten(1)
        rank = 1 + int(RARE * values.shape[1])
        low, high = (values.topk(rank, largest=largest).values[:, -1] for largest in (False, True))
        before = ranges.get(name, torch.zeros(2, 1))
        ranges[name] = torch.stack([low.minimum(before[0]), high.maximum(before[1])])
        return layer(x, *others, **named)

    with _Layers(network, measure):
        for batch in images:
            network(batch)
    return ranges


@torch.no_grad()
def rounds_well(network: nn.Module, ranges: Ranges, images: Tensor) -> bool:
    """`images` are others than those that were measured."""

    def probabilities() -> Tensor:
        logits = network(images).logits
        return logits.softmax(1) if logits.shape[1] > 1 else torch.cat([logits, -logits], 1).sigmoid()

    exact = probabilities()
    with quantised(untaught(network), ranges):
        return bool((probabilities() - exact).abs().sum(1).mean() / 2 < MAX_MOVED)


@dataclass(frozen=True)
class _Rounded:
    weight: Tensor
    weight_steps: Tensor
    inverse_steps: Tensor
    """For each input channel."""
    zero: int


def quantised(network: nn.Module, ranges: Ranges, weight_levels: int = 127) -> TorchFunctionMode:
    """Within this, the network rounds as integers would. OpenVINO makes real integers of that."""

    def run(name: str, layer: Any, x: Tensor, weight: Tensor, *others: Any, **named: Any) -> Tensor:
        if not (own := rounded.get(name)):
            return layer(x, weight, *others, **named)
        x = torch.fake_quantize_per_tensor_affine(x * own.inverse_steps, 1.0, own.zero, 0, 255)
        zeros = torch.zeros(len(own.weight_steps), dtype=torch.int32)
        weight = torch.fake_quantize_per_channel_affine(
            own.weight, own.weight_steps, zeros, 0, -weight_levels, weight_levels
        )
        return layer(x, weight, *others, **named)

    layers = _Layers(network, run)
    rounded = {
        name: _rounded(weight, ranges[name], weight_levels)
        for name, weight in layers.weights.items()
        # A first layer that has since been given more bands has no ranges for them.
        if name in ranges and (ranges[name].shape[1] == weight.shape[1] or weight.shape[1] == 1)
    }
    return layers


def _rounded(weight: Tensor, limits: Tensor, levels: int) -> _Rounded:
    size = limits.abs().amax(0)
    smoothed = (size / size.max().clamp_min(1e-9)).clamp_min(0.02) ** SMOOTHING
    low, high = (limits / smoothed * HEADROOM).aminmax()
    step = ((high - low) / 255).clamp_min(1e-9)
    steps, spatial = smoothed * step, [1] * (weight.ndim - 2)
    scaled = weight.detach() * steps.view(*((-1, 1) if weight.shape[1] == 1 else (1, -1)), *spatial)
    weight_steps = scaled.flatten(1).abs().amax(1).clamp_min(1e-12) / levels
    whole = _evenly_rounded(scaled.flatten(1) / weight_steps[:, None], math.prod(weight.shape[2:])).clamp(
        -levels, levels
    )
    return _Rounded(
        (whole * weight_steps[:, None]).view(weight.shape),
        weight_steps,
        1 / steps.view(-1, *spatial),
        round((-low / step).item()),
    )


def _evenly_rounded(weights: Tensor, kernel: int) -> Tensor:
    """So that the errors of each kernel, or else of each output, cancel: neighbouring inputs are much alike."""
    groups = weights.reshape(-1, kernel if kernel > 1 else weights.shape[1])
    errors = groups - groups.round()
    owed = errors.sum(1, keepdim=True).round()
    rank = (errors * owed.sign()).argsort(1, descending=True).argsort(1)
    return (groups.round() + owed.sign() * (rank < owed.abs())).view_as(weights)
