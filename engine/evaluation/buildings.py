"""A map's buildings against a reference's, one by one."""

from collections.abc import Callable

import numpy as np
import shapely
from numpy.typing import NDArray
from rasterio.windows import Window

from engine import defaults
from engine.metrics.buildings import BuildingCount, match_buildings
from engine.progress import Progress
from engine.rasters.features import buffered, frame_of
from engine.rasters.placing import Geometries, clipped
from engine.rasters.result import NODATA
from engine.rasters.saved_map import SavedMap
from engine.vectors.footprints.buildings import trace_buildings, trace_patches
from engine.vectors.footprints.roof_map import RoofMap
from engine.vectors.measures import pixel_areas_m2

Covers = Callable[[Geometries], NDArray[np.bool_]]
"""Whether the reference says what is at each of some points."""

SURROUNDINGS_M = 50


def count_buildings(
    roofs: RoofMap, confidence: SavedMap | None, truth: Geometries, covers: Covers, progress: Progress
) -> BuildingCount:
    """What has no match counts as an error only if the other side could have shown it."""
    batches = trace_buildings(roofs, confidence, defaults.MIN_BUILDING, progress)
    found = np.concatenate([np.empty(0, object), *(each.polygons for each in batches)])
    truth = clipped(truth, frame_of(roofs.grid))
    truth = truth[shapely.area(truth) > 0]
    matches = match_buildings(truth, found)
    missed, extra = truth[matches < 0], np.delete(found, matches[matches >= 0])
    missed = missed[shapely.area(missed) * pixel_areas_m2(missed, roofs) >= defaults.MIN_BUILDING]
    missed = missed[roofs.sample(shapely.get_coordinates(shapely.point_on_surface(missed))) != NODATA]
    matched, false = int((matches >= 0).sum()), int(covers(shapely.point_on_surface(extra)).sum())
    return BuildingCount.of(matched + len(missed), matched + false, matched)


def patches_of(read: Callable[[Window], NDArray[np.bool_]], result: SavedMap, progress: Progress) -> Geometries:
    """A raster does not part roofs that touch, so each connected patch is one building."""
    return np.concatenate([each.polygons for each in trace_patches(read, result.grid, progress)])


def where_labelled(read: Callable[[Window], NDArray[np.uint8]], result: SavedMap) -> Covers:
    return lambda points: result.sample(shapely.get_coordinates(points), read) != NODATA


def among(buildings: Geometries, result: SavedMap) -> Covers:
    """A layer of nothing but buildings shows them all, as far as it reaches."""
    hull = shapely.convex_hull(np.array([shapely.geometrycollections(buildings)]))
    return lambda points: shapely.intersects(buffered(hull, SURROUNDINGS_M, result.pixel_size_m)[0], points)
