"""A raster cut into small blocks along a prediction's own tiles, so that a block maps as the whole raster does."""

import copy
import itertools
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray
from rasterio.windows import Window

from engine.inference.stream import Stream
from engine.inference.tiles import Span, Tile

SIDE = 256
"""Of a block, in the model's pixels. Those at a tile's edge are smaller."""

Place = tuple[int, int]
"""A block's row and column."""


class Axis:
    def __init__(self, spans: Sequence[Span]) -> None:
        starts = [_block_starts(span) for span in spans]
        self.edges = np.r_[*starts, spans[-1].keep.stop]
        self.tiles = np.repeat(np.arange(len(spans)), [len(each) for each in starts])
        """The tile that each block is in."""

    def __len__(self) -> int:
        return len(self.tiles)

    def blocks(self, first: float, last: float) -> range:
        return range(self.edges[1:].searchsorted(first, "right"), self.edges[:-1].searchsorted(last))

    def widened(self, blocks: range) -> range:
        return range(max(blocks.start - 1, 0), min(blocks.stop + 1, len(self)))


def _block_starts(span: Span) -> NDArray[np.intp]:
    steps = np.arange(SIDE, span.size, SIDE) * span.step
    inner = np.round(span.extent[1] - steps[::-1] if span.flipped else span.extent[0] + steps).astype(int)
    return np.r_[span.keep.start, inner[(inner > span.keep.start) & (inner < span.keep.stop)]]


class Lattice:
    def __init__(self, stream: Stream, name: Hashable) -> None:
        """`name` is the same for as long as the raster and the way it is read are."""
        self.stream, self.imagery, self.name, tiling = stream, stream.imagery, name, stream.tiling()
        self.rows, self.columns = Axis(tiling.rows), Axis(tiling.columns)

    def window(self, first: Place, last: Place | None = None) -> Window:
        (top, left), (bottom, right) = first, last or first
        rows, columns = self.rows.edges[[top, bottom + 1]], self.columns.edges[[left, right + 1]]
        return Window.from_slices(rows.tolist(), columns.tolist())

    def within(self, window: Window) -> tuple[range, range]:
        rows, columns = window.toranges()
        return self.rows.blocks(*rows), self.columns.blocks(*columns)

    def around(self, place: Place) -> Iterator[Place]:
        row, column = place
        return itertools.product(
            self.rows.widened(range(row, row + 1)), self.columns.widened(range(column, column + 1))
        )

    def tile_of(self, place: Place) -> Place:
        return int(self.rows.tiles[place[0]]), int(self.columns.tiles[place[1]])

    def part(self, window: Window) -> Tile:
        """What the network must see to map these blocks, which are all of one tile."""
        stream = copy.copy(self.stream)
        # Less a pixel all round, or a block's rounded edge would take in a further block of context.
        inset = [(first + 1, last - 1) if last - first > 2 else (first, last) for first, last in window.toranges()]
        stream.window = Window.from_slices(*inset)
        (tile,), (rows, columns) = stream.tiling(), window.toranges()
        return Tile(replace(tile.rows, keep=range(*rows)), replace(tile.columns, keep=range(*columns)))
