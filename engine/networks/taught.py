"""A network with a small head on top, which a few drawn labels can fit in a moment.

The head is kernel logistic regression. It adds to the network's log-probabilities where the features are like those of
its centres, and fades elsewhere, so that what was not drawn stays as it was.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from engine.networks.layers import pool, upsample
from engine.networks.output import Output
from engine.networks.strides import OUTPUT_STRIDE

CELL = 4
"""Image pixels along one side of a cell that the head judges."""
FLOOR = 0.018
"""Added to every probability, so that a sure mistake, or a class that the network lacks, can be overruled."""
SOFTNESS = 0.05
"""Of the edge of a centre's reach."""
CELLS_AT_ONCE = 2048
"""On a CPU, whose cache holds their kernel."""


@dataclass(frozen=True)
class Evidence:
    """What a head goes by."""

    probability: Tensor
    """[batch, classes, height / 2, width / 2], as the network has them. Roads are two classes."""
    maps: list[Tensor]
    """The two finest decoder stages, the deepest features, colour, probabilities, and any other bands."""

    @staticmethod
    def of(image: Tensor, output: Output, even_odds: float | Tensor = 0.0) -> "Evidence":
        """`even_odds` is a road network's logit at its threshold."""
        logits = output.logits.float()
        if logits.shape[1] == 1:
            logits = torch.cat([torch.zeros_like(logits), logits - even_odds], 1)
        probability, mean = logits.softmax(1), pool(image, CELL)
        variance = (pool(image[:, :3].square(), CELL) - mean[:, :3].square()).mean(1, keepdim=True)
        colour = torch.cat([mean[:, :3], (variance.clamp_min(0) + 1e-3).log() / 4], 1)
        maps = [*output.features[:2], output.features[-1], colour, pool(probability, CELL // OUTPUT_STRIDE)]
        return Evidence(probability, maps + [mean[:, 3:]] * (image.shape[1] > 3))


class Head(nn.Module):
    mixture: Tensor
    """[classes, the network's classes]: how each of the network's is shared out before the head has its say."""
    reaches: Tensor
    """For each centre, a cosine distance. What is beyond every centre's reach is left as it was."""
    even_odds: Tensor

    def __init__(self, inputs: int, classes: int, widths: Sequence[tuple[int, int]], centres: int) -> None:
        """`widths` has the channels of each map of the evidence, and what they are reduced to."""
        super().__init__()
        self.widths = tuple(widths)
        self.projections = nn.ModuleList(nn.Linear(*each) for each in widths)
        self.centres = nn.Parameter(torch.zeros(centres, sum(reduced for _, reduced in widths)))
        self.weights = nn.Parameter(torch.zeros(centres, classes))
        self.register_buffer("mixture", torch.zeros(classes, inputs))
        self.register_buffer("reaches", torch.zeros(centres))
        self.register_buffer("even_odds", torch.zeros(()))

    def forward(self, evidence: Evidence) -> Tensor:
        """Log-probabilities, on the grid of the network's."""
        size = evidence.maps[0].shape[2:]
        reduced = (
            project(each.movedim(1, -1).float()).movedim(-1, 1)
            for project, each in zip(
                self.projections, evidence.maps, strict=False
            )  # a later round may have added bands
        )
        cells = torch.cat([upsample(each, size[0] // each.shape[2]).movedim(1, -1) for each in reduced], -1)
        parts = cells.flatten(0, 2).split(CELLS_AT_ONCE) if cells.is_cpu else [cells.flatten(0, 2)]
        change = torch.cat([self.change(_drawn_in(part)) for part in parts]).view(len(cells), *size, -1).movedim(-1, 1)
        prior = torch.einsum("cn,bnhw->bchw", self.mixture, evidence.probability) + FLOOR
        logits = prior.log() + upsample(change.contiguous(), CELL // OUTPUT_STRIDE)
        if self.training:
            return logits
        # Without the floor again. The order of the classes is the same, and untaught ground keeps its confidence.
        return (logits.softmax(1) * (1 + FLOOR * len(self.mixture)) - FLOOR).clamp_min(1e-4).log()

    def project(self, features: Tensor) -> Tensor:
        """From [cells, channels], with the maps side by side."""
        maps = features.split([channels for channels, _ in self.widths], 1)
        return torch.cat([project(each) for project, each in zip(self.projections, maps, strict=True)], 1)

    def embed(self, features: Tensor) -> Tensor:
        return _drawn_in(self.project(features))

    def change(self, cells: Tensor) -> Tensor:
        return (kernel(cells, self.centres) @ self.weights) * self.within_reach(cells)

    def within_reach(self, cells: Tensor) -> Tensor:
        """[cells, 1], from 0 to 1."""
        ahead = torch.addmm(self.reaches - 1, F.normalize(cells), F.normalize(self.centres).T)
        return (ahead.amax(1, keepdim=True) / SOFTNESS).sigmoid()


def _drawn_in(cells: Tensor) -> Tensor:
    """Towards a sphere. Rare things lie far out, and would be far from each other too."""
    return cells * (3 / (1 + 4 * cells.square().sum(1, keepdim=True))).sqrt()


def kernel(cells: Tensor, centres: Tensor) -> Tensor:
    """exp(-distance²), from each to each."""
    closeness = torch.addmm(-centres.square().sum(1), cells, centres.T, alpha=2) - cells.square().sum(1, keepdim=True)
    return closeness.clamp_min_(-30).exp_()  # smaller results are denormal, which is slow


class Taught(nn.Module):
    """`base` may be taught already."""

    def __init__(self, base: nn.Module, head: Head) -> None:
        super().__init__()
        self.base, self.head = base, head

    @property
    def encoder(self) -> nn.Module:
        return self.base.encoder  # type: ignore[return-value]

    def forward(self, image: Tensor) -> Output:
        output = self.base(image)
        with torch.autocast(image.device.type, enabled=False):  # distances need float32
            evidence = Evidence.of(image, output, self.head.even_odds)
            logits = self.head(evidence)
            if output.logits.shape[1] > 1:
                return replace(output, logits=logits)
            road, before = logits.diff(dim=1), evidence.probability.diff(dim=1)
            borders = [*output.borders[:-1], *(_redrawn(each, road > 0, before > 0) for each in output.borders[-1:])]
            return replace(output, logits=road, borders=borders)


def untaught(network: nn.Module) -> nn.Module:
    return untaught(network.base) if isinstance(network, Taught) else network


def _redrawn(border: Tensor, road: Tensor, before: Tensor) -> Tensor:
    """Where teaching changed the road mask, its border is the new mask's edge."""
    changed = F.max_pool2d((road != before).float(), 3, 1, 1) > 0
    edge = road & (F.max_pool2d((~road).float(), 3, 1, 1) > 0)
    return torch.where(changed, edge * 4.0 - 2, border.float())
