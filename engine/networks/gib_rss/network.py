"""GIB-RSS: a U-Net of graph blocks, for land cover (the paper's Figure 2)."""

import torch
from torch import Tensor, nn

from engine.networks.encoders import make_encoder
from engine.networks.encoders.base import STRIDES
from engine.networks.gib_rss.graph_block import GraphBlock, Views
from engine.networks.gib_rss.settings import GibRssSettings
from engine.networks.layers import ConvNorm, SubpixelHead, upsample
from engine.networks.output import Output


class UpBlock(nn.Module):
    """Doubles the resolution and joins the encoder's features of the same stage."""

    def __init__(self, deep: int, width: int) -> None:
        super().__init__()
        self.deep = ConvNorm(deep, width, 1, linear=True)
        self.skip = ConvNorm(width, width, 1, linear=True)
        self.mix = ConvNorm(width, width, 3)

    def forward(self, deep: Tensor, skip: Tensor) -> Tensor:
        return self.mix(self.skip(skip).add_(upsample(self.deep(deep))).relu_())


class GibRss(nn.Module):
    def __init__(self, bands: int, classes: int, settings: GibRssSettings) -> None:
        super().__init__()
        self.settings = settings
        self.encoder = make_encoder(bands, settings)
        widths = self.encoder.widths
        self.graphs = nn.ModuleDict(
            {
                f"{way}{stride}": GraphBlock(width, stride, settings)
                for way, strides in (("down", STRIDES), ("up", STRIDES[:-1]))
                for stride, width in zip(strides, widths, strict=False)
                if stride >= settings.finest_graph and settings.graph_layer != "none"
            }
        )
        self.up16, self.up8, self.up4 = (UpBlock(widths[stage + 1], widths[stage]) for stage in (2, 1, 0))
        self.refine = ConvNorm(widths[0], widths[0], 3)
        self.head = SubpixelHead(widths[0], classes)

    def forward(self, image: Tensor) -> Output:
        views = self.assign_views(image) if self.training else None

        def graph(name: str, x: Tensor) -> Tensor:
            return self.graphs[name](x, views) if name in self.graphs else x

        encoded = self.encoder(image, lambda stride, x: graph(f"down{stride}", x))
        x4, x8, x16, x32 = encoded.stages
        y16 = graph("up16", self.up16(x32, x16))
        y8 = graph("up8", self.up8(y16, x8))
        y4 = self.refine(graph("up4", self.up4(y8, x4)))
        features = [y4, y8, y16, *encoded.pretrained]
        return Output(self.head(y4), features=features, penalties=views.penalties if views else {})

    def assign_views(self, image: Tensor) -> Views:
        """Crops take the views in turn: Eq 18 in expectation, for the cost of one pass."""
        odd = torch.arange(len(image), device=image.device) % 2 == 1
        return Views(node_masked=~odd | (not self.settings.edge_view), edge_masked=odd | (not self.settings.node_view))
