"""Streaming a raster through a model, with several tiles under way at once."""

import itertools
from collections.abc import Collection, Generator
from contextlib import closing
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
import torch
from numpy.typing import NDArray
from rasterio.windows import Window

from engine.inference.segmenter import Block, Layer, Segmenter
from engine.inference.tile_reader import read_tile
from engine.inference.tiles import Tile, Tiling, scales, spans
from engine.parallel import MOST_LANES, ordered_map
from engine.rasters.cache import block_cache
from engine.rasters.imagery import Imagery
from engine.rasters.result import NODATA

if TYPE_CHECKING:
    from engine.rasters.area import Area


class Stream:
    def __init__(
        self, imagery: Imagery, segmenter: Segmenter, area: "Area | None" = None, window: Window | None = None
    ) -> None:
        self.imagery, self.segmenter, self.area = imagery, segmenter, area
        grid = imagery.grid
        self.window = area.window if area else window or grid.window
        self.pixel_size_m = imagery.pixel_size_m(self.window)
        self.scales = scales(self.pixel_size_m, segmenter.card.pixel_size_m)

    def tiling(self) -> Tiling:
        grid = self.imagery.grid
        rows, columns = (range(*each) for each in self.window.toranges())
        # A mirrored grid is shown to the network north-up, so that it gets the same map.
        south_up, east_left = grid.transform.e > 0 and not grid.transform.is_identity, grid.transform.a < 0
        return Tiling(
            spans(rows, grid.height, self.scales[0], south_up), spans(columns, grid.width, self.scales[1], east_left)
        )

    def blocks(self, layers: Collection[Layer]) -> Generator[tuple[list[Block], float], None, None]:
        """Finished blocks in row order, with the share of the work done. Empty tiles give no block."""
        tiling, threads = self.tiling(), torch.get_num_threads()
        # A core to each tile is faster than all cores on one.
        lanes = min(MOST_LANES, threads, len(tiling))
        tiles, finished = iter(tiling), 0
        batches = iter(lambda: list(itertools.islice(tiles, self.segmenter.batch_size)), [])
        results = ordered_map(
            lambda batch: (self._map(batch, layers), len(batch)), batches, lanes, lambda: _use_threads(threads // lanes)
        )
        try:
            with block_cache(self.imagery.dataset, max(len(span.read) for span in tiling.rows)), closing(results):
                for blocks, count in results:
                    finished += count
                    yield blocks, finished / len(tiling)
        finally:
            torch.set_num_threads(threads)

    def within(self, block: Block) -> Window:
        """A block's place in the result, which covers only `window`."""
        at = block.window
        return Window(at.col_off - self.window.col_off, at.row_off - self.window.row_off, at.width, at.height)

    def whole(self, layer: Layer) -> NDArray[np.uint8]:
        """One layer in memory, for images of a dataset's size."""
        values = np.full((self.window.height, self.window.width), NODATA, np.uint8)
        for blocks, _ in self.blocks([layer]):
            for block in blocks:
                values[self.within(block).toslices()] = block.layers[layer]
        return values

    def _map(self, tiles: list[Tile], layers: Collection[Layer]) -> list[Block]:
        images = [
            read_tile(self.imagery, tile, self.segmenter.fill)
            for tile in tiles
            if not self.area or self.area.touches(tile.keep)
        ]
        if self.area:
            images = [replace(each, valid=each.valid & (self.area.read(each.tile.keep) > 0)) for each in images]
        return self.segmenter.segment([image for image in images if image.valid.any()], layers)


def _use_threads(count: int) -> None:
    torch.get_num_threads()  # torch sets a thread up on first use, and would undo the next line then
    torch.set_num_threads(count)
