"""Reading one tile, resampled to the model's pixel size."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from rasterio.windows import Window

from engine.inference.tiles import Tile
from engine.rasters.imagery import Imagery

STRIP_PIXELS = 4 << 20
"""Fine imagery is read and reduced in strips of about this many pixels."""


@dataclass(frozen=True)
class TileImage:
    tile: Tile
    pixels: NDArray[np.uint8]
    """[bands, rows.size, columns.size]"""
    valid: NDArray[np.bool_]
    """For the tile's centre, on the raster's grid."""


def read_tile(imagery: Imagery, tile: Tile, fill: NDArray[np.uint8]) -> TileImage:
    """No-data takes the colour `fill`, as it did in training, before it can bleed into real pixels."""
    rows, columns = tile.rows, tile.columns
    pixels = np.empty((len(fill), rows.size, columns.size), np.uint8)
    valid = np.empty((len(rows.keep), len(columns.keep)), bool)
    resampled = any(span.step != 1 or span.extent[0] % 1 for span in (rows, columns))
    # Fine imagery is first averaged in whole squares, which is quicker. They too count from the raster's corner.
    down, across = (max(1, int(span.step / 2 + 1e-9)) for span in (rows, columns))
    wide = _support(*columns.extent, columns.step * resampled, across, imagery.grid.width)
    height = max(16, int(STRIP_PIXELS / len(wide) / rows.step))
    for first in range(0, rows.size, height):
        out = pixels[:, first : first + height]
        top, bottom = (min(rows.extent[0] + row * rows.step, rows.extent[1]) for row in (first, first + out.shape[1]))
        strip = _support(top, bottom, rows.step * resampled, down, imagery.grid.height)
        patch = imagery.read(Window(wide.start, strip.start, len(wide), len(strip)))
        kept = range(max(strip.start, rows.keep.start), min(strip.stop, rows.keep.stop))
        if kept:
            valid[_within(kept, rows.keep)] = patch.valid[_within(kept, strip), _within(columns.keep, wide)]
        if not patch.valid.any():
            out[:] = fill[:, None, None]
            continue
        if not patch.valid.all():
            np.copyto(patch.pixels, fill[:, None, None], where=~patch.valid)
        if not resampled:
            out[:] = patch.pixels
            continue
        left, right = ((edge - wide.start) / across for edge in columns.extent)
        box = (left, (top - strip.start) / down, right, (bottom - strip.start) / down)
        for band, target in zip(patch.pixels, out, strict=True):
            picture = Image.fromarray(band).reduce((across, down))
            target[:] = picture.resize(target.shape[::-1], Image.Resampling.LANCZOS, box)
    return TileImage(tile, pixels[:, :: -1 if rows.flipped else 1, :: -1 if columns.flipped else 1], valid)


def _support(start: float, stop: float, step: float, square: int, length: int) -> range:
    """The raster's pixels that the Lanczos filter reaches, in whole squares. A `step` of 0 means no filter."""
    reach = 3 * max(step, 1) if step else 0
    first, last = math.floor((start - reach) / square), math.ceil((stop + reach) / square)
    return range(max(first * square, 0), min(last * square, length))


def _within(part: range, whole: range) -> slice:
    return slice(part.start - whole.start, part.stop - whole.start)
