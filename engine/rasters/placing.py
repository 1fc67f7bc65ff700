"""From a layer's own coordinates to a raster's pixels, across 180 degrees too."""

import numpy as np
import rasterio.warp
import shapely
from numpy.typing import NDArray
from rasterio.crs import CRS

from engine.errors import GdalError, InputError
from engine.rasters.grid import LONGITUDE_LATITUDE, Grid, Points

Geometries = NDArray[np.object_]
Bounds = tuple[float, float, float, float]

NEAR_180 = 170
"""Degrees of longitude, past which the two sides of the antimeridian are neighbours."""


def search_box(grid: Grid, crs: CRS | None) -> Bounds | None:
    """A box in `crs` outside which nothing can lie on the raster."""
    bounds = bounds_around(grid, crs) if crs and grid.crs else None
    return (-360, bounds[1], 360, bounds[3]) if bounds and _is_near_180(bounds, crs) else bounds


def placed(geometries: Geometries, grid: Grid, crs: CRS | None, source: str) -> Geometries:
    """As valid geometries in pixel coordinates, in order, without what is far from the raster."""
    if shapely.is_empty(geometries).all():
        return geometries
    crs = _likely_crs(geometries, grid, crs, source)
    if not grid.is_placed:
        # QGIS shows such a raster below the x axis, and GDAL above it.
        flip = -1 if np.nanmedian(shapely.bounds(geometries)[:, 1::2]) < 0 else 1
        return made_valid(shapely.transform(geometries, lambda points: points * (1, flip)))
    # What is far from the raster may have no place in its coordinate system.
    if bounds := bounds_around(grid, crs):
        geometries = clipped(unwrapped(geometries, bounds, crs), shapely.box(*bounds))
    if crs and grid.crs and crs != grid.crs:
        geometries = _reprojected(geometries, crs, grid, source)
    return made_valid(shapely.transform(geometries, grid.to_pixels))


def made_valid(geometries: Geometries) -> Geometries:
    invalid, fixed = ~shapely.is_valid(geometries), geometries.copy()
    fixed[invalid] = shapely.make_valid(geometries[invalid], method="structure", keep_collapsed=False)
    return fixed


def clipped(geometries: Geometries, box: shapely.Polygon) -> Geometries:
    """Only those that cross the box are worked on."""
    bounds, kept = shapely.bounds(geometries), geometries.copy()
    crossing = ((bounds[:, :2] < box.bounds[:2]) | (bounds[:, 2:] > box.bounds[2:])).any(1)
    kept[crossing] &= box
    return kept


def _likely_crs(geometries: Geometries, grid: Grid, crs: CRS | None, source: str) -> CRS | None:
    """A layer that names none is in the raster's, unless only degrees make sense of its numbers."""
    left, bottom, right, top = bounds = shapely.total_bounds(geometries)
    could_be_degrees = bool((np.abs(bounds) <= (360, 90, 360, 90)).all())
    if grid.crs is None:
        # GeoJSON claims degrees even for pixel coordinates, and so may a layer that was drawn on a picture.
        in_degrees = crs.is_geographic if crs else 0 < max(right - left, top - bottom) < 1
        if could_be_degrees and in_degrees and not grid.has_tiny_pixels:
            raise InputError(
                f"{source} is in degrees, and the raster has no georeference with a coordinate system to place it by. "
                "Georeference the raster, or give its coordinate system."
            )
        return crs
    if crs or not could_be_degrees or grid.crs.is_geographic:
        return crs or grid.crs
    own = bounds_around(grid, grid.crs)
    return grid.crs if own and shapely.box(*own).intersects(shapely.box(*bounds)) else LONGITUDE_LATITUDE


def bounds_around(grid: Grid, crs: CRS | None) -> Bounds | None:
    """With some room, and None where there is no simple box. Its east may be past 180 degrees."""
    if not grid.is_placed:
        return None
    corners = grid.to_map(np.array([[0, 0], [0, 1], [1, 0], [1, 1]]) * [grid.width + 40.0, grid.height + 40] - 20)
    (west, south), (east, north) = corners.min(0), corners.max(0)
    if crs and grid.crs and crs != grid.crs:
        try:
            with rasterio.Env():
                west, south, east, north = rasterio.warp.transform_bounds(grid.crs, crs, west, south, east, north)
        except GdalError:
            return None
        east += 360 * (crs.is_geographic and east < west)
    return (west, south, east, north) if np.isfinite([west, south, east, north]).all() and west < east else None


def _is_near_180(bounds: Bounds, crs: CRS | None) -> bool:
    return bool(crs and crs.is_geographic and max(-bounds[0], bounds[2]) > NEAR_180)


def unwrapped(geometries: Geometries, bounds: Bounds, crs: CRS | None) -> Geometries:
    """Valid, with the longitudes nearest to `bounds`. A shape may be split at 180, or step from 179.9 to -179.9."""
    if not _is_near_180(bounds, crs):
        return made_valid(geometries)
    middle = (bounds[0] + bounds[2]) / 2
    box = shapely.box(middle - 180, -90, middle + 180, 90)
    points, owners = shapely.get_coordinates(geometries, return_index=True)
    longitudes = np.abs(points[:, 0])
    far = np.bincount(owners, longitudes < NEAR_180, len(geometries)) > 0
    off_the_line = np.bincount(owners, longitudes != 180, len(geometries)) > 0  # unlike a band around the world
    points[(off_the_line & ~far)[owners] & (points[:, 0] < 0), 0] += 360
    turns = (
        made_valid(shapely.set_coordinates(geometries.copy(), points + np.array([shift, 0])))
        for shift in (-360, 0, 360)
    )
    return shapely.union_all([clipped(each, box) for each in turns], axis=0)


def _reprojected(geometries: Geometries, crs: CRS, grid: Grid, source: str) -> Geometries:
    def move(points: Points) -> Points:
        moved = np.column_stack(rasterio.warp.transform(crs, grid.crs, *points.T))
        if world:
            moved[:, 0] -= world * np.round((moved[:, 0] - centre) / world)
        return moved

    # A long straight edge is a curve in another system.
    longest = np.fmax(shapely.length(geometries) / 64, 0.005 if crs.is_geographic else 500)
    centre = grid.to_map(np.array([[grid.width / 2, grid.height / 2]]))[0, 0]
    try:
        world = _width_of_the_world(grid.crs)
        return shapely.transform(shapely.segmentize(geometries, longest), move)
    except GdalError as error:
        raise InputError(f"{source} cannot be placed on the raster. Check both coordinate systems.") from error


def _width_of_the_world(crs: CRS) -> float:
    """For the systems in which a raster may run on past 180 degrees. Zero for the others."""
    if crs.is_geographic:
        return 360
    if crs.to_dict().get("proj") not in ("merc", "webmerc", "eqc") or crs.to_dict().get("lon_0"):
        return 0
    return float(np.ptp(rasterio.warp.transform(LONGITUDE_LATITUDE, crs, [-180, 180], [0, 0])[0]))
