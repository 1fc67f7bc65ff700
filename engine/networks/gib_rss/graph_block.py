"""GIB-RSS's graph embedding block (the paper's Figure 3)."""

from dataclasses import dataclass, field

import torch.nn.functional as F
from torch import Tensor, nn

from engine.networks.branch import FIRST_SHARE, Branch, Measured
from engine.networks.gib_rss.bottleneck import FeatureBottleneck, LearnedMasks, adjacency_information
from engine.networks.gib_rss.graph_layers import LEAKY_SLOPE, make_layer, nearest, pass_messages
from engine.networks.gib_rss.settings import GibRssSettings
from engine.networks.layers import ConvNorm
from engine.networks.neighbourhoods import Neighbourhoods


@dataclass
class Views:
    """One training pass: which crops are in which view, and the penalties that the blocks run up."""

    node_masked: Tensor
    edge_masked: Tensor
    penalties: dict[str, Tensor] = field(default_factory=dict)

    def charge(self, name: str, amount: Tensor) -> None:
        self.penalties[name] = self.penalties.get(name, 0) + amount


class GraphBlock(Measured):
    def __init__(self, width: int, stride: int, settings: GibRssSettings) -> None:
        super().__init__()
        self.stride, self.settings = stride, settings
        self.project_in = ConvNorm(width, width, 1, linear=True)
        self.graph_layer = make_layer(width, settings)
        self.project_out = ConvNorm(width, width, 1, linear=True).starting_at(FIRST_SHARE)
        self.feed_forward = nn.Sequential(
            ConvNorm(width, 2 * width, 1, linear=True),
            nn.LeakyReLU(LEAKY_SLOPE, inplace=True),
            ConvNorm(2 * width, width, 1, linear=True).starting_at(FIRST_SHARE),
        )
        self.masks = LearnedMasks(width)
        self.bottleneck = FeatureBottleneck(width, settings.mixture_components)
        self.branch = Branch()

    def forward(self, x: Tensor, views: Views | None = None) -> Tensor:
        messages = F.leaky_relu(self.graph_conv(self.project_in(x), views), LEAKY_SLOPE)
        y = self.branch(x, self.project_out(messages), "graph")  # Eq 4
        return self.branch(y, self.feed_forward(y), "feed_forward")  # Eq 5

    def graph_conv(self, x: Tensor, views: Views | None) -> Tensor:
        graphs = Neighbourhoods(x, self.stride, self.settings.reach)
        nodes, keys = graphs.nodes(x), graphs.keys(graphs.pooled(x))
        neighbours = nearest(nodes, keys, self.settings.neighbours)
        if views is None:
            return graphs.to_map(pass_messages(self.graph_layer, nodes, keys, neighbours)[0])

        edge_mask, real = None, graphs.real(x)
        if self.settings.edge_view:
            edge_mask, divergence = self.masks.of_edges(nodes, keys, neighbours, real, views.edge_masked)
            views.charge("masks", divergence)
        if self.settings.node_view:
            node_mask, divergence = self.masks.of_nodes(x, views.node_masked)
            views.charge("masks", divergence)
            x = x * node_mask
            nodes, keys = graphs.nodes(x), graphs.keys(graphs.pooled(x))
        nodes, attention = pass_messages(self.graph_layer, nodes, keys, neighbours, edge_mask)  # Eq 17
        if self.settings.bottleneck:
            nodes, information = self.bottleneck(nodes, real)
            views.charge("xib", information)
            if attention is not None:
                information = adjacency_information(attention, real)
                views.charge("aib", information)
                self.measures["aib"] = information.detach()
        return graphs.to_map(nodes)
