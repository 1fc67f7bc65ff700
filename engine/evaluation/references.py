"""Each kind of reference, as the map's own class values on the map's grid."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np
import shapely
from numpy.typing import NDArray
from rasterio.vrt import WarpedVRT
from rasterio.windows import Window

from engine.errors import InputError
from engine.models.card import ROAD_CLASSES, MapClass, name_key
from engine.rasters.features import Burner
from engine.rasters.grid import Grid
from engine.rasters.result import NODATA
from engine.rasters.road_map import RoadMap, to_mask
from engine.rasters.saved_map import SavedMap
from engine.rasters.source import reading


@dataclass
class Matcher:
    """Finds the map's class for a reference's name or value, and remembers those that have none."""

    classes: Sequence[MapClass]
    unmatched: set[str] = field(default_factory=set)
    by_value: set[str] = field(default_factory=set)
    """Numbers that were taken for named classes."""

    def value_of(self, label: str) -> int:
        if not label:
            return NODATA
        known = {str(each.value): each.value for each in self.classes}
        known |= {name_key(each.name): each.value for each in self.classes}
        if tuple(self.classes) == ROAD_CLASSES:
            known |= {"255": 1, "roads": 1}
        if name_key(label) not in known:
            self.unmatched.add(label)
        self.by_value |= {f"{label} as {each.name}" for each in self.classes if label == str(each.value) != each.name}
        return known.get(name_key(label), NODATA)

    def values_of(self, labels: Iterable[str]) -> NDArray[np.uint8]:
        distinct, index = np.unique(np.array(list(labels), str), return_inverse=True)
        return np.array([self.value_of(str(label)) for label in distinct], np.uint8)[index]


class RasterReference:
    def __init__(self, reference: SavedMap, grid: Grid, matcher: Matcher) -> None:
        self.reference, self.matcher, self.warped = reference, matcher, None
        self.names = {each.value: each.name for each in reference.classes}
        own, name = reference.grid, reference.dataset.name
        if reference.is_colour_picture():
            raise InputError(f"{name} is a colour picture. Choose a raster with one band of class values.")
        if all(each.is_placed and not (each.gcps or each.rpcs) for each in (own, grid)):
            if (own.crs, own.transform, own.window) != (grid.crs, grid.transform, grid.window):
                # A raster with no coordinate system is taken to be in the other's.
                crs = grid.crs or own.crs or "EPSG:3857"
                self.warped = WarpedVRT(
                    reference.dataset, src_crs=own.crs or crs, crs=crs, transform=grid.transform, width=grid.width,
                    height=grid.height, nodata=np.nan, dtype="float32", tolerance=0.01,
                )  # fmt: skip
        elif own.window != grid.window:
            raise InputError(
                f"{name} and the map differ in size, and cannot be placed on each other. Georeference both."
            )

    def read(self, window: Window) -> NDArray[np.uint8]:
        reference = self.reference
        if self.warped:
            with reading(reference.dataset):
                values = self.warped.read(1, window=window)
            valid = reference.is_data(values)
        else:
            values, valid = reference.read_values(window)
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

    def _footprint(self, window: Window) -> NDArray[np.bool_]:
        if not self.warped:
            return np.ones((window.height, window.width), bool)
        own = self.reference.grid
        outline = shapely.transform(shapely.segmentize(shapely.box(0, 0, own.width, own.height), 64), own.to_map)
        placed = Grid.of(self.warped).receive(np.array([outline]), own.crs, self.reference.dataset.name)
        return Burner(placed, np.ones(1, np.uint8), 0).read(window) > 0
