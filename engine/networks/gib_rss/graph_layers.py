"""Message passing from keys to nodes over a KNN graph (GIB-RSS, Eq 1 to 3).

`nodes` is [graphs, N, D] and `keys` [graphs, M, D]. `neighbours` holds indices of keys, and it and
`edge_mask` are [graphs, N, K].
"""

from contextlib import ExitStack
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from engine.networks.gib_rss.settings import GibRssSettings
from engine.networks.neighbourhoods import at_most

LEAKY_SLOPE = 0.2


def nearest(nodes: Tensor, keys: Tensor, count: int) -> Tensor:
    """Each node's `count` nearest keys by cosine distance. A node's own norm cannot change its ranking."""
    # Nodes go last, so that vector instructions rank many of them at once.
    similarity = F.normalize(keys.detach(), dim=-1) @ nodes.detach().mT
    return similarity.topk(at_most(keys.shape[1], count), 1, sorted=False).indices.mT


def make_layer(width: int, settings: GibRssSettings) -> nn.Module:
    kind, heads = settings.graph_layer, settings.heads
    if kind == "gat" and settings.dense:
        return DenseGAT(width, heads)
    from torch_geometric import nn as geometric  # takes seconds, which the dense form saves

    if kind == "gat":
        return geometric.GATConv(
            width, width // heads, heads, negative_slope=LEAKY_SLOPE, add_self_loops=False, residual=True
        )
    if kind == "edgeconv":
        return geometric.EdgeConv(nn.Linear(2 * width, width))
    if kind == "gin":
        update = nn.Sequential(nn.Linear(width, width), nn.ReLU(), nn.Linear(width, width))
        return geometric.GINConv(update, train_eps=True)
    return geometric.SAGEConv(width, width)


def pass_messages(
    layer: Any, nodes: Tensor, keys: Tensor, neighbours: Tensor, edge_mask: Tensor | None = None
) -> tuple[Tensor, Tensor | None]:
    """The new nodes and, from GAT, the attention over each node's neighbours: [graphs, N, heads, K]."""
    if isinstance(layer, DenseGAT):
        return layer(nodes, keys, neighbours, edge_mask)
    graphs, count, degree = neighbours.shape
    first_keys = torch.arange(graphs, device=nodes.device)[:, None, None] * keys.shape[1]
    targets = torch.arange(graphs * count, device=nodes.device).repeat_interleave(degree)
    edges = torch.stack([(neighbours + first_keys).flatten(), targets])
    features = (keys.flatten(0, 1), nodes.flatten(0, 1))

    with ExitStack() as hooks:
        if edge_mask is not None:

            def mask_messages(_layer: nn.Module, _inputs: object, messages: Tensor) -> Tensor:
                return messages * edge_mask.view(-1, *[1] * (messages.ndim - 1))

            hooks.enter_context(layer.register_message_forward_hook(mask_messages))
        if not hasattr(layer, "att_src"):
            return layer(features, edges).view_as(nodes), None
        updated, (_, attention) = layer(features, edges, return_attention_weights=True)
    return updated.view_as(nodes), attention.view(graphs, count, degree, -1).mT


class DenseGAT(nn.Module):
    """torch-geometric's GATConv for a fixed K, as matrix products. Each loads the other's parameters."""

    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.lin = nn.Linear(width, width, bias=False)
        self.res = nn.Linear(width, width, bias=False)
        self.att_src = nn.Parameter(torch.randn(1, heads, width // heads) * (width // heads) ** -0.5)
        self.att_dst = nn.Parameter(torch.randn(1, heads, width // heads) * (width // heads) ** -0.5)
        self.bias = nn.Parameter(torch.zeros(width))

    def forward(
        self, nodes: Tensor, keys: Tensor, neighbours: Tensor, edge_mask: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        heads = self.att_src.shape[1]
        projection = self.lin.weight.unflatten(0, (heads, -1))
        key_scores = keys @ (self.att_src.mT * projection.permute(2, 1, 0)).sum(1)
        node_scores = nodes @ (self.att_dst.mT * projection.permute(2, 1, 0)).sum(1)

        chosen = neighbours[:, None].expand(-1, heads, -1, -1)
        candidates = key_scores.mT[:, :, None].expand(-1, -1, nodes.shape[1], -1)
        scores = candidates.gather(-1, chosen) + node_scores.mT[..., None]
        attention = F.leaky_relu(scores, LEAKY_SLOPE).softmax(-1)

        weights = attention if edge_mask is None else attention * edge_mask[:, None]
        adjacency = weights.new_zeros(candidates.shape).scatter_(-1, chosen, weights)
        messages = adjacency @ self.lin(keys).unflatten(-1, (heads, -1)).transpose(1, 2)
        updated = messages.transpose(1, 2).flatten(2) + F.linear(nodes, self.res.weight, self.bias)
        return updated, attention.transpose(1, 2)
