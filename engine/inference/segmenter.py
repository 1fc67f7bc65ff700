"""A runtime and its task, made ready for inference: tiles in, 8-bit layers on the raster's grid out."""

import functools
import itertools
import math
import threading
from collections.abc import Collection, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from rasterio.windows import Window
from torch import Tensor

from engine.errors import DeviceError
from engine.inference.tile_reader import TileImage
from engine.inference.tiles import Span
from engine.models import file as model_file
from engine.networks.layers import INPUT_MULTIPLE, OUTPUT_STRIDE
from engine.progress import Progress
from engine.rasters.result import NODATA
from engine.runtimes.device import Device, device_names
from engine.runtimes.runtime import Runtime
from engine.runtimes.torch_runtime import TorchRuntime
from engine.tasks.registry import TASKS
from engine.tasks.task import Layer

GPU_BATCH = 4
MIRRORS = ([2], [3], [2, 3])


@dataclass(frozen=True)
class Block:
    window: Window
    layers: dict[Layer, NDArray[np.uint8]]


class Segmenter:
    """`segment` may be called from several threads."""

    def __init__(self, runtime: Runtime, *, flips: bool = False) -> None:
        """`flips` averages four mirror images, at four times the cost."""
        self.runtime, self.card, self.task, self.flips = runtime, runtime.card, TASKS[runtime.card.task], flips
        self.on_cpu = runtime.place.type == "cpu"
        self.fill = np.round(self.card.mean).astype(np.uint8)
        self.batch_size = 1 if self.on_cpu else GPU_BATCH
        # A GPU takes one batch at a time, while the other threads read.
        self._turn: AbstractContextManager[object] = nullcontext() if self.on_cpu else threading.Lock()

    @torch.inference_mode()
    def segment(self, images: Sequence[TileImage], layers: Collection[Layer]) -> list[Block]:
        blocks = []
        for _, group in itertools.groupby(images, lambda image: image.pixels.shape):
            waiting = list(group)
            while batch := waiting[: self.batch_size]:
                try:
                    pixels = self.packed(batch)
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

    def packed(self, images: Sequence[TileImage]) -> Tensor:
        bands, height, width = images[0].pixels.shape
        padded = [INPUT_MULTIPLE * math.ceil(side / INPUT_MULTIPLE) for side in (height, width)]
        pixels = torch.empty(
            len(images), bands, *padded, dtype=torch.uint8, pin_memory=self.runtime.place.type == "cuda"
        )
        for image, slot in zip(images, pixels.numpy(), strict=True):
            slot[:] = self.fill[:, None, None]
            slot[:, :height, :width] = image.pixels
        return pixels

    def _logits(self, pixels: Tensor, borders: bool) -> Tensor:
        logits = self.runtime.logits(pixels, borders=borders)
        if self.flips:
            mirrored = (self.runtime.logits(pixels.flip(axes), borders=borders).flip(axes) for axes in MIRRORS)
            logits = sum(mirrored, logits) / 4
        return self.task.calibrated(logits, self.card)

    def _block(self, image: TileImage, logits: Tensor, layers: Collection[Layer]) -> Block:
        tile, logits = image.tile, logits.contiguous()
        columns = _taps(tile.columns, logits.shape[2], logits.device)
        above, below, weight = _taps(tile.rows, logits.shape[1], logits.device)
        out = {layer: torch.empty(image.valid.shape, dtype=torch.uint8, device=logits.device) for layer in layers}
        # On a CPU, strips that fit its cache. On a GPU, few launches.
        height = max(1, (1 << (17 if self.on_cpu else 23)) // image.valid.shape[1])
        for first in range(0, len(weight), height):
            part = slice(first, first + height)
            strip = logits.index_select(1, above[part]).lerp_(logits.index_select(1, below[part]), weight[part, None])
            left, right = (strip.gather(2, taps.expand(*strip.shape[:2], -1)) for taps in columns[:2])
            strip = left.lerp_(right, columns[2])
            for layer, target in out.items():
                target[part] = self.task.decode(strip, layer, self.card)
        arrays = {layer: values.cpu().numpy() for layer, values in out.items()}
        if not image.valid.all():
            for values in arrays.values():
                values[~image.valid] = NODATA
        return Block(tile.keep, arrays)


def load_segmenter(path: Path, device: str, progress: Progress, *, flips: bool = False) -> Segmenter:
    return Segmenter(TorchRuntime(model_file.load(path, progress), Device(device)), flips=flips)


def load_segmenters(path: Path, device: str, progress: Progress) -> list[Segmenter]:
    """One for each of the devices. They are kept for the next job."""
    kept = _kept(path.resolve(), path.stat().st_mtime_ns, device)
    if not kept:
        kept[:] = [load_segmenter(path, name, progress) for name in device_names(device)]
    return kept


@functools.lru_cache(maxsize=4)
def _kept(_path: Path, _changed: int, _device: str) -> list[Segmenter]:
    return []


def _taps(span: Span, cells: int, place: torch.device) -> tuple[Tensor, Tensor, Tensor]:
    """For each kept pixel of the raster, the two cells of logits around its centre and the second's weight."""
    centres = (torch.arange(len(span.keep)) + (span.keep.start + 0.5 - span.extent[0])) / span.step
    position = ((span.size - centres if span.flipped else centres) / OUTPUT_STRIDE - 0.5).clamp_(0, cells - 1).to(place)
    before = position.long()
    return before, (before + 1).clamp_max_(cells - 1), position - before
