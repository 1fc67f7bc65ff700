"""The four convolutional stages, at strides 4, 8, 16 and 32.

They are MobileNetV4-Conv-Small's, so that its ImageNet weights fit whole. That network is shallow at
the two fine strides, where roofs and roads are, so each of those gains a residual block.
"""

from torch import Tensor, nn

from engine.networks.layers import ConvNorm, Residual

WIDTHS = (32, 64, 96, 128)
STRIDES = (4, 8, 16, 32)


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
        return x + y if self.keeps_shape else y


class Encoder(nn.Module):
    def __init__(self, bands: int) -> None:
        super().__init__()
        self.stem = ConvNorm(bands, 32, 3, 2)
        self.stages = nn.ModuleList(
            [
                nn.Sequential(ConvNorm(32, 32, 3, 2), ConvNorm(32, 32, 1), Residual(32)),
                nn.Sequential(ConvNorm(32, 96, 3, 2), ConvNorm(96, 64, 1), Residual(64)),
                nn.Sequential(
                    InvertedResidual(64, 96, 5, 192, 5, stride=2),
                    *(InvertedResidual(96, 96, 0, 192, 3) for _ in range(4)),
                    InvertedResidual(96, 96, 3, 384, 0),
                ),
                nn.Sequential(
                    InvertedResidual(96, 128, 3, 576, 3, stride=2),
                    InvertedResidual(128, 128, 5, 512, 5),
                    InvertedResidual(128, 128, 0, 512, 5),
                    InvertedResidual(128, 128, 0, 384, 5),
                    *(InvertedResidual(128, 128, 0, 512, 3) for _ in range(2)),
                ),
            ]
        )

    def forward(self, image: Tensor) -> list[Tensor]:
        x, features = self.stem(image), []
        for stage in self.stages:
            x = stage(x)
            features.append(x)
        return features
