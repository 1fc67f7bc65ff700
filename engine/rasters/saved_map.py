"""Reading a finished map: one of LandGraph's, or a mask or class raster from elsewhere."""

import re
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from rasterio.enums import ColorInterp, MaskFlags
from rasterio.windows import Window, subdivide

from engine.models.card import MapClass
from engine.rasters.grid import Grid, Points
from engine.rasters.options import ReadOptions, in_range
from engine.rasters.result import ASSUMED_TAG, CLASS_TAG, NODATA, tagged_pixel_size
from engine.rasters.source import SharedRaster

LATTICE = 9


class SavedMap:
    """`read` may be called from several threads."""

    def __init__(self, source: str | Path, options: ReadOptions | None = None) -> None:
        self.options = options or ReadOptions()
        self._shared = SharedRaster(source)
        self.dataset = self._shared.dataset
        self.grid = Grid.of(self.dataset, self.options.crs)
        self.nodata = self.options.nodata_ranges(self.dataset.nodata)
        tags = self.dataset.tags()
        tagged = tagged_pixel_size(tags, self.grid)
        given = self.options.pixel_size_m
        self.is_measured = bool(given) or (ASSUMED_TAG not in tags if tagged else self.grid.has_pixel_size)
        """If not, `pixel_size_m` is a guess that serves for cleaning, and no length or area may be reported."""
        self._fixed_size = given or tagged or (None if self.grid.has_pixel_size else 1.0)
        size = self._fixed_size
        self.pixel_size_m = (size, size) if size else self.grid.pixel_size_m() or (1.0, 1.0)
        """Height and width, at the centre."""

    def close(self) -> None:
        self._shared.close()

    @property
    def classes(self) -> list[MapClass]:
        """Those that the file names. Empty unless LandGraph wrote it."""
        tags = self.dataset.tags(1)
        names = {int(found[1]): tags[key] for key in tags if (found := re.fullmatch(rf"{CLASS_TAG}(\d+)", key))}
        colours = self.dataset.colormap(1) if self.dataset.colorinterp[0] == ColorInterp.palette else {}
        return [
            MapClass(value, name, "#" + bytes(colours.get(value, (128,) * 3)[:3]).hex())
            for value, name in sorted(names.items())
        ]

    def is_colour_picture(self) -> bool:
        if self.dataset.count < 3:
            return False
        with self._shared.borrow() as dataset:
            bands = dataset.read((1, 2, 3), out_shape=(min(self.grid.height, 256), min(self.grid.width, 256)))
        return bool((bands != bands[0]).any())

    def windows(self, side: int = 2048) -> Iterator[Window]:
        return iter(subdivide(self.grid.window, side, side))

    def read_values(self, window: Window, shape: tuple[int, int] | None = None) -> tuple[NDArray, NDArray[np.bool_]]:
        """The first band as it is stored, and which of its pixels are valid."""
        with self._shared.borrow() as dataset:
            values = dataset.read(1, window=window, out_shape=shape)
            if MaskFlags.per_dataset in dataset.mask_flag_enums[0]:
                valid = dataset.read_masks(1, window=window, out_shape=shape) > 0
            else:
                valid = np.ones(values.shape, bool)
        return values, valid & self.is_data(values)

    def is_data(self, values: NDArray) -> NDArray[np.bool_]:
        valid = np.isfinite(values) if values.dtype.kind == "f" else np.ones(values.shape, bool)
        for low, high in self.nodata:
            valid &= ~in_range(values, low, high)
        return valid

    def read(self, window: Window, shape: tuple[int, int] | None = None) -> NDArray[np.uint8]:
        values, valid = self.read_values(window, shape)
        return np.where(valid, values, NODATA).astype(np.uint8, copy=False)

    def read_classes(self, window: Window) -> NDArray[np.uint8]:
        return self.read(window)

    def sample(self, pixels: Points, read: Callable[[Window], NDArray[np.uint8]] | None = None) -> NDArray[np.uint8]:
        """The value under each point, or no-data off the raster."""
        side, found = 512, np.full(len(pixels), NODATA, np.uint8)
        inside = np.flatnonzero(((pixels >= 0) & (pixels < (self.grid.width, self.grid.height))).all(1))
        columns, rows = pixels[inside].astype(np.int64).T
        blocks = rows // side * self.grid.width + columns // side
        order = np.argsort(blocks, kind="stable")
        for group in np.split(order, np.flatnonzero(np.diff(blocks[order])) + 1) if len(order) else ():
            row, column = rows[group], columns[group]
            window = Window.from_slices((row.min(), row.max() + 1), (column.min(), column.max() + 1))
            found[inside[group]] = (read or self.read)(window)[row - row.min(), column - column.min()]
        return found

    def ground_steps(self, pixels: Points) -> NDArray[np.float64]:
        """As `Grid.ground_steps`, but quick for millions of points: it changes slowly, and is interpolated."""
        if self._fixed_size or not len(pixels):
            return np.broadcast_to(np.eye(2, 3) * self.pixel_size_m[0], (len(pixels), 2, 3))
        extent = np.array([self.grid.width, self.grid.height])
        lattice = np.mgrid[0 : 1 : LATTICE * 1j, 0 : 1 : LATTICE * 1j].reshape(2, -1).T

        def terms(points: Points) -> NDArray[np.float64]:
            return np.asarray(np.polynomial.polynomial.polyvander2d(points[:, 0], points[:, 1], (2, 2)), float)

        fit = np.linalg.lstsq(terms(lattice), self.grid.ground_steps(lattice * extent).reshape(-1, 6))[0]
        return (terms(pixels / extent) @ fit).reshape(-1, 2, 3)
