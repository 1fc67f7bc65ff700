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
    resampled = pixels.shape[1:] != (len(rows.read), len(columns.read))
    step = len(rows.read) / rows.size
    reach = math.ceil(3 * max(step, 1)) if resampled else 0  # of the Lanczos filter
    height = max(16, int(STRIP_PIXELS / len(columns.read) / step))
    for first in range(0, rows.size, height):
        out = pixels[:, first : first + height]
        top, bottom = first * step, min((first + out.shape[1]) * step, len(rows.read))
        strip = rows.read[max(int(top) - reach, 0) : math.ceil(bottom) + reach]
        patch = imagery.read(Window(columns.read.start, strip.start, len(columns.read), len(strip)))
        kept = range(max(strip.start, rows.keep.start), min(strip.stop, rows.keep.stop))
        if kept:
            valid[_within(kept, rows.keep)] = patch.valid[_within(kept, strip), columns.keep_in_read]
        if not patch.valid.any():
            out[:] = fill[:, None, None]
            continue
        if not patch.valid.all():
            np.copyto(patch.pixels, fill[:, None, None], where=~patch.valid)
        if not resampled:
            out[:] = patch.pixels
            continue
        skipped = strip.start - rows.read.start
        box = (0, top - skipped, len(columns.read), bottom - skipped)
        for band, target in zip(patch.pixels, out, strict=True):
            target[:] = Image.fromarray(band).resize(target.shape[::-1], Image.Resampling.LANCZOS, box, 2.0)
    return TileImage(tile, pixels[:, :: -1 if rows.flipped else 1, :: -1 if columns.flipped else 1], valid)


def _within(part: range, whole: range) -> slice:
    return slice(part.start - whole.start, part.stop - whole.start)
