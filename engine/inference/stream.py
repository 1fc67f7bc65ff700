"""Streaming a raster through a model, with several tiles under way at once."""

import itertools
from collections.abc import Collection, Generator, Iterator, Sequence
from contextlib import closing
from typing import TYPE_CHECKING

import numpy as np
import psutil
from numpy.typing import NDArray
from rasterio.windows import Window

from engine import parallel
from engine.inference.segmenter import Block, Segmenter
from engine.inference.tile_reader import read_tile
from engine.inference.tiles import CENTRE, MARGIN, Tile, Tiling, scales, spans_in_layer
from engine.memory import return_memory
from engine.progress import Progress
from engine.rasters.cache import block_cache, rows_that_fit
from engine.rasters.detail import is_enlarged
from engine.rasters.imagery import Imagery
from engine.rasters.result import NODATA
from engine.tasks.task import Layer

if TYPE_CHECKING:
    from engine.rasters.area import Area

TILES_BETWEEN_TRIMS = 6
TILE_BYTES = 600 << 20
"""The most that one tile needs on a CPU."""
MIN_GPU_THREADS, MAX_GPU_THREADS = 3, 8
"""For each GPU. While one thread has it, the others read."""

Finished = Generator[tuple[list[Block], int], None, None]
"""Blocks, and the number of tiles that they are from. An empty tile gives no block."""


class Stream:
    def __init__(
        self,
        imagery: Imagery,
        *segmenters: Segmenter,
        area: "Area | None" = None,
        window: Window | None = None,
        cores: int | None = None,
    ) -> None:
        """There is one segmenter for each device, all of one model."""
        self.imagery, self.segmenters, self.area, self.card = imagery, segmenters, area, segmenters[0].card
        self.cores = cores or parallel.cores()
        self.window = area.window if area else window or imagery.grid.window
        self.pixel_size_m = imagery.pixel_size_m(self.window)
        finest, coarsest = self.card.pixel_size_m
        if self.pixel_size_m and finest < coarsest and not segmenters[0].task.gains_from_enlargement:
            finest = coarsest if is_enlarged(imagery, coarsest / max(self.pixel_size_m)) else finest
        self.scales = scales(self.pixel_size_m, (finest, coarsest))

    @property
    def place(self) -> str:
        return " and ".join(str(each.runtime) for each in self.segmenters)

    def tiling(self) -> Tiling:
        grid = self.imagery.grid
        rows, columns = (range(*each) for each in self.window.toranges())
        # A mirrored grid is shown to the network north-up, so that it gets the same map.
        south_up, east_left = grid.transform.e > 0 and not grid.transform.is_identity, grid.transform.a < 0
        # A row of tiles must fit the cache, unless that leaves it more margin than centre.
        centre = min(CENTRE, max(int(rows_that_fit(self.imagery.dataset) * self.scales[0]) - 2 * MARGIN, 2 * MARGIN))
        alignment = self.segmenters[0].runtime.alignment
        left, top, width, height = self.imagery.place_in_layer
        return Tiling(
            spans_in_layer(rows, range(top, top + grid.height), height, self.scales[0], south_up, centre, alignment),
            spans_in_layer(
                columns, range(left, left + grid.width), width, self.scales[1], east_left, CENTRE, alignment
            ),
        )

    def blocks(self, layers: Collection[Layer]) -> Generator[tuple[list[Block], float], None, None]:
        """Finished blocks, with the share of the work that is done."""
        tiling, area, finished = self.tiling(), self.area, 0
        total = sum(area.touches(tile.keep) for tile in tiling) if area else len(tiling)
        tiles = (tile for tile in tiling if not area or area.touches(tile.keep))
        with (
            block_cache(self.imagery.dataset, max(len(span.read) for span in tiling.rows)),
            closing(self.map_tiles(tiles, total, layers)) as results,
        ):
            for blocks, count in results:
                for block in blocks if area else ():
                    outside = area.read(block.window) == 0  # type: ignore[union-attr]
                    for values in block.layers.values():
                        values[outside] = NODATA
                finished += count
                if finished == total > TILES_BETWEEN_TRIMS and self.cores > 1:
                    self.segmenters[0].runtime.rest()
                if finished % TILES_BETWEEN_TRIMS < count or finished == total > 1:
                    return_memory()
                yield blocks, finished / total

    def map_tiles(self, tiles: Iterator[Tile], total: int, layers: Collection[Layer]) -> Finished:
        devices = len(self.segmenters)
        if self.segmenters[0].on_cpu:
            workers = min(self.cores, tiles_at_once())
        else:
            workers = min(max(self.cores, MIN_GPU_THREADS * devices), MAX_GPU_THREADS * devices)
        workers = max(1, min(workers, total))
        threads = max(1, self.cores // workers)

        def batches() -> Iterator[tuple[Segmenter, list[Tile]]]:
            for segmenter in itertools.cycle(self.segmenters):
                if not (batch := list(itertools.islice(tiles, segmenter.batch_size))):
                    return
                yield segmenter, batch

        yield from parallel.ordered_map(
            lambda job: (map_batch(self.imagery, *job, layers, threads), len(job[1])), batches(), workers
        )

    def within(self, block: Block) -> Window:
        """A block's place in the result, which covers only `window`."""
        at = block.window
        return Window(at.col_off - self.window.col_off, at.row_off - self.window.row_off, at.width, at.height)

    def whole(self, layer: Layer) -> NDArray[np.uint8]:
        return self.arrays([layer], Progress())[layer]

    def arrays(self, layers: Collection[Layer], progress: Progress) -> dict[Layer, NDArray[np.uint8]]:
        """Whole layers in memory, for images of a dataset's size."""
        arrays = {layer: np.full((self.window.height, self.window.width), NODATA, np.uint8) for layer in layers}
        with closing(self.blocks(layers)) as finished:
            for blocks, done in finished:
                for block, layer in itertools.product(blocks, layers):
                    arrays[layer][self.within(block).toslices()] = block.layers[layer]
                progress.advance(done)
        return arrays

    def release(self) -> None:
        """Called once the outputs are safely written."""


def tiles_at_once() -> int:
    """A core to each tile is faster than all cores on one, as far as half of the free memory goes."""
    return max(1, min(parallel.cores(), psutil.virtual_memory().available // 2 // TILE_BYTES))


def map_batch(
    imagery: Imagery, segmenter: Segmenter, tiles: Sequence[Tile], layers: Collection[Layer], threads: int
) -> list[Block]:
    images = [read_tile(imagery, tile, segmenter.fill) for tile in tiles]
    return segmenter.segment([image for image in images if image.valid.any()], layers, threads)
