"""MobileNet for edges, with a frozen DINOv2-small for what things are."""

from pathlib import Path

import torch
from torch import Tensor, nn

from engine.networks.branch import Branch
from engine.networks.encoders.base import AfterStage, Encoded, unchanged
from engine.networks.encoders.dinov2 import PATCH, WINDOW, shared_dinov2
from engine.networks.encoders.mobilenet import MobileNetEncoder
from engine.networks.layers import ConvNorm

TOKEN_WIDTH = 384
TAPPED_BLOCKS = (4, 6, 8)
"""Eight of the twelve blocks are what the speed budget allows."""
DROPPED_SHARE = 0.4
"""Of training crops, which see only the tokens at their stride. MobileNet's own features travel badly."""


class HybridEncoder(MobileNetEncoder):
    alignment = WINDOW
    frozen = "dinov2-small"

    def __init__(self, bands: int, width: float) -> None:
        super().__init__(bands, width)
        joined = self.widths[2]
        self.adapter = nn.Sequential(
            ConvNorm(TOKEN_WIDTH * len(TAPPED_BLOCKS), 2 * joined, 1),
            ConvNorm(2 * joined, 2 * joined, 3),
            ConvNorm(2 * joined, joined, 1, linear=True),
        )
        self.branch = Branch()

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

        def join(stride: int, x: Tensor) -> Tensor:
            if stride == PATCH:
                joined = self.branch(x, self.adapter(torch.cat(tokens, 1)))
                dropped = torch.rand(len(x), 1, 1, 1, device=x.device) < DROPPED_SHARE if self.training else None
                x = joined if dropped is None else joined - x * dropped
            return after_stage(stride, x)

        return Encoded(super().forward(image, join).stages, tokens[-1:])
