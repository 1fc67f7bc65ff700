"""The two networks' objectives, term by term. `allowed` is [crops, height, width, classes]."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from engine.networks.output import Output
from engine.networks.strides import OUTPUT_STRIDE
from engine.tasks.loss_weights import LossWeights

STRETCH = 8
"""In cells of logits."""


def landcover_terms(output: Output, allowed: Tensor, weights: LossWeights) -> dict[str, Tensor]:
    allowed = _at_logits(allowed).movedim(-1, 0).contiguous().flatten(1)
    probability = output.logits.float().transpose(0, 1).contiguous().flatten(1).softmax(0)
    choices = allowed.sum(0)
    terms = {
        "cross_entropy": partial_cross_entropy(probability, allowed),
        "dice": weights.dice * dice(probability, allowed & (choices == 1), ~allowed | (choices == 1)),
    }
    scale = {"aib": weights.beta, "xib": weights.beta, "masks": weights.masks}
    return terms | {name: scale[name] * value for name, value in output.penalties.items()}


def road_terms(output: Output, allowed: Tensor, weights: LossWeights) -> dict[str, Tensor]:
    logits = output.logits.float()
    road, known = _road_and_known(_at_logits(allowed))
    probability = logits.sigmoid()
    terms = {
        "road": balanced_bce(logits, road, known, weights.balance),
        "dice": weights.dice * dice(probability.view(1, -1), road.view(1, -1), known.view(1, -1)),
    }
    if weights.gaps:
        terms["gaps"] = weights.gaps * weakest_links(logits, road)
    if not output.borders:
        return terms
    road, known = _road_and_known(allowed)
    border, unknown = border_of(road, known), ~known
    supervised, consistent = [], []
    for border_logits in (each.float() for each in reversed(output.borders)):
        factor = border.shape[-1] // border_logits.shape[-1]
        border, unknown = _any_within(border, factor), _any_within(unknown, factor)
        supervised.append(balanced_bce(border_logits, border, ~unknown, weights.balance))
        consistent.append(border_consistency(probability, border_logits.sigmoid(), ~unknown))
    return terms | {
        "border": weights.border * torch.stack(supervised).mean(),
        "consistency": weights.consistency * torch.stack(consistent).mean(),
    }


def partial_cross_entropy(probability: Tensor, allowed: Tensor) -> Tensor:
    """Minus the log of the allowed classes' summed probability. Both are [classes, pixels]."""
    labelled = ~allowed.all(0)
    return -(((probability * allowed).sum(0) + 1e-8).log() * labelled).sum() / labelled.sum().clamp_min(1)


def dice(probability: Tensor, truth: Tensor, known: Tensor) -> Tensor:
    """One minus soft Dice, averaged over the classes present. All are [classes, pixels]."""
    area = truth.sum(1)
    overlap = 2 * (probability * truth).sum(1) / ((probability * known).sum(1) + area).clamp_min(1)
    return ((1 - overlap) * (area > 0)).sum() / (area > 0).sum().clamp_min(1)


def balanced_bce(logits: Tensor, truth: Tensor, known: Tensor, balance: float) -> Tensor:
    """HNS-GNN's Eq 5. With a `balance` of 1, both classes weigh the same in total."""
    positives, negatives = (truth & known).sum(), (~truth & known).sum()
    weight = torch.where(truth, (negatives.clamp_min(1) / positives.clamp_min(1)) ** balance, 1.0) * known
    total = F.binary_cross_entropy_with_logits(logits, truth.float(), weight, reduction="sum")
    return total / weight.sum().clamp_min(1)


def weakest_links(logits: Tensor, road: Tensor) -> Tensor:
    """The mean, over stretches of road, of the loss where each is nearest to being cut."""
    middle = road & (F.avg_pool2d(road.float(), 3, 1, 1) > 0.75)
    closed = F.softplus(-logits) * middle
    return F.max_pool2d(closed, STRETCH).sum() / _any_within(middle, STRETCH).sum().clamp_min(1)


def border_consistency(road: Tensor, border: Tensor, known: Tensor) -> Tensor:
    """HNS-GNN's Eq 6, on probabilities. The road map's gradient is max-pooled to the border map's grid."""
    padded = F.pad(road, (0, 1, 0, 1), "replicate")
    across, down = padded[..., :-1, 1:] - road, padded[..., 1:, :-1] - road
    edge = (across.square() + down.square() + 1e-12).sqrt() / math.sqrt(2)
    edge = F.max_pool2d(edge, road.shape[-1] // border.shape[-1])
    either = ((edge > 0.5) | (border > 0.5)) & known
    return ((edge - border).abs() * either).sum() / either.sum().clamp_min(1)


def border_of(road: Tensor, known: Tensor) -> Tensor:
    """The pixels on both sides of each edge between road and known background."""
    border = torch.zeros_like(road)
    for axis in (-1, -2):
        pairs = road.shape[axis] - 1
        edge = road.diff(dim=axis) & known.narrow(axis, 0, pairs) & known.narrow(axis, 1, pairs)
        for side in (0, 1):
            border.narrow(axis, side, pairs).logical_or_(edge)
    return border


def _road_and_known(allowed: Tensor) -> tuple[Tensor, Tensor]:
    may_be_background, may_be_road = allowed[:, None].unbind(-1)
    return (~may_be_background).contiguous(), (may_be_background != may_be_road).contiguous()


def _any_within(mask: Tensor, factor: int) -> Tensor:
    return F.avg_pool2d(mask.float(), factor) > 0


def _at_logits(allowed: Tensor) -> Tensor:
    """One label, at random, from each cell of logits: the full loss in expectation, at a quarter of the cost."""
    row, column = torch.randint(OUTPUT_STRIDE, (2,)).tolist()
    return allowed[:, row::OUTPUT_STRIDE, column::OUTPUT_STRIDE]
