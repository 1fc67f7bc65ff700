"""Fitting a head to drawn examples, while the ground around them holds it to the starting model."""

import math
from dataclasses import replace

import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import NDArray
from scipy.optimize import minimize
from torch import Tensor

from engine.datasets.drawn_classes import DrawnClasses
from engine.networks.taught import FLOOR, SOFTNESS, Head, kernel
from engine.rasters.result import NODATA
from engine.training.teaching.examples import Cells, Examples

REDUCTIONS = ((16, 0.5), (16, 0.5), (64, 1.25), (4, 0.6), (4, 0.4), (8, 1.0))
"""For each map of the evidence: the principal components that are kept, and its weight in distances."""
WHITENING = 0.6
RIDGE = 0.02
ITERATIONS = 25
MIN_CENTRES, MAX_CENTRES, GROUND_CENTRES = 128, 384, 64
MAX_EXAMPLES = 8000
GROUND_WEIGHT, GROUND_WEIGHT_FOR_NEW, GROUND_SHARE = 100.0, 40.0, 0.5
"""All the undrawn ground counts as this many strokes, fewer if a class is new, and this share of those drawn."""
CORRECTION_REACH = 0.28
"""Ground within this cosine distance of a stroke may change. The starting model is mostly right about its classes."""
MIN_REACH, MAX_REACH = 0.25, 0.7
"""The same for a new class, which reaches further the more its strokes differ from each other."""
EVERYWHERE = 3.0
BEYOND = 0.08
"""The head fades out this much further on."""


@torch.no_grad()
def fit(examples: Examples, classes: DrawnClasses) -> Head:
    drawn = _in_turn(examples.drawn)
    ground = examples.ground[(examples.ground.values == NODATA) & (not classes.only_drawn)]
    count, truth = len(drawn), class_indices(drawn, classes)
    own_centres = min(count, int(np.clip(2 * len(drawn.polygons.unique()), MIN_CENTRES, MAX_CENTRES)))
    # The ground comes block by block, so its centres are spread over all of it.
    ground_centres = count + torch.linspace(0, len(ground) - 1, min(len(ground), GROUND_CENTRES)).long()
    head = _projecting_head(examples, mixture(drawn, classes), own_centres + len(ground_centres))
    adds = any(classes.sources[each] is None for each in truth.unique().tolist())
    if not classes.only_drawn:
        _centre_on_the_rest(head, drawn[:MAX_CENTRES], examples.ground)
        _stress_what_tells(head, drawn, truth, examples.ground)
    cells = torch.cat([head.embed(drawn.features), head.embed(ground.features)])
    head.centres.copy_(torch.cat([cells[:own_centres], cells[ground_centres]]))

    prior = torch.cat([drawn.probability, ground.probability]) @ head.mixture.T + FLOOR
    targets = torch.cat([F.one_hot(truth, prior.shape[1]), F.normalize(prior[count:], p=1)])
    directions = F.normalize(cells)
    reaches = _reaches(directions[:count], drawn, classes)
    # With many labels, the centres are too few to reach them all unaided.
    to_centres = float((1 - directions[:count] @ directions[:own_centres].T).amin(1).quantile(0.98))
    head.reaches.fill_(-EVERYWHERE)[:own_centres] = reaches[truth[:own_centres]].clamp_min(2 * to_centres) + BEYOND
    holds = _holds(directions[count:], prior[count:].argmax(1), directions[:count], truth, reaches)
    holds *= ((GROUND_WEIGHT_FOR_NEW if adds else GROUND_WEIGHT) + GROUND_SHARE * drawn.weights.sum()) / len(
        examples.ground
    )
    head.weights.copy_(_regress(head, cells, prior.log(), targets, torch.cat([drawn.weights, holds])))
    return head.eval().requires_grad_(False)


def classify(head: Head, cells: Cells) -> Tensor:
    return ((cells.probability @ head.mixture.T + FLOOR).log() + head.change(head.embed(cells.features))).argmax(1)


def class_indices(cells: Cells, classes: DrawnClasses) -> Tensor:
    return (cells.values[:, None] == torch.tensor([each.value for each in classes.classes])).int().argmax(1)


def mixture(drawn: Cells, classes: DrawnClasses) -> Tensor:
    """[classes, starting classes]. A starting class that is dropped goes to the classes that are drawn over it."""
    starting = range(drawn.probability.shape[1])
    same = torch.tensor([[float(source == old) for old in starting] for source in classes.sources])
    if not classes.only_drawn:
        return same
    seen = (F.one_hot(class_indices(drawn, classes), len(same)).T * drawn.weights) @ drawn.probability + same + 0.3
    return seen / seen.sum(0)


def _in_turn(drawn: Cells) -> Cells:
    """Ordered so that the first few cover every class and every polygon, and cut to a number that fits quickly."""
    order = torch.randperm(len(drawn), generator=torch.Generator().manual_seed(0))
    order = order[_rank_within(drawn.polygons[order]).argsort(stable=True)]
    order = order[_rank_within(drawn.values[order]).argsort(stable=True)]
    if len(drawn) <= MAX_EXAMPLES:
        return drawn[order]
    kept = drawn[order[:MAX_EXAMPLES]]
    # Each class weighs what it did.
    whole, part = (torch.bincount(each.values, each.weights) for each in (drawn, kept))
    return replace(kept, weights=kept.weights * (whole / part)[kept.values])


def _rank_within(groups: Tensor) -> Tensor:
    ordered, order = groups.sort(stable=True)
    return torch.empty_like(order).scatter_(0, order, torch.arange(len(order)) - torch.searchsorted(ordered, ordered))


def _projecting_head(examples: Examples, mixture: Tensor, centres: int) -> Head:
    """Each map goes to its principal components, scaled so that two places are about 1 apart."""
    channels, maps = examples.channels, examples.ground.features.split(examples.channels, 1)
    reductions = REDUCTIONS[: len(channels)]
    widths = [(count, min(count, kept)) for count, (kept, _) in zip(channels, reductions, strict=True)]
    head = Head(mixture.shape[1], len(mixture), widths, centres)
    head.mixture.copy_(mixture)
    total = math.sqrt(2 * sum(weight**2 for _, weight in reductions))
    for project, features, (kept, weight) in zip(head.projections, maps, reductions, strict=True):
        mean = features.mean(0)
        variances, axes = torch.linalg.eigh((features - mean).T @ (features - mean) / len(features))
        variances, axes = variances[-kept:].clamp_min(1e-4), axes[:, -kept:]
        scales = (variances + 0.05 * variances.mean()) ** (-WHITENING / 2)
        axes = axes * scales * weight / total / (variances * scales**2).sum().sqrt()
        project.load_state_dict({"weight": axes.T, "bias": -mean @ axes})
    return head


def _centre_on_the_rest(head: Head, drawn: Cells, ground: Cells) -> None:
    """Directions from the mean of all the ground would be noise where the drawn class is most of it, as a sea is."""
    cells = head.project(ground.features)
    distances = torch.cdist(cells, head.project(drawn.features)).amin(1) + 1e-6
    origin = F.normalize((distances / distances.quantile(0.9)).clamp_max(1) ** 4, p=1, dim=0) @ cells
    for project, own in zip(head.projections, origin.split([kept for _, kept in head.widths]), strict=True):
        project.get_parameter("bias").sub_(own)


def _stress_what_tells(head: Head, drawn: Cells, truth: Tensor, ground: Cells) -> None:
    """Stretch the components in which a class's strokes agree with each other and stand out from the ground."""
    cells, spread, weights = (
        head.project(drawn.features),
        head.project(ground.features).var(0, correction=0),
        drawn.weights,
    )
    same = F.one_hot(truth).float()
    means = same @ (F.normalize(same * weights[:, None], p=1, dim=0).T @ cells)
    between, within = (weights @ each.square() / weights.sum() + spread + 1e-9 for each in (means, cells - means))
    scales = (between / within).sqrt()
    scales *= ((spread.sum() + 1e-9) / ((spread * scales**2).sum() + 1e-9)).sqrt()
    for project, own in zip(head.projections, scales.split([kept for _, kept in head.widths]), strict=True):
        project.load_state_dict({"weight": project.get_parameter("weight") * own[:, None], "bias": project.bias * own})


def _holds(ground: Tensor, mapped: Tensor, examples: Tensor, truth: Tensor, reaches: Tensor) -> Tensor:
    """How firmly each undrawn cell keeps its class: not at all if it is most like a stroke of another."""
    distances, nearest = 1 - ground @ examples.T, torch.full((len(ground), len(reaches)), torch.inf)
    nearest.scatter_reduce_(1, truth.expand_as(distances), distances, "amin")
    holds = torch.sigmoid((nearest - reaches) / SOFTNESS)
    return holds.masked_fill_(nearest >= nearest.gather(1, mapped[:, None]), 1).amin(1)


def _reaches(examples: Tensor, drawn: Cells, classes: DrawnClasses) -> Tensor:
    if classes.only_drawn:
        return torch.full((len(classes.sources),), EVERYWHERE)
    truth = class_indices(drawn, classes)
    reaches = [
        _reach(examples[truth == index], drawn.polygons[truth == index]) if source is None else CORRECTION_REACH
        for index, source in enumerate(classes.sources)
    ]
    return torch.tensor(reaches)


def _reach(examples: Tensor, polygons: Tensor) -> float:
    if len(polygons.unique()) < 2:
        return (MIN_REACH + MAX_REACH) / 2
    examples, polygons = examples[:MAX_CENTRES], polygons[:MAX_CENTRES]
    to_others = (1 - examples @ examples.T).masked_fill_(polygons[:, None] == polygons, 2).amin(1)
    return min(MIN_REACH + float(to_others.quantile(0.8)), MAX_REACH)


def _regress(head: Head, cells: Tensor, prior: Tensor, targets: Tensor, weights: Tensor) -> Tensor:
    """The centres' weights that minimise cross-entropy, with the kernel's own norm as the penalty."""
    centres, identity = head.centres, torch.eye(len(head.centres))

    def whitening(gram: Tensor) -> Tensor:
        return torch.linalg.solve_triangular(
            torch.linalg.cholesky(gram.double()).T, identity.double(), upper=True
        ).float()

    to_weights = whitening(kernel(centres, centres) + 1e-3 * identity)
    basis = (kernel(cells, centres) @ to_weights) * head.within_reach(cells)
    # In units of the loss's rough curvature, a few steps are enough.
    steps = whitening(0.1 * (basis.T * weights) @ basis + RIDGE * identity)

    def loss_and_gradient(position: NDArray[np.float64]) -> tuple[float, NDArray[np.float64]]:
        coefficients = coefficients_at(position)
        logarithms = torch.addmm(prior, basis, coefficients).log_softmax(1)
        gradient = steps.T @ (basis.T @ ((logarithms.exp() - targets) * weights[:, None]) + RIDGE * coefficients)
        loss = RIDGE / 2 * coefficients.square().sum() - (logarithms * targets).sum(1) @ weights
        return float(loss), gradient.double().numpy().ravel()

    def coefficients_at(position: NDArray[np.float64]) -> Tensor:
        return steps @ torch.from_numpy(position).float().view(len(centres), -1)

    # Not torch's L-BFGS, whose first use imports its compiler, which takes longer than a stroke may.
    start = np.zeros(len(centres) * targets.shape[1])
    best = minimize(loss_and_gradient, start, jac=True, method="L-BFGS-B", options={"maxiter": ITERATIONS})
    return to_weights @ coefficients_at(best.x)
