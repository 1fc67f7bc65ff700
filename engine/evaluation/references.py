"""A reference raster, as the map's own class values on the map's grid."""

import numpy as np
import shapely
from numpy.typing import NDArray
from rasterio.windows import Window

from engine.errors import InputError
from engine.evaluation.matching import Matcher
from engine.rasters.aligned import warped_onto
from engine.rasters.features import Burner
from engine.rasters.grid import Grid
from engine.rasters.placing import placed
from engine.rasters.result import NODATA
from engine.rasters.road_map import RoadMap, to_mask
from engine.rasters.saved_map import SavedMap
from engine.rasters.source import reading
from engine.vectors.footprints.roof_map import RoofMap


class RasterReference:
    def __init__(self, reference: SavedMap, grid: Grid, matcher: Matcher) -> None:
        if reference.is_colour_picture():
            raise InputError(
                f"{reference.dataset.name} is a colour picture. Choose a raster with one band of class values."
            )
        self.reference, self.matcher, self.grid = reference, matcher, grid
        self.names = {each.value: each.name for each in reference.classes}
        self.warped = warped_onto(reference.dataset, reference.grid, grid)

    def read(self, window: Window) -> NDArray[np.uint8]:
        reference, (values, valid) = self.reference, self._read_values(window)
        if isinstance(reference, RoofMap):
            return reference.decode(values, valid)
        if isinstance(reference, RoadMap):
            return np.where(self._footprint(window), to_mask(reference.decode(values, valid)), np.uint8(NODATA))
        truth = np.full(values.shape, NODATA, np.uint8)
        distinct = np.unique(values[valid])
        if len(distinct) > 256:
            raise InputError(f"{reference.dataset.name} holds measurements, not classes. Choose a class raster.")
        # 255 is never a class, and is the usual mark for "not labelled".
        for value in distinct[distinct != NODATA].tolist():
            truth[valid & (values == value)] = self.matcher.value_of(self.names.get(value, f"{value:g}"))
        return truth

    def read_labelled(self, window: Window) -> NDArray[np.uint8]:
        """No-data where it says nothing. A class that the map lacks still says that there is no building."""
        if isinstance(self.reference, RoofMap):
            return self.read(window)
        values, valid = self._read_values(window)
        return np.where(valid & (values != NODATA), np.uint8(0), np.uint8(NODATA))

    def _read_values(self, window: Window) -> tuple[NDArray, NDArray[np.bool_]]:
        if not self.warped:
            return self.reference.read_values(window)
        with reading(self.reference.dataset):
            values = self.warped.read(1, window=window)
        return values, self.reference.is_data(values)

    def _footprint(self, window: Window) -> NDArray[np.bool_]:
        if not self.warped:
            return np.ones((window.height, window.width), bool)
        own = self.reference.grid
        outline = shapely.transform(shapely.segmentize(shapely.box(0, 0, own.width, own.height), 64), own.to_map)
        shape = placed(np.array([outline]), self.grid, own.crs, self.reference.dataset.name)
        return Burner(shape, np.ones(1, np.uint8), 0).read(window) > 0
