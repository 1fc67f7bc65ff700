"""MobileNet for edges, with a frozen DINOv2-small for what things are."""

from pathlib import Path

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from engine.networks.branch import Branch
from engine.networks.encoders.base import STRIDES, AfterStage, Encoded, unchanged
from engine.networks.encoders.dinov2 import PATCH, WINDOW, shared_dinov2
from engine.networks.encoders.mobilenet import MobileNetEncoder
from engine.networks.layers import ConvNorm, Residual

TOKEN_WIDTH = 384
TAPPED_BLOCKS = (4, 6, 8)
"""Eight of the twelve blocks are what the speed budget allows."""
DROPPED_SHARE = 0.3
"""Of training crops, which see only the tokens at their stride. MobileNet's own features travel badly."""


class Join(nn.Module):
    """Adds the tokens to one stage. A token knows where things lie within it, so it gives each finer cell its own."""

    def __init__(self, inputs: int, width: int, stride: int) -> None:
        super().__init__()
        self.cells = PATCH // stride
        self.project = ConvNorm(inputs, width * self.cells**2, 1, linear=True).starting_at(0.5 / self.cells)
        self.branch = Branch()
        # Equal cells to begin with: unequal ones leave a chequerboard.
        kernels = self.project.conv.weight.detach()
        kernels.copy_(kernels[:: self.cells**2].repeat_interleave(self.cells**2, 0))

    def forward(self, x: Tensor, tokens: Tensor) -> Tensor:
        return self.branch(x, F.pixel_shuffle(self.project(tokens), self.cells))


class HybridEncoder(MobileNetEncoder):
    alignment = WINDOW
    frozen = "dinov2-small"

    def __init__(self, bands: int, width: float) -> None:
        super().__init__(bands, width)
        hidden = 2 * self.widths[2]
        self.adapter = nn.Sequential(ConvNorm(TOKEN_WIDTH * len(TAPPED_BLOCKS), hidden, 1), Residual(hidden))
        self.joins = nn.ModuleList(Join(hidden, *each) for each in zip(self.widths[:3], STRIDES, strict=False))

    def load_frozen(self, path: Path) -> None:
        self.frozen_path = path

    def frozen_weights(self) -> dict[str, Tensor]:
        blocks = shared_dinov2(self.frozen_path, max(TAPPED_BLOCKS), torch.device("cpu"), torch.float32).blocks
        return {
            f"dinov2.{row}.{column}": layer[0] for row, block in enumerate(blocks) for column, layer in enumerate(block)
        }

    def forward(self, image: Tensor, after_stage: AfterStage = unchanged) -> Encoded:
        kind = image.device.type
        dtype = torch.get_autocast_dtype(kind) if torch.is_autocast_enabled(kind) else image.dtype
        tokens = shared_dinov2(self.frozen_path, max(TAPPED_BLOCKS), image.device, dtype).tokens(image, TAPPED_BLOCKS)
        adapted = self.adapter(torch.cat(tokens, 1))

        def join(stride: int, x: Tensor) -> Tensor:
            if stride == PATCH:
                joined = self.joins[2](x, adapted)
                dropped = torch.rand(len(x), 1, 1, 1, device=x.device) < DROPPED_SHARE if self.training else None
                x = joined if dropped is None else joined - x * dropped
            return after_stage(stride, x)

        x4, x8, *coarser = super().forward(image, join).stages
        return Encoded([self.joins[0](x4, adapted), self.joins[1](x8, adapted), *coarser], tokens[-1:])
