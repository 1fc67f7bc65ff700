"""Each architecture's settings, as a model file stores them."""

from dataclasses import dataclass

GRAPH_LAYERS = ("gat", "edgeconv", "gin", "graphsage", "none")


@dataclass(frozen=True)
class GibRssSettings:
    width: float = 1.0
    """Times every layer's channels."""
    finest_graph: int = 16
    """The stride of the finest stages that have graph blocks: 4, 8, 16 or 32."""
    graph_layer: str = "gat"
    """gat, edgeconv, gin or graphsage; none leaves the graph blocks out."""
    dense: bool = True
    """Run GAT as matrix products rather than through torch-geometric. The weights and results are the same."""
    neighbours: int = 15
    heads: int = 4
    reach: int = 256
    """Side, in pixels, of the square in which a node finds its neighbours."""
    node_view: bool = True
    edge_view: bool = True
    bottleneck: bool = True
    mixture_components: int = 8

    def __post_init__(self) -> None:
        _require(self.graph_layer in GRAPH_LAYERS, f"graph_layer must be one of {', '.join(GRAPH_LAYERS)}")
        _require(self.heads in (1, 2, 4, 8), "heads must be 1, 2, 4 or 8")
        _require(self.finest_graph in (4, 8, 16, 32), "finest_graph must be 4, 8, 16 or 32")
        _require(min(self.neighbours, self.mixture_components) > 0, "neighbours and mixture_components must be above 0")
        _check_size(self.width, self.reach)


@dataclass(frozen=True)
class HnsGnnSettings:
    width: float = 1.0
    """Times every layer's channels."""
    levels: int = 3
    """How many levels, from the finest, have a border head and a GNN."""
    latent_stream: bool = True
    latent_nodes: int = 16
    reach: int = 256
    """Side, in pixels, of the square over which both streams reason."""

    def __post_init__(self) -> None:
        _require(0 <= self.levels <= 3, "levels must be from 0 to 3")
        _require(self.latent_nodes > 0, "latent_nodes must be above 0")
        _check_size(self.width, self.reach)


def _check_size(width: float, reach: int) -> None:
    _require(0 < width <= 8 and width % 0.25 == 0, "width must be a multiple of 0.25, up to 8")
    _require(reach > 0 and reach % 128 == 0, "reach must be a multiple of 128")


def _require(condition: bool, message: str) -> None:
    if not condition:
        raise ValueError(message)
