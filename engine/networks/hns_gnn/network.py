"""HNS-GNN: roads and their borders, each helping the other (the paper's Figure 1)."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from engine.networks.encoders import make_encoder
from engine.networks.encoders.base import STRIDES
from engine.networks.hns_gnn.settings import HnsGnnSettings
from engine.networks.hns_gnn.structure_gnn import StructureGnn
from engine.networks.layers import ConvNorm, SubpixelHead, upsample
from engine.networks.output import Output

BORDER_WIDTH = 16


class ElementAttention(nn.Module):
    """Eq 4: the shallower features say where the deeper ones matter."""

    def __init__(self, deep: int, width: int) -> None:
        super().__init__()
        # W_e acts on channels and the attention on places, so W_e can go first, at the coarser stride.
        self.project = ConvNorm(deep, width, 1, linear=True)
        self.gate = nn.Conv2d(2 * width, 1, 1)

    def forward(self, deep: Tensor, shallow: Tensor) -> Tensor:
        deep = upsample(self.project(deep))
        # The convolution over both maps, without copying them into one.
        of_deep, of_shallow = self.gate.weight.chunk(2, 1)
        score = _weighed(deep, of_deep) + _weighed(shallow, of_shallow) + self.gate.get_parameter("bias")
        return deep * (1 + score.sigmoid())


def _weighed(x: Tensor, kernel: Tensor) -> Tensor:
    """One 1 x 1 kernel. torch is quicker with a product, and OpenVINO with a convolution."""
    return F.conv2d(x, kernel) if torch.jit.is_tracing() else (x.movedim(1, -1) @ kernel.view(-1, 1)).movedim(-1, 1)


class BorderHead(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.features = ConvNorm(width, BORDER_WIDTH, 3)
        self.head = SubpixelHead(BORDER_WIDTH, 1)

    def forward(self, road: Tensor) -> tuple[Tensor, Tensor]:
        features = self.features(road)
        return features, self.head(features)


class Level(nn.Module):
    """Fuses two neighbouring encoder stages, finds borders there, and reasons over both."""

    def __init__(self, stage: int, widths: tuple[int, ...], settings: HnsGnnSettings) -> None:
        super().__init__()
        width = widths[stage]
        self.attention = ElementAttention(widths[stage + 1], width)
        self.skip = ConvNorm(width, width, 1, linear=True)
        self.mix = ConvNorm(width, width, 3)
        self.reasons = stage < settings.levels
        if self.reasons:
            self.border = BorderHead(width)
            self.gnn = StructureGnn(BORDER_WIDTH, width, STRIDES[stage], settings)

    def forward(self, deep: Tensor, shallow: Tensor) -> tuple[Tensor, list[Tensor]]:
        road = self.mix(self.skip(shallow).add_(self.attention(deep, shallow)).relu_())
        if not self.reasons:
            return road, []
        border, border_logits = self.border(road)
        return self.gnn(border, road), [border_logits]


class HnsGnn(nn.Module):
    def __init__(self, bands: int, outputs: int, settings: HnsGnnSettings) -> None:
        super().__init__()
        self.encoder = make_encoder(bands, settings)
        self.levels = nn.ModuleList(Level(stage, self.encoder.widths, settings) for stage in (2, 1, 0))
        self.refine = ConvNorm(self.encoder.widths[0], self.encoder.widths[0], 3)
        self.head = SubpixelHead(self.encoder.widths[0], outputs)

    def forward(self, image: Tensor) -> Output:
        encoded = self.encoder(image)
        road, *shallower = reversed(encoded.stages)
        borders, stages = [], []
        for level, shallow in zip(self.levels, shallower, strict=True):
            road, found = level(road, shallow)
            borders += found
            stages.append(road)
        road = self.refine(road)
        return Output(self.head(road), borders, [road, stages[1], stages[0], *encoded.pretrained])
