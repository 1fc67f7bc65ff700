"""Convolutional pieces that both networks use."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from engine.networks.depthwise import Depthwise


class ConvNorm(nn.Module):
    """Convolution, batch norm and, unless `linear`, ReLU."""

    def __init__(
        self, inputs: int, outputs: int, kernel: int, stride: int = 1, *, groups: int = 1, linear: bool = False
    ) -> None:
        super().__init__()
        kind = Depthwise if groups > 1 else nn.Conv2d
        self.conv = kind(inputs, outputs, kernel, stride, kernel // 2, groups=groups, bias=False)
        self.bn: nn.Module = nn.BatchNorm2d(outputs)
        self.linear = linear

    def forward(self, x: Tensor) -> Tensor:
        x = self.bn(self.conv(x))
        return x if self.linear else x.relu_()

    def starting_at(self, size: float) -> "ConvNorm":
        """Start small, so that a residual branch leaves pretrained features much as they are."""
        nn.init.constant_(self.bn.get_parameter("weight"), size)
        return self

    def fold(self) -> None:
        """Merge the batch norm into the convolution, for inference."""
        if isinstance(bn := self.bn, nn.BatchNorm2d):
            statistics = (bn.get_buffer("running_mean"), bn.get_buffer("running_var"), bn.eps, bn.weight, bn.bias)
            self.conv.weight, self.conv.bias = nn.utils.fuse_conv_bn_weights(self.conv.weight, None, *statistics)
            self.bn = nn.Identity()


class Residual(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.first = ConvNorm(width, width, 3)
        self.second = ConvNorm(width, width, 3, linear=True).starting_at(0)

    def forward(self, x: Tensor) -> Tensor:
        return self.second(self.first(x)).add_(x)


class SubpixelHead(nn.Module):
    """Logits at twice the resolution of the features."""

    def __init__(self, width: int, outputs: int) -> None:
        super().__init__()
        self.conv = nn.Conv2d(width, outputs * 4, 3, padding=1)
        # Four equal sub-pixels to begin with: unequal ones leave a chequerboard.
        with torch.no_grad():
            for parameter in self.conv.parameters():
                parameter.copy_(parameter[::4].repeat_interleave(4, dim=0))

    def forward(self, x: Tensor) -> Tensor:
        if torch.jit.is_tracing():
            return F.pixel_shuffle(self.conv(x), 2)
        # A pixel shuffle, with planes as its result. torch's own takes three times as long on channels-last.
        cells = self.conv(x).unflatten(1, (-1, 2, 2))
        return cells.permute(0, 1, 4, 2, 5, 3).contiguous().flatten(4).flatten(2, 3)


def upsample(x: Tensor, factor: int = 2) -> Tensor:
    return x if factor == 1 else F.interpolate(x, scale_factor=factor, mode="bilinear")


def pool(x: Tensor, factor: int) -> Tensor:
    return x if factor == 1 else F.avg_pool2d(x, factor)
