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
from numpy.typing import NDArray
from rasterio.windows import Window

from engine.errors import DeviceError
from engine.inference.tile_reader import TileImage
from engine.inference.tiles import Span
from engine.networks.strides import INPUT_MULTIPLE, OUTPUT_STRIDE
from engine.progress import Progress
from engine.rasters.bilinear import Bilinear, Planes, Taps
from engine.rasters.result import NODATA
from engine.runtimes.choice import load_runtimes
from engine.runtimes.runtime import Runtime
from engine.tasks.registry import TASKS
from engine.tasks.task import Layer

GPU_BATCH = 4
MIRRORS = ((2,), (3,), (2, 3))
STRIP_PIXELS = 1 << 17
"""Are decoded at a time, so that they stay in the cache."""


@dataclass(frozen=True)
class Block:
    window: Window
    layers: dict[Layer, NDArray[np.uint8]]


class Segmenter:
    """`segment` may be called from several threads."""

    def __init__(self, runtime: Runtime, *, flips: bool = False) -> None:
        """`flips` averages four mirror images, at four times the cost."""
        self.runtime, self.card, self.task, self.flips = runtime, runtime.card, TASKS[runtime.card.task], flips
        self.on_cpu = runtime.on_cpu
        self.fill = np.round(self.card.mean).astype(np.uint8)
        self.batch_size = 1 if self.on_cpu else GPU_BATCH
        # A GPU takes one batch at a time, while the other threads read.
        self._turn: AbstractContextManager[object] = nullcontext() if self.on_cpu else threading.Lock()

    def segment(self, images: Sequence[TileImage], layers: Collection[Layer], threads: int = 1) -> list[Block]:
        blocks = []
        for _, group in itertools.groupby(images, lambda image: image.pixels.shape):
            waiting = list(group)
            while batch := waiting[: self.batch_size]:
                try:
                    pixels = self.packed(batch)
                    with self._turn:
                        logits = self._logits(pixels, "borders" in layers, threads)
                    blocks += [self.block(*pair, layers) for pair in zip(batch, logits, strict=True)]
                    del waiting[: len(batch)]
                except RuntimeError as error:
                    # Apple's GPU has no error type of its own for this.
                    if type(error).__name__ != "OutOfMemoryError" and "out of memory" not in str(error):
                        raise
                    if len(batch) == 1:
                        raise DeviceError(
                            "The device has too little free memory for one tile. "
                            "Close what else uses it, or choose the device cpu."
                        ) from error
                    self.batch_size = len(batch) // 2
        return blocks

    def packed(self, images: Sequence[TileImage]) -> NDArray[np.uint8]:
        bands, height, width = images[0].pixels.shape
        # Two cells at least: after a first input of one, OpenVINO keeps a layout that spoils every later one.
        padded = [INPUT_MULTIPLE * max(2, math.ceil(side / INPUT_MULTIPLE)) for side in (height, width)]
        pixels = np.empty((len(images), bands, *padded), np.uint8)
        for image, slot in zip(images, pixels, strict=True):
            slot[:, height:] = slot[:, :, width:] = self.fill[:, None, None]
            slot[:, :height, :width] = image.pixels
        return pixels

    def _logits(self, pixels: NDArray[np.uint8], borders: bool, threads: int) -> Planes:
        run = functools.partial(self.runtime.logits, borders=borders, threads=threads)
        if not self.flips:
            return run(pixels)
        return sum((np.flip(run(np.flip(pixels, axes).copy()), axes) for axes in MIRRORS), run(pixels)) / np.float32(4)

    def block(self, image: TileImage, logits: Planes, layers: Collection[Layer]) -> Block:
        rows, columns = _taps(image.tile.rows, logits.shape[1]), _taps(image.tile.columns, logits.shape[2])
        out = {layer: np.empty(image.valid.shape, np.uint8) for layer in layers}
        height = max(1, STRIP_PIXELS // image.valid.shape[1])
        for part in (slice(first, first + height) for first in range(0, len(image.valid), height)):
            cells, taps = rows.part(part)
            strip = np.ascontiguousarray(logits[:, cells])
            for layer, target in out.items():
                target[part] = self.task.decode(strip, layer, self.card, Bilinear(taps, columns))
        if not image.valid.all():
            for values in out.values():
                values[~image.valid] = NODATA
        return Block(image.tile.keep, out)


def load_segmenter(path: Path, device: str, progress: Progress, *, flips: bool = False) -> Segmenter:
    """On the first of the devices."""
    return Segmenter(load_runtimes(path, device, progress)[0], flips=flips)


def load_segmenters(path: Path, device: str, progress: Progress) -> list[Segmenter]:
    """One for each of the devices. They are kept for the next job."""
    kept = _kept(path.resolve(), path.stat().st_mtime_ns, device)
    if not kept:
        kept[:] = map(Segmenter, load_runtimes(path, device, progress))
    return kept


@functools.lru_cache(maxsize=4)
def _kept(_path: Path, _changed: int, _device: str) -> list[Segmenter]:
    return []


def _taps(span: Span, cells: int) -> Taps:
    centres = (np.arange(len(span.keep)) + (span.keep.start + 0.5 - span.extent[0])) / span.step
    return Taps.at((span.size - centres if span.flipped else centres) / OUTPUT_STRIDE - 0.5, cells)
