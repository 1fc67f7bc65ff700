"""The least that a network must be."""

from torch import nn

from engine.networks.encoders import make_encoder
from engine.networks.layers import SubpixelHead
from engine.networks.output import Output


class TinyNetwork(nn.Module):
    def __init__(self, bands, outputs, settings):
        super().__init__()
        self.encoder = make_encoder(bands, settings)
        self.head = SubpixelHead(self.encoder.widths[0], outputs)

    def forward(self, image):
        stages = self.encoder(image).stages
        return Output(self.head(stages[0]), features=stages[:3])
