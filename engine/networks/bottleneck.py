"""GIB-RSS's training-time parts: the two bottleneck terms and the learned masks of its views."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

KEEP_PRIOR = 0.9
"""The share of nodes or edges that a mask is drawn toward keeping."""


def adjacency_information(attention: Tensor) -> Tensor:
    """AIB (Eq 11): KL from each node's neighbour distribution to the uniform one, averaged."""
    attention = attention.float()
    return (attention * (attention * attention.shape[-1]).clamp_min(1e-9).log()).sum(-1).mean()


class FeatureBottleneck(nn.Module):
    """Samples Gaussian node features, and prices them against a learned Gaussian mixture."""

    def __init__(self, width: int, components: int) -> None:
        super().__init__()
        self.spread = nn.Linear(width, width)
        nn.init.constant_(self.spread.bias, -2.0)
        self.prior_mean = nn.Parameter(torch.randn(components, width) * 0.3)
        self.prior_log_std = nn.Parameter(torch.zeros(components, width))
        self.prior_logits = nn.Parameter(torch.zeros(components))

    def forward(self, mean: Tensor) -> tuple[Tensor, Tensor]:
        std = F.softplus(self.spread(mean)) + 1e-3
        sample = mean + std * torch.randn_like(mean)
        with torch.autocast(mean.device.type, enabled=False):
            return sample, self.information(sample.float(), mean.float(), std.float())

    def information(self, sample: Tensor, mean: Tensor, std: Tensor) -> Tensor:
        """XIB (Eq 12), averaged over nodes. Both densities leave out the same constant."""
        own = (-0.5 * ((sample - mean) / std).square() - std.log()).sum(-1)
        precision = (-2 * self.prior_log_std).exp()
        # The squared distance, expanded so that no [nodes, components, width] tensor is made.
        distance = (
            sample.square() @ precision.T
            - 2 * sample @ (self.prior_mean * precision).T
            + (self.prior_mean.square() * precision).sum(-1)
        )
        prior = self.prior_logits.log_softmax(0) - self.prior_log_std.sum(-1) - 0.5 * distance
        return (own - prior.logsumexp(-1)).mean()


class LearnedMasks(nn.Module):
    """Bernoulli masks whose odds depend on the features (Eq 15 and 16).

    Each method returns a mask of zeros and ones with a straight-through gradient, and its KL to
    `KEEP_PRIOR`, without which it would learn to keep everything. Graphs not `in_view` keep everything.
    """

    def __init__(self, width: int) -> None:
        super().__init__()
        self.node = nn.Linear(width, 1)
        self.edge_source = nn.Linear(width, 1)
        self.edge_target = nn.Linear(width, 1, bias=False)

    def of_nodes(self, features: Tensor, in_view: Tensor) -> tuple[Tensor, Tensor]:
        return _draw(self.node(features.movedim(1, -1)).movedim(-1, 1), in_view)

    def of_edges(self, nodes: Tensor, keys: Tensor, neighbours: Tensor, in_view: Tensor) -> tuple[Tensor, Tensor]:
        sources = self.edge_source(keys).mT.expand(-1, nodes.shape[1], -1).gather(-1, neighbours)
        return _draw(sources + self.edge_target(nodes), in_view)


def _draw(logits: Tensor, in_view: Tensor) -> tuple[Tensor, Tensor]:
    odds = logits.float() + math.log(KEEP_PRIOR / (1 - KEEP_PRIOR))
    keep = odds.sigmoid()
    mask = torch.bernoulli(keep.detach()) + (keep - keep.detach())
    divergence = keep * (F.logsigmoid(odds) - math.log(KEEP_PRIOR))
    divergence = divergence + (1 - keep) * (F.logsigmoid(-odds) - math.log(1 - KEEP_PRIOR))
    in_view = in_view.repeat_interleave(len(mask) // len(in_view)).view(-1, *[1] * (mask.ndim - 1))
    return torch.where(in_view, mask, 1.0).to(logits.dtype), divergence.mean()
