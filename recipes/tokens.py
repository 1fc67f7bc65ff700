"""DINOv2-base's tokens of the training images, kept on disk for the probe."""

import math
import zlib
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F

from engine.models.downloads import Download
from engine.networks.encoders.dinov2 import PATCH, WINDOW, Dinov2
from recipes.sources import Source

DINOV2_BASE = Download(
    "DINOv2-base",
    "facebook/dinov2-base",
    "f9e44c814b77203eaa57a6bdbbd535f21ede1415",  # pragma: allowlist secret
    "d73036b56966966d07975d696bde331762f37297e2f095de8cea0040c3aa0841",  # pragma: allowlist secret
    346_345_912,
)
BLOCKS = (7, 12)
MEAN, STD = torch.tensor([124.0, 116, 104])[:, None, None], torch.tensor([58.4, 57.1, 57.4])[:, None, None]
FINEST_M = 0.4
SEEN_SHARE = {"massachusetts": 0.25, "dubai": 0.3, "usa": 0.5, "vegas": 0.6, "more-roads": 0.0}
"""Of the large groups' windows, besides those that hold a labelled square. The first model labels the rest."""


def write_tokens(source: Source, dinov2: Dinov2, out: Path) -> None:
    """[rows, columns, channels] over the whole image, and NaN where it was not seen."""
    pixels, valid, metres = source.read()
    # A chip is one window however small, so reducing it would save nothing.
    scale = min(1, max(metres / FINEST_M, WINDOW / min(valid.shape)))
    rows, columns = (max(1, round(side * scale / WINDOW)) for side in valid.shape)
    image = ((torch.from_numpy(pixels) - MEAN) / STD * torch.from_numpy(valid))[None]
    image = F.interpolate(image, (rows * WINDOW, columns * WINDOW), mode="bilinear", antialias=True)
    seen = np.random.default_rng(zlib.crc32(source.name.encode())).random((rows, columns)) < SEEN_SHARE.get(
        source.group, 1
    )
    for square in source.squares:
        seen[square.rows.start * rows // valid.shape[0], square.columns.start * columns // valid.shape[1]] = True
    seen &= F.adaptive_avg_pool2d(torch.from_numpy(valid)[None].float(), (rows, columns))[0].numpy() > 0.2
    if not seen.any():
        return
    windows = image[0].unflatten(1, (rows, -1)).unflatten(3, (columns, -1)).permute(1, 3, 0, 2, 4)
    found = torch.cat(dinov2.tokens(windows[torch.from_numpy(seen)], BLOCKS), 1).permute(0, 2, 3, 1)
    side = WINDOW // PATCH
    tokens = np.full((rows, columns, side, side, found.shape[-1]), math.nan, np.float16)
    tokens[seen] = found.half().numpy()
    np.save(out, tokens.swapaxes(1, 2).reshape(rows * side, columns * side, -1))
