"""How much of each polygon lies on each class, with the parts of pixels counted exactly."""

from collections.abc import Iterator

import numpy as np
import shapely
from exactextract import exact_extract
from exactextract.feature import Feature, FeatureSource
from exactextract.raster import NumPyRasterSource
from numpy.typing import NDArray
from rasterio.windows import Window

from engine.progress import Progress
from engine.rasters.class_map import ClassMap
from engine.rasters.placing import Geometries, clipped
from engine.vectors.measures import pixel_areas_m2

WINDOW = 1024


def square_metres_by_class(polygons: Geometries, cover: ClassMap, progress: Progress) -> NDArray[np.float64]:
    """[polygons, classes + 1], of the parts that are on the raster. The last column is of no-data.

    `polygons` are valid, and in pixel coordinates.
    """
    column_of = np.full(256, len(cover.classes))
    column_of[[each.value for each in cover.classes]] = range(len(cover.classes))
    totals = np.zeros((len(polygons), len(cover.classes) + 1))
    tree, windows = shapely.STRtree(polygons), list(cover.windows(WINDOW))
    for number, window in enumerate(windows):
        (top, bottom), (left, right) = window.toranges()
        near = tree.query(box := shapely.box(left, top, right, bottom))
        parts, owners = shapely.get_parts(clipped(polygons[near], box), return_index=True)
        area = shapely.area(parts) * pixel_areas_m2(parts, cover)
        parts, owners, area = parts[area > 0], near[owners[area > 0]], area[area > 0]
        if len(parts):
            values = cover.read(window)
            for start in range(0, len(parts), 200):
                batch = slice(start, start + 200)
                for owner, size, (found, shares) in zip(
                    owners[batch], area[batch], _shares(parts[batch], values, window), strict=True
                ):
                    totals[owner] += np.bincount(column_of[found], shares * size, totals.shape[1])
                progress.advance((number + start / len(parts)) / len(windows))
        progress.advance((number + 1) / len(windows))
    return totals


def _shares(parts: Geometries, values: NDArray[np.uint8], window: Window) -> Iterator[tuple[NDArray, NDArray]]:
    """The values under each part, and the share of the part that each has."""
    (top, bottom), (left, right) = window.toranges()
    # exactextract's y runs up, and a row's number down.
    raster = NumPyRasterSource(values, left, -bottom, right, -top)
    flipped = shapely.transform(parts, lambda points: points * (1, -1))
    for part, row in zip(parts, exact_extract(raster, _Shapes(flipped), ["unique", "frac"]), strict=True):
        found, shares = row["properties"]["unique"], row["properties"]["frac"]
        if not len(found):  # too thin to be seen in single precision
            column, line = shapely.get_coordinates(part).mean(0).astype(int)
            found, shares = np.array([values[min(line, bottom - 1) - top, min(column, right - 1) - left]]), np.ones(1)
        yield found, shares


class _Shape(Feature):
    def __init__(self, wkb: bytes) -> None:
        super().__init__()
        self.wkb = wkb

    def geometry(self) -> bytes:
        return self.wkb

    def fields(self) -> list[str]:
        return []


class _Shapes(FeatureSource):
    """exactextract's own sources go through JSON or need pandas."""

    def __init__(self, polygons: Geometries) -> None:
        super().__init__()
        self.shapes = shapely.to_wkb(polygons)

    def count(self) -> int:
        return len(self.shapes)

    def __iter__(self) -> Iterator[_Shape]:
        return map(_Shape, self.shapes)

    def srs_wkt(self) -> None:
        return None
