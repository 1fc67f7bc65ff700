"""The four convolutional stages, at strides 4, 8, 16 and 32.

They are MobileNetV4-Conv-Small's, so that its ImageNet weights fit whole. That network is shallow at
the two fine strides, where roofs and roads are, so each of those gains a residual block.
"""

from torch import Tensor, nn

from engine.networks.encoders.base import STRIDES, AfterStage, Encoded, Encoder, unchanged
from engine.networks.layers import ConvNorm, Residual


class InvertedResidual(nn.Module):
    """Depthwise, expand, depthwise, project. A kernel of 0 leaves that depthwise layer out."""

    def __init__(self, inputs: int, outputs: int, first: int, hidden: int, second: int, stride: int = 1) -> None:
        super().__init__()
        self.dw_start = ConvNorm(inputs, inputs, first, groups=inputs, linear=True) if first else nn.Identity()
        self.pw_exp = ConvNorm(inputs, hidden, 1)
        self.dw_mid = ConvNorm(hidden, hidden, second, stride, groups=hidden) if second else nn.Identity()
        self.pw_proj = ConvNorm(hidden, outputs, 1, linear=True)
        self.keeps_shape = stride == 1

    def forward(self, x: Tensor) -> Tensor:
        y = self.pw_proj(self.dw_mid(self.pw_exp(self.dw_start(x))))
        return y.add_(x) if self.keeps_shape else y


class MobileNetEncoder(Encoder):
    def __init__(self, bands: int, width: float) -> None:
        super().__init__()
        unit = round(32 * width)
        self.widths = first, second, third, fourth = unit, 2 * unit, 3 * unit, 4 * unit
        self.stem = ConvNorm(bands, first, 3, 2)
        self.stages = nn.ModuleList(
            [
                nn.Sequential(ConvNorm(first, first, 3, 2), ConvNorm(first, first, 1), Residual(first)),
                nn.Sequential(ConvNorm(first, 3 * first, 3, 2), ConvNorm(3 * first, second, 1), Residual(second)),
                nn.Sequential(
                    InvertedResidual(second, third, 5, 3 * second, 5, stride=2),
                    *(InvertedResidual(third, third, 0, 2 * third, 3) for _ in range(4)),
                    InvertedResidual(third, third, 3, 4 * third, 0),
                ),
                nn.Sequential(
                    InvertedResidual(third, fourth, 3, 6 * third, 3, stride=2),
                    InvertedResidual(fourth, fourth, 5, 4 * fourth, 5),
                    InvertedResidual(fourth, fourth, 0, 4 * fourth, 5),
                    InvertedResidual(fourth, fourth, 0, 3 * fourth, 5),
                    *(InvertedResidual(fourth, fourth, 0, 4 * fourth, 3) for _ in range(2)),
                ),
            ]
        )

    def forward(self, image: Tensor, after_stage: AfterStage = unchanged) -> Encoded:
        x, features = self.stem(image), []
        for stride, stage in zip(STRIDES, self.stages, strict=True):
            x = after_stage(stride, stage(x))
            features.append(x)
        return Encoded(features)
