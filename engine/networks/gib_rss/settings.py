"""GIB-RSS's settings."""

from dataclasses import dataclass

from engine.networks.settings import NetworkSettings, require

GRAPH_LAYERS = ("gat", "edgeconv", "gin", "graphsage", "none")


@dataclass(frozen=True)
class GibRssSettings(NetworkSettings):
    finest_graph: int = 16
    """The stride of the finest stages that have graph blocks: 4, 8, 16 or 32."""
    graph_layer: str = "gat"
    """gat, edgeconv, gin or graphsage; none leaves the graph blocks out."""
    dense: bool = True
    """Run GAT as matrix products rather than through torch-geometric. The weights and results are the same."""
    neighbours: int = 15
    heads: int = 4
    node_view: bool = True
    edge_view: bool = True
    bottleneck: bool = True
    mixture_components: int = 8

    def __post_init__(self) -> None:
        super().__post_init__()
        require(self.graph_layer in GRAPH_LAYERS, f"graph_layer must be one of {', '.join(GRAPH_LAYERS)}")
        require(self.heads in (1, 2, 4, 8), "heads must be 1, 2, 4 or 8")
        require(self.finest_graph in (4, 8, 16, 32), "finest_graph must be 4, 8, 16 or 32")
        require(min(self.neighbours, self.mixture_components) > 0, "neighbours and mixture_components must be above 0")

    @property
    def traces(self) -> bool:
        return self.graph_layer == "none" or (self.graph_layer == "gat" and self.dense)
