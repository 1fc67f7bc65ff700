"""GIB-RSS's training-time parts: the two bottleneck terms and the learned masks of its views."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from engine.networks.branch import Measured

KEEP_PRIOR = 0.9
"""The share of nodes or edges that a mask is drawn toward keeping, on average."""


def adjacency_information(attention: Tensor, real: Tensor) -> Tensor:
    """AIB (Eq 11): KL from each node's neighbour distribution to the uniform one, averaged over `real` nodes."""
    attention = attention.float()
    return _mean((attention * (attention * attention.shape[-1]).clamp_min(1e-9).log()).sum(-1).mean(-1), real)


class FeatureBottleneck(nn.Module):
    """Samples Gaussian node features, and prices them against a learned Gaussian mixture."""

    def __init__(self, width: int, components: int) -> None:
        super().__init__()
        self.spread = nn.Linear(width, width)
        nn.init.constant_(self.spread.bias, -2.0)
        self.prior_mean = nn.Parameter(torch.randn(components, width) * 0.3)
        self.prior_log_std = nn.Parameter(torch.zeros(components, width))
        self.prior_logits = nn.Parameter(torch.zeros(components))

    def forward(self, mean: Tensor, real: Tensor) -> tuple[Tensor, Tensor]:
        std = F.softplus(self.spread(mean)) + 1e-3
        sample = mean + std * torch.randn_like(mean)
        with torch.autocast(mean.device.type, enabled=False):
            return sample, _mean(self.information(sample.float(), mean.float(), std.float()), real)

    def information(self, sample: Tensor, mean: Tensor, std: Tensor) -> Tensor:
        """XIB (Eq 12) for each node. Both densities leave out the same constant."""
        own = (-0.5 * ((sample - mean) / std).square() - std.log()).sum(-1)
        precision = (-2 * self.prior_log_std).exp()
        # The squared distance, expanded so that no [nodes, components, width] tensor is made.
        distance = (
            sample.square() @ precision.T
            - 2 * sample @ (self.prior_mean * precision).T
            + (self.prior_mean.square() * precision).sum(-1)
        )
        prior = self.prior_logits.log_softmax(0) - self.prior_log_std.sum(-1) - 0.5 * distance
        return own - prior.logsumexp(-1)


class LearnedMasks(Measured):
    """Bernoulli masks whose odds depend on the features (Eq 15 and 16).

    Each method returns a mask of zeros and ones with a straight-through gradient, and the KL from the share
    that it keeps to `KEEP_PRIOR`, without which it would learn to keep everything. Only the share is held: a KL
    for each node would pin them all to the prior, which is plain dropout. Graphs not `in_view` keep everything.
    """

    def __init__(self, width: int) -> None:
        super().__init__()
        self.node = nn.Linear(width, 1)
        self.edge_source = nn.Linear(width, 1)
        self.edge_target = nn.Linear(width, 1, bias=False)

    def of_nodes(self, features: Tensor, in_view: Tensor) -> tuple[Tensor, Tensor]:
        logits = self.node(features.movedim(1, -1)).movedim(-1, 1)
        return self._draw("nodes", logits, torch.ones_like(logits, dtype=torch.bool), in_view)

    def of_edges(
        self, nodes: Tensor, keys: Tensor, neighbours: Tensor, real: Tensor, in_view: Tensor
    ) -> tuple[Tensor, Tensor]:
        sources = self.edge_source(keys).mT.expand(-1, nodes.shape[1], -1).gather(-1, neighbours)
        return self._draw("edges", sources + self.edge_target(nodes), real[..., None].expand_as(sources), in_view)

    def _draw(self, name: str, logits: Tensor, real: Tensor, in_view: Tensor) -> tuple[Tensor, Tensor]:
        keep = (logits.float() + math.log(KEEP_PRIOR / (1 - KEEP_PRIOR))).sigmoid()
        mask = torch.bernoulli(keep.detach()) + (keep - keep.detach())
        share = _mean(keep, real).clamp(1e-6, 1 - 1e-6)
        divergence = share * (share / KEEP_PRIOR).log() + (1 - share) * ((1 - share) / (1 - KEEP_PRIOR)).log()
        self.measures[f"{name}_kept"] = share.detach()
        self.measures[f"{name}_spread"] = _mean((keep - share).detach().square(), real).sqrt()
        in_view = in_view.repeat_interleave(len(mask) // len(in_view)).view(-1, *[1] * (mask.ndim - 1))
        return torch.where(in_view, mask, 1.0).to(logits.dtype), divergence


def _mean(values: Tensor, real: Tensor) -> Tensor:
    return (values * real).sum() / real.sum()
