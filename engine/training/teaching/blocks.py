"""A raster's features, computed once for each block and kept."""

import itertools
import math
from collections import OrderedDict
from collections.abc import Collection, Hashable, Iterator
from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import NDArray
from rasterio.windows import Window, union
from torch import Tensor

from engine.inference.segmenter import Segmenter
from engine.inference.tile_reader import TileImage, read_tile
from engine.networks.strides import OUTPUT_STRIDE
from engine.networks.taught import Evidence
from engine.progress import Progress
from engine.runtimes.torch_runtime import TorchRuntime
from engine.training.teaching.lattice import Lattice, Place

CONTEXT = 16
"""Kept around a block: one cell of the coarsest features."""
MAX_KEPT = 160
"""Blocks, at about 2 MB each."""
SMALL_VIEW = 12
"""A view of so few blocks is computed with those around it, which its strokes will need."""


@dataclass(frozen=True)
class Block:
    window: Window
    evidence: Evidence
    corners: NDArray[np.float64]
    """The raster's column and row at the evidence's first corner, and at its last."""
    valid: NDArray[np.bool_]
    """Over the window, at about the model's pixel size."""

    def read(self, values: Tensor, points: NDArray[np.float64]) -> Tensor:
        """[channels, ...] from a map that covers the evidence, at [..., 2] columns and rows of the raster."""
        at = torch.from_numpy((points - self.corners[0]) * (2 / (self.corners[1] - self.corners[0])) - 1).float()
        found = F.grid_sample(values.float(), at.view(1, 1, -1, 2), padding_mode="border", align_corners=False)
        return found.view(values.shape[1], *points.shape[:-1])


class FeatureCache:
    def __init__(self, runtime: TorchRuntime) -> None:
        self.runtime, self.segmenter = runtime, Segmenter(runtime)
        self.card = runtime.card
        self._kept: OrderedDict[tuple[Hashable, Place], Block] = OrderedDict()

    def blocks(self, lattice: Lattice, places: Collection[Place], progress: Progress) -> Iterator[tuple[Place, Block]]:
        missing = [place for place in places if (lattice.name, place) not in self._kept]
        for place in set(places) - set(missing):
            self._kept.move_to_end((lattice.name, place))
            yield place, self._kept[lattice.name, place]
        done, by_tile = 0, itertools.groupby(sorted(missing, key=lattice.tile_of), lattice.tile_of)
        for group in (group for _, own in by_tile for group in _passes(list(own))):
            progress.advance(done / len(missing))
            done += len(group)
            for place, block in self._compute(lattice, group):
                self._kept[lattice.name, place] = block
                if len(self._kept) > MAX_KEPT:
                    self._kept.popitem(last=False)
                yield place, block

    def fill(self, lattice: Lattice, view: Window, progress: Progress) -> None:
        rows, columns = lattice.within(view)
        if len(rows) * len(columns) <= SMALL_VIEW:
            rows, columns = lattice.rows.widened(rows), lattice.columns.widened(columns)
        for _ in self.blocks(lattice, list(itertools.product(rows, columns)), progress):
            pass

    def _compute(self, lattice: Lattice, places: list[Place]) -> list[tuple[Place, Block]]:
        windows = [lattice.window(place) for place in places]
        image = read_tile(lattice.imagery, lattice.part(union(*windows)), self.segmenter.fill)
        pixels = torch.from_numpy(self.segmenter.packed([image]))
        mean, spread = (torch.tensor(each)[:, None, None] for each in (self.card.mean, self.card.std))
        with torch.no_grad():
            output = self.runtime.output(pixels)
            evidence = Evidence.of(((pixels - mean) / spread).to(output.logits.device), output, self.card.even_odds)
        return [(place, _cut(image, evidence, window)) for place, window in zip(places, windows, strict=True)]


def _passes(places: list[Place]) -> list[list[Place]]:
    """The cheapest groups that halving finds. A pass through the network takes their box and a block around it."""
    if len(places) == 1:
        return [places]
    axis = int(np.ptp(places, axis=0).argmax())
    middle = np.mean([end(place[axis] for place in places) for end in (min, max)])
    halves = ([place for place in places if (place[axis] < middle) == low] for low in (True, False))
    ways = [places], [group for half in halves for group in _passes(half)]
    return min(ways, key=lambda way: sum((np.ptp(group, axis=0) + 3).prod() for group in way))


def _cut(image: TileImage, evidence: Evidence, window: Window) -> Block:
    tile, (height, width) = image.tile, (OUTPUT_STRIDE * side for side in evidence.probability.shape[2:])
    cuts, corners = [], []
    for span, ends, length in zip((tile.rows, tile.columns), window.toranges(), (height, width), strict=True):
        origin, step = (span.extent[1], -span.step) if span.flipped else (span.extent[0], span.step)
        low, high = sorted((end - origin) / step / CONTEXT for end in ends)
        cuts.append((max(CONTEXT * (math.floor(low) - 1), 0), min(CONTEXT * (math.ceil(high) + 1), length)))
        corners.append([origin + step * end for end in cuts[-1]])

    def part(values: Tensor) -> Tensor:
        stride = height // values.shape[2]
        rows, columns = (slice(first // stride, last // stride) for first, last in cuts)
        return values[:, :, rows, columns].to("cpu", copy=True)

    within = Window(window.col_off - tile.keep.col_off, window.row_off - tile.keep.row_off, window.width, window.height)
    valid = image.valid[within.toslices()]
    thinned = valid[:: max(1, int(tile.rows.step)), :: max(1, int(tile.columns.step))].copy()
    kept = Evidence(part(evidence.probability), [part(each) for each in evidence.maps])
    return Block(window, kept, np.array(corners[::-1]).T, thinned)
