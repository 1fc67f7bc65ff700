"""The part of a raster that a job is limited to."""

import numpy as np
import shapely
from rasterio.windows import Window

from engine.errors import InputError
from engine.rasters.features import Burner, frame_of, read_features
from engine.rasters.grid import Grid


def read_area(source: str, grid: Grid) -> shapely.Geometry:
    """The polygons' part on the raster, in pixel coordinates. It may be empty."""
    features = read_features(source, grid)
    if 0 <= features.dimension < 2:
        raise InputError(f"{source} has no polygons to limit the work to. Choose a polygon layer.")
    return shapely.union_all(features.of_dimension(2).geometries) & frame_of(grid)


class Area(Burner):
    """Reads as 1 inside and 0 outside."""

    def __init__(self, source: str, grid: Grid) -> None:
        shape = read_area(source, grid)
        if shape.area < 0.01:
            raise InputError("The area does not overlap the raster. Check both, and their coordinate systems.")
        parts = shapely.get_parts(shape)
        parts = parts[shapely.area(parts) > 0]
        super().__init__(parts, np.ones(len(parts), np.uint8), 0)
        # Rounding first keeps an edge that lies on a pixel's edge from taking in the next pixel.
        left, top, right, bottom = shapely.total_bounds(parts).round(3)
        self.window = Window.from_slices((int(top), int(np.ceil(bottom))), (int(left), int(np.ceil(right))))
