"""Some of a raster's bands as they are stored, with the no-data that the file or the user marks."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from rasterio.enums import ColorInterp, MaskFlags
from rasterio.windows import Window

from engine.rasters.options import ReadOptions, in_range
from engine.rasters.source import SharedRaster

SAMPLE_GRID, SAMPLE_SIDE = 8, 128
"""Values are judged from this many squares each way, of this many pixels a side."""

FILL_VALUES = (-9999, -32768, -32767, -99999)
"""No-data even where the file forgets to say so, as are values near float32's limits."""


@dataclass(frozen=True)
class Stored:
    values: NDArray
    """[bands, ...]"""
    valid: NDArray[np.bool_]
    alpha: NDArray | None


class StoredBands:
    def __init__(self, raster: SharedRaster, bands: Sequence[int], options: ReadOptions) -> None:
        self.raster, self.dataset, self.bands = raster, raster.dataset, tuple(bands)
        tags, flags = self.dataset.colorinterp, self.dataset.mask_flag_enums[bands[0] - 1]
        alphas = [band for band, tag in enumerate(tags, 1) if tag == ColorInterp.alpha and band not in bands]
        self.alpha = alphas[-1] if alphas else None
        self._has_mask = MaskFlags.per_dataset in flags and MaskFlags.alpha not in flags
        own = self.dataset.nodatavals[bands[0] - 1]
        self._nodata = options.nodata_ranges(own)
        self.marks_nodata = self._has_mask or own is not None or options.nodata is not None
        self.palette = self._read_palette() if tags[bands[0] - 1] == ColorInterp.palette else None
        """[red, green, blue and alpha, entries]"""

    def read(self, window: Window | None, shape: tuple[int, int] | None = None) -> Stored:
        distinct = list(dict.fromkeys(self.bands))
        with self.raster.borrow() as dataset:
            if len({dataset.dtypes[band - 1] for band in distinct}) == 1:
                values = dataset.read(distinct, window=window, out_shape=shape)
            else:
                values = np.stack([dataset.read(band, window=window, out_shape=shape) for band in distinct])
            alpha = dataset.read(self.alpha, window=window, out_shape=shape) if self.alpha else None
            mask = dataset.read_masks(distinct[0], window=window, out_shape=shape) if self._has_mask else None
        valid = np.ones(values.shape[1:], bool) if mask is None else mask > 0
        for low, high in self._nodata:
            hit = in_range(values, low, high)
            # A deep shadow or a white roof may reach 0 or 255 in one band, and is still imagery.
            valid &= ~(hit.all(0) if values.dtype == np.uint8 or low <= 0 <= high else hit.any(0))
        if values.dtype.kind == "f":
            valid &= (np.abs(values) < 1e30).all(0)
        if values.dtype.kind != "u":
            valid &= ~(np.isin(values[0], FILL_VALUES) & (values == values[0]).all(0))
            valid &= ~np.isin(values[len(set(self.bands[:3])) :], FILL_VALUES).any(0)
        if len(distinct) < len(self.bands):
            values = values[[distinct.index(band) for band in self.bands]]
        return Stored(values, valid, alpha)

    def sample(self, step: int = 1) -> Stored:
        """Valid pixels from all over the raster, in a row. `step` keeps one row in so many."""
        height, width = self.dataset.shape
        squares = [Window.from_slices(rows, columns) for rows in _spread(height) for columns in _spread(width)]
        found = _in_a_row([self.read(square) for square in squares], step)
        shown = found.values.any(0) if found.alpha is None else found.values.any(0) & (found.alpha > 0)
        if shown.any() or len(squares) == 1:
            return found
        # A sparse mosaic may have nothing in any of the squares.
        factor = max(1, math.isqrt(height * width) // 1024)
        return _in_a_row([self.read(None, (-(-height // factor), -(-width // factor)))], 1)

    def _read_palette(self) -> NDArray[np.uint8]:
        with self.raster.borrow() as dataset:
            entries = dataset.colormap(self.bands[0])
        return np.array([entries[index] for index in range(len(entries))], np.uint8).T.copy()


def _in_a_row(parts: Sequence[Stored], step: int) -> Stored:
    values = np.hstack([each.values[:, ::step].reshape(len(each.values), -1) for each in parts])
    valid = np.hstack([each.valid[::step].ravel() for each in parts])
    alphas = [each.alpha[::step].ravel() for each in parts if each.alpha is not None]
    return Stored(values.compress(valid, 1), valid[valid], np.hstack(alphas)[valid] if alphas else None)


def _spread(length: int) -> list[tuple[int, int]]:
    """Stretches spread evenly along an axis, or all of it if it is short."""
    if length <= SAMPLE_GRID * SAMPLE_SIDE:
        return [(0, length)]
    starts = (length * (2 * index + 1) // (2 * SAMPLE_GRID) - SAMPLE_SIDE // 2 for index in range(SAMPLE_GRID))
    return [(start, start + SAMPLE_SIDE) for start in starts]
