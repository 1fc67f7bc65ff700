"""HNS-GNN's road-structure-aware GNN (the paper's Figure 2)."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from engine.networks.branch import FIRST_SHARE, Branch
from engine.networks.hns_gnn.settings import HnsGnnSettings
from engine.networks.layers import ConvNorm, pool, upsample
from engine.networks.neighbourhoods import Neighbourhoods

FINEST_NODE_STRIDE = 8


class CoAttention(nn.Module):
    """The upper stream (Eq 1): road features flow between places whose borders look alike."""

    def __init__(self, border_width: int, road_width: int) -> None:
        super().__init__()
        # As wide as the values, which the fused attention kernels require.
        self.query = nn.Linear(border_width, road_width)
        self.key = nn.Linear(border_width, road_width, bias=False)
        self.value = nn.Linear(road_width, road_width)

    def forward(self, border_nodes: Tensor, border_keys: Tensor, road_keys: Tensor) -> Tensor:
        query, key, value = self.query(border_nodes), self.key(border_keys), self.value(road_keys)
        return F.scaled_dot_product_attention(query[:, None], key[:, None], value[:, None])[:, 0]


class LatentGraph(nn.Module):
    """The lower stream (Eq 2 and 3): reasoning over a small graph with a learned adjacency."""

    def __init__(self, border_width: int, road_width: int, nodes: int) -> None:
        super().__init__()
        self.phi = nn.Linear(border_width, nodes)
        self.psi = nn.Linear(road_width, road_width)
        self.adjacency = nn.Parameter(torch.randn(nodes, nodes) / nodes)
        self.weight = nn.Linear(road_width, road_width, bias=False)
        self.out = nn.Linear(road_width, road_width, bias=False)

    def forward(self, border_nodes: Tensor, border_keys: Tensor, road_keys: Tensor) -> Tensor:
        latent = self.phi(border_keys).mT @ self.psi(road_keys) / road_keys.shape[1]  # Eq 2
        reasoned = self.weight(latent - self.adjacency @ latent)  # Eq 3
        # `out` is the 1x1 convolution after the projection back, applied before it, where there are few rows.
        return self.phi(border_nodes) @ self.out(reasoned)


class StructureGnn(nn.Module):
    def __init__(self, border_width: int, road_width: int, stride: int, settings: HnsGnnSettings) -> None:
        super().__init__()
        self.node_stride, self.reach = max(stride, FINEST_NODE_STRIDE), settings.reach
        self.pooling = self.node_stride // stride
        self.streams = nn.ModuleList([CoAttention(border_width, road_width)])
        if settings.latent_stream:
            self.streams.append(LatentGraph(border_width, road_width, settings.latent_nodes))
        self.out = ConvNorm(road_width, road_width, 1, linear=True).starting_at(FIRST_SHARE)
        self.branch = Branch()

    def forward(self, border: Tensor, road: Tensor) -> Tensor:
        border = pool(border, self.pooling)
        graphs = Neighbourhoods(border, self.node_stride, self.reach)
        border_nodes = graphs.nodes(border)
        border_keys, road_keys = (graphs.keys(graphs.pooled(x)) for x in (border, pool(road, self.pooling)))
        first, *others = (stream(border_nodes, border_keys, road_keys) for stream in self.streams)
        return self.branch(road, upsample(self.out(graphs.to_map(sum(others, first))), self.pooling))
