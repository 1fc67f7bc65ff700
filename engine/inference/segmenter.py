"""A model made ready for inference: tiles in, 8-bit layers on the raster's grid out."""

import itertools
import math
import threading
from collections.abc import Collection, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import Literal

import numpy as np
import torch
from numpy.typing import NDArray
from rasterio.windows import Window
from torch import Tensor

from engine.errors import DeviceError
from engine.inference.tile_reader import TileImage
from engine.inference.tiles import Span
from engine.models.file import Model
from engine.networks.layers import INPUT_MULTIPLE, OUTPUT_STRIDE, ConvNorm
from engine.rasters.result import NODATA
from engine.runtimes.device import Device

Layer = Literal["classes", "confidence", "borders"]
GPU_BATCH = 4


@dataclass(frozen=True)
class Block:
    window: Window
    layers: dict[Layer, NDArray[np.uint8]]


class Segmenter:
    """`segment` may be called from several threads."""

    def __init__(self, model: Model, device: Device, *, flips: bool = False) -> None:
        """Takes the network over, and changes it. `flips` averages four mirror images, at four times the cost."""
        self.card, self.device, self.flips = model.card, device, flips
        network = model.network.eval().requires_grad_(False)
        for module in list(network.modules()):
            if isinstance(module, ConvNorm):
                module.fold()
        self.network = network.to(device.place, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.fill = np.round(self.card.mean).astype(np.uint8)
        self.mean, self.std = (
            torch.tensor(each, device=device.place)[:, None, None] for each in (self.card.mean, self.card.std)
        )
        self.values = torch.tensor([float(each.value) for each in self.card.classes], device=device.place)
        self.has_borders = self.card.task == "roads" and self.card.settings["levels"] > 0
        self.batch_size = 1 if device.is_cpu else GPU_BATCH
        # A GPU takes one batch at a time, while the other threads read.
        self._turn: AbstractContextManager[object] = nullcontext() if device.is_cpu else threading.Lock()

    @torch.inference_mode()
    def segment(self, images: Sequence[TileImage], layers: Collection[Layer]) -> list[Block]:
        blocks = []
        for _, group in itertools.groupby(images, lambda image: image.pixels.shape):
            waiting = list(group)
            while batch := waiting[: self.batch_size]:
                try:
                    pixels = self._packed(batch)
                    with self._turn:
                        logits = self._logits(pixels, "borders" in layers)
                        blocks += [self._block(*pair, layers) for pair in zip(batch, logits, strict=True)]
                    del waiting[: len(batch)]
                except RuntimeError as error:
                    # Apple's GPU has no error type of its own for this.
                    if not isinstance(error, torch.OutOfMemoryError) and "out of memory" not in str(error):
                        raise
                    if len(batch) == 1:
                        raise DeviceError(
                            "The device has too little free memory for one tile. "
                            "Close what else uses it, or choose the device cpu."
                        ) from error
                    self.batch_size = len(batch) // 2
        return blocks

    def _packed(self, images: Sequence[TileImage]) -> Tensor:
        bands, height, width = images[0].pixels.shape
        padded = [INPUT_MULTIPLE * math.ceil(side / INPUT_MULTIPLE) for side in (height, width)]
        pixels = torch.empty(
            len(images), bands, *padded, dtype=torch.uint8, pin_memory=self.device.place.type == "cuda"
        )
        for image, slot in zip(images, pixels.numpy(), strict=True):
            slot[:] = self.fill[:, None, None]
            slot[:, :height, :width] = image.pixels
        return pixels

    def _logits(self, pixels: Tensor, borders: bool) -> Tensor:
        batch = pixels.to(self.device.place).float().sub_(self.mean).div_(self.std)
        logits = self.forward(batch, borders)
        if self.flips:
            logits = (
                sum((self.forward(batch.flip(axes), borders).flip(axes) for axes in ([2], [3], [2, 3])), logits) / 4
            )
        return logits

    def forward(self, batch: Tensor, borders: bool = False) -> Tensor:
        """For roads, a channel that is positive on roads, and then perhaps one that is on borders."""
        with self.device.autocast():
            output = self.network(batch.contiguous(memory_format=torch.channels_last))
        logits = output.logits.float()
        if self.card.task == "roads":
            logits = logits - math.log(self.card.threshold / (1 - self.card.threshold))
        return torch.cat([logits, output.borders[-1].float()], 1) if borders else logits

    def _block(self, image: TileImage, logits: Tensor, layers: Collection[Layer]) -> Block:
        tile, logits = image.tile, logits.contiguous()
        columns = _taps(tile.columns, logits.shape[2], logits.device)
        above, below, weight = _taps(tile.rows, logits.shape[1], logits.device)
        out = {layer: torch.empty(image.valid.shape, dtype=torch.uint8, device=logits.device) for layer in layers}
        # On a CPU, strips that fit its cache. On a GPU, few launches.
        height = max(1, (1 << (17 if self.device.is_cpu else 23)) // image.valid.shape[1])
        for first in range(0, len(weight), height):
            part = slice(first, first + height)
            strip = logits.index_select(1, above[part]).lerp_(logits.index_select(1, below[part]), weight[part, None])
            left, right = (strip.gather(2, taps.expand(*strip.shape[:2], -1)) for taps in columns[:2])
            strip = left.lerp_(right, columns[2])
            for layer, target in out.items():
                target[part] = self._layer(strip, layer)
        arrays = {layer: values.cpu().numpy() for layer, values in out.items()}
        if not image.valid.all():
            for values in arrays.values():
                values[~image.valid] = NODATA
        return Block(tile.keep, arrays)

    def _layer(self, logits: Tensor, layer: Layer) -> Tensor:
        if self.card.task == "roads":
            if layer == "confidence":
                # Rounding must not lift a pixel to 50: that and above is exactly the road mask.
                return torch.minimum((logits[0].sigmoid() * 100).floor_(), logits[0].sign().clamp_min_(0) * 51 + 49)
            return logits[1 if layer == "borders" else 0].sign().clamp_min_(0)
        behind = logits - logits.amax(0)
        if layer == "confidence":
            return (100 / behind.exp_().sum(0)).round_()
        # The winner's value. torch's argmax over the first axis is ten times slower.
        return torch.add(self.values[:, None, None], behind.sign_(), alpha=256).amax(0)


def _taps(span: Span, cells: int, place: torch.device) -> tuple[Tensor, Tensor, Tensor]:
    """For each kept pixel of the raster, the two cells of logits around its centre and the second's weight."""
    kept = span.keep_in_read
    centres = (torch.arange(kept.start, kept.stop) + 0.5) * (span.size / len(span.read))
    position = ((span.size - centres if span.flipped else centres) / OUTPUT_STRIDE - 0.5).clamp_(0, cells - 1).to(place)
    before = position.long()
    return before, (before + 1).clamp_max_(cells - 1), position - before
