"""A raster as the networks see it: 8-bit red, green and blue, and which pixels are real."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from types import TracebackType

import numpy as np
from numpy.typing import NDArray
from rasterio.windows import Window

from engine.errors import InputError
from engine.rasters.bands import COLOURS, ExtraBand, choose_bands
from engine.rasters.collar import Collar
from engine.rasters.grid import Grid
from engine.rasters.levels import Levels, decide_levels, shown_values, to_pixels
from engine.rasters.options import ReadOptions
from engine.rasters.source import SharedRaster
from engine.rasters.stored_bands import StoredBands

PART_TAG = "LANDGRAPH_PART_OF"
SAME_SIZE = 1.1
"""A part of a raster keeps the whole's pixel size, and so maps as the whole does, unless they differ by more."""


@dataclass(frozen=True)
class Patch:
    pixels: NDArray[np.uint8]
    """[bands, height, width]"""
    valid: NDArray[np.bool_]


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
            if "LANDGRAPH_VERSION" in dataset.tags():
                raise InputError(f"{source} is a map that LandGraph made. Choose the aerial image instead.")
            self.grid = Grid.of(dataset, self.options.crs)
            self.bands = choose_bands(dataset, self.options.bands, wanted, self.sample)
            self._stored = StoredBands(self._shared, self.bands, self.options)
            unasked_grey = len(set(self.bands[:3])) == 1 and not self.options.bands
            extras = [ExtraBand.parse(name) for name in wanted[3:]]
            self.levels = levels or decide_levels(self._stored, extras, may_be_elevation=unasked_grey)
        except BaseException:
            self._shared.close()
            raise
        # No reference back to this object, so that a collar's blocks are freed with it.
        self._collars = {
            colour: Collar(partial(_has_colour, self._stored, colour), *dataset.shape) for colour in self.levels.collars
        }

    def __enter__(self) -> "Imagery":
        return self

    def __exit__(self, kind: type | None, error: BaseException | None, trace: TracebackType | None) -> None:
        self._shared.close()

    def pixel_size_m(self, window: Window | None = None) -> tuple[float, float] | None:
        if self.options.pixel_size_m:
            return self.options.pixel_size_m, self.options.pixel_size_m
        whole = self.grid.pixel_size_m()
        part = whole and window and self.grid.cropped(window).pixel_size_m()
        return part if whole and part and np.abs(np.log(np.divide(part, whole))).max() > np.log(SAME_SIZE) else whole

    @property
    def place_in_layer(self) -> tuple[int, ...]:
        """Its column and row in the layer that QGIS exported it from, and that layer's width and height."""
        return tuple(map(int, self.dataset.tags().get(PART_TAG, f"0 0 {self.grid.width} {self.grid.height}").split()))

    def read(self, window: Window | None = None) -> Patch:
        stored = self._stored.read(window)
        values, valid, alpha = stored.values, stored.valid, stored.alpha
        if alpha is not None:
            # Where a near-infrared band and all the colours are zero, there is no image either.
            valid &= alpha > 0 if self.levels.alpha_is_transparency else (alpha > 0) | values.any(0)
        for colour, collar in self._collars.items():
            valid &= ~collar.read(window or self.grid.window, (values[:3] == colour).all(0))
        if self._stored.palette is not None:
            valid &= self._stored.palette[3].take(values[0], mode="clip") > 0
        return Patch(to_pixels(self._stored, self.levels, values), valid)

    def describe(self) -> str:
        levels, exposure = self.levels, f"; {self.levels.exposure}" if self.levels.exposure else ""
        if self._stored.palette is not None:
            return f"colours from its palette{exposure}"
        red, green, blue, *extras = self.bands
        bands = f"band {red} as grey" if red == green == blue else f"bands {red}, {green}, {blue} as red, green, blue"
        bands += f", with {', '.join(map(str, extras))}" if extras else ""
        infrared = "" if levels.alpha_is_transparency else f" (band {self._stored.alpha} is imagery, not transparency)"
        collars = "".join(f"; its {'white' if colour else 'black'} edge as no-data" for colour in levels.collars)
        return f"{bands}{infrared}; values {levels.scaling or '0 to 255'}{exposure}{collars}"

    def sample(self, bands: Sequence[int]) -> NDArray:
        """[bands, pixels] of stored values, from all over the raster."""
        return shown_values(StoredBands(self._shared, bands, self.options).sample())


def _has_colour(stored: StoredBands, colour: int, window: Window) -> NDArray[np.bool_]:
    return (stored.read(window).values[:3] == colour).all(0)
