"""A raster as the networks see it: 8-bit red, green and blue, and which pixels are real."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from types import TracebackType

import numpy as np
from numpy.typing import NDArray
from rasterio.enums import ColorInterp, MaskFlags
from rasterio.windows import Window

from engine.rasters.bands import COLOURS, choose_bands
from engine.rasters.grid import Grid
from engine.rasters.options import ReadOptions, in_range
from engine.rasters.scaling import Scaling, decide_scaling
from engine.rasters.source import SharedRaster

SAMPLE_GRID, SAMPLE_SIDE = 8, 128
"""Values are judged from this many squares each way, of this many pixels a side."""

CORNER = 12
"""A corner of this many pixels a side, all pure black or all pure white, is a collar and no photograph."""

FILL_VALUES = (-9999, -32768, -32767, -99999)
"""No-data even where the file forgets to say so, as are values near float32's limits."""


@dataclass(frozen=True)
class Patch:
    pixels: NDArray[np.uint8]
    """[bands, height, width]"""
    valid: NDArray[np.bool_]


@dataclass(frozen=True)
class Levels:
    """What was decided from a sample of the values."""

    scaling: Scaling | None = None
    alpha_is_transparency: bool = True
    collar: int | None = None
    """Black or white that surrounds the image, in a file that marks no no-data at all."""


class Imagery:
    """`read` may be called from several threads."""

    def __init__(
        self,
        source: str,
        options: ReadOptions | None = None,
        wanted: Sequence[str] = COLOURS,
        levels: Levels | None = None,
        *,
        one_handle: bool = False,
    ) -> None:
        self.options = options or ReadOptions()
        self._shared = SharedRaster(source, one_handle=one_handle)
        self.dataset = dataset = self._shared.dataset
        try:
            self.grid = Grid.of(dataset, self.options.crs)
            self.bands = choose_bands(dataset, self.options.bands, wanted)
            tags, flags = dataset.colorinterp, dataset.mask_flag_enums[self.bands[0] - 1]
            alphas = [band for band, tag in enumerate(tags, 1) if tag == ColorInterp.alpha and band not in self.bands]
            self._alpha = alphas[-1] if alphas else None
            self._has_mask = MaskFlags.per_dataset in flags and MaskFlags.alpha not in flags
            self._palette = self._read_palette() if tags[self.bands[0] - 1] == ColorInterp.palette else None
            self.levels = levels or replace(self._decide_levels(), collar=self._find_collar())
        except BaseException:
            dataset.close()
            raise

    def __enter__(self) -> "Imagery":
        return self

    def __exit__(self, kind: type | None, error: BaseException | None, trace: TracebackType | None) -> None:
        self._shared.close()

    def pixel_size_m(self, window: Window | None = None) -> tuple[float, float] | None:
        if self.options.pixel_size_m:
            return self.options.pixel_size_m, self.options.pixel_size_m
        return (self.grid.cropped(window) if window and self.grid.has_pixel_size else self.grid).pixel_size_m()

    def read(self, window: Window | None = None) -> Patch:
        values, valid, alpha = self._read_raw(window)
        if alpha is not None:
            # Where a near-infrared band and all the colours are zero, there is no image either.
            valid &= alpha > 0 if self.levels.alpha_is_transparency else (alpha > 0) | values.any(0)
        if self.levels.collar is not None:
            valid &= ~_solid((values == self.levels.collar).all(0))
        if self._palette is not None:
            colours = self._palette.take(values[0], axis=1, mode="clip")
            return Patch(colours[:3], valid & (colours[3] > 0))
        return Patch(self.levels.scaling.apply(values) if self.levels.scaling else values, valid)

    def describe(self) -> str:
        if self._palette is not None:
            return "colours from its palette"
        first = ", ".join(map(str, self.bands))
        bands = f"band {self.bands[0]} as grey" if len(set(self.bands)) == 1 else f"bands {first} as red, green, blue"
        infrared = "" if self.levels.alpha_is_transparency else f" (band {self._alpha} is imagery, not transparency)"
        collar = {None: "", 0: "; its black edge as no-data", 255: "; its white edge as no-data"}[self.levels.collar]
        return f"{bands}{infrared}; values {self.levels.scaling or '0 to 255'}{collar}"

    def _read_raw(
        self, window: Window | None, shape: tuple[int, int] | None = None
    ) -> tuple[NDArray, NDArray[np.bool_], NDArray | None]:
        distinct = list(dict.fromkeys(self.bands))
        with self._shared.borrow() as dataset:
            if len({dataset.dtypes[band - 1] for band in distinct}) == 1:
                values = dataset.read(distinct, window=window, out_shape=shape)
            else:
                values = np.stack([dataset.read(band, window=window, out_shape=shape) for band in distinct])
            alpha = dataset.read(self._alpha, window=window, out_shape=shape) if self._alpha else None
            mask = dataset.read_masks(distinct[0], window=window, out_shape=shape) if self._has_mask else None
            nodata = dataset.nodatavals[distinct[0] - 1]
        valid = np.ones(values.shape[1:], bool) if mask is None else mask > 0
        for low, high in self.options.nodata_ranges(nodata):
            hit = in_range(values, low, high)
            # A deep shadow or a white roof may reach 0 or 255 in one band, and is still imagery.
            valid &= ~(hit.all(0) if values.dtype == np.uint8 or low <= 0 <= high else hit.any(0))
        if values.dtype.kind == "f":
            valid &= (np.abs(values) < 1e30).all(0)
        if values.dtype.kind != "u":
            valid &= ~(np.isin(values[0], FILL_VALUES) & (values == values[0]).all(0))
        if len(distinct) < len(self.bands):
            values = values[[distinct.index(band) for band in self.bands]]
        return values, valid, alpha

    def _read_palette(self) -> NDArray[np.uint8]:
        entries = self.dataset.colormap(self.bands[0])
        return np.array([entries[index] for index in range(len(entries))], np.uint8).T.copy()

    def _find_collar(self) -> int | None:
        grid, first = self.grid, self.bands[0] - 1
        marked = self._alpha or self._has_mask or self.dataset.nodatavals[first] is not None
        if marked or self.options.nodata is not None or self._palette is not None or min(self.dataset.shape) < CORNER:
            return None
        for row, column in itertools.product((0, grid.height - CORNER), (0, grid.width - CORNER)):
            values = self._read_raw(Window(column, row, CORNER, CORNER))[0]
            for collar in (0, 255) if values.dtype == np.uint8 else (0,):
                if (values == collar).all():
                    return collar
        return None

    def _decide_levels(self) -> Levels:
        as_is = self._palette is not None or all(self.dataset.dtypes[band - 1] == "uint8" for band in self.bands)
        if as_is and not self._alpha:
            return Levels()
        values, alpha = self._sample([(window, None) for window in _spread(self.grid)])
        if not (values.any(0) & (alpha > 0)).any():
            # A sparse mosaic may have nothing in any of the squares.
            step = max(1, math.isqrt(self.grid.height * self.grid.width) // 1024)
            values, alpha = self._sample([(None, (-(-self.grid.height // step), -(-self.grid.width // step)))])
        # Transparency is one value nearly wherever it is not zero. Near-infrared is not.
        shown = alpha[alpha > 0]
        levels = Levels(alpha_is_transparency=not shown.size or bool((shown == shown.max()).mean() > 0.5))
        if as_is:
            return levels
        kept = values.any(0) & (alpha > 0 if levels.alpha_is_transparency else True)
        gains, offsets = (
            tuple(each[b - 1] for b in self.bands) for each in (self.dataset.scales, self.dataset.offsets)
        )
        return replace(levels, scaling=decide_scaling(values[:, kept], gains, offsets))

    def _sample(self, reads: Sequence[tuple[Window | None, tuple[int, int] | None]]) -> tuple[NDArray, NDArray]:
        parts = [self._read_raw(window, shape) for window, shape in reads]
        values = np.hstack([values[:, valid] for values, valid, _ in parts])
        return values, np.hstack([valid[valid] if alpha is None else alpha[valid] for _, valid, alpha in parts])


def _solid(mask: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """Without the specks that deep shadow or glare leave: an opening by three pixels square."""
    for combine in (np.logical_and, np.logical_or) if mask.any() else ():
        mask = np.pad(mask, 1, "edge")
        mask = combine(combine(mask[:-2], mask[1:-1]), mask[2:])
        mask = combine(combine(mask[:, :-2], mask[:, 1:-1]), mask[:, 2:])
    return mask


def _spread(grid: Grid) -> list[Window]:
    """Squares spread evenly over the raster, or all of it if it is small."""

    def spans(length: int) -> list[tuple[int, int]]:
        if length <= SAMPLE_GRID * SAMPLE_SIDE:
            return [(0, length)]
        starts = (length * (2 * index + 1) // (2 * SAMPLE_GRID) - SAMPLE_SIDE // 2 for index in range(SAMPLE_GRID))
        return [(start, start + SAMPLE_SIDE) for start in starts]

    return [Window.from_slices(rows, columns) for rows in spans(grid.height) for columns in spans(grid.width)]
