"""Sizes on the ground, of geometry in a raster's pixel coordinates."""

import math

import numpy as np
import shapely
from numpy.typing import NDArray

from engine.rasters.saved_map import SavedMap
from engine.vectors.settings import VectorSettings


def min_pixels(raster: SavedMap, settings: VectorSettings) -> float:
    return settings.min_area / math.prod(raster.pixel_size_m)


def _steps_at(geometries: NDArray[np.object_], raster: SavedMap) -> NDArray[np.float64]:
    return raster.ground_steps(shapely.bounds(geometries).reshape(-1, 2, 2).mean(1))


def pixel_areas_m2(geometries: NDArray[np.object_], raster: SavedMap) -> NDArray[np.float64]:
    """Of one pixel, where each geometry is."""
    steps = _steps_at(geometries, raster)
    return np.linalg.norm(np.cross(steps[:, 0], steps[:, 1]), axis=1)


def areas_m2(polygons: NDArray[np.object_], raster: SavedMap) -> NDArray[np.float64]:
    """NaN on a picture with no pixel size, as are lengths."""
    return np.where(raster.is_measured, shapely.area(polygons) * pixel_areas_m2(polygons, raster), np.nan)


def lengths_m(lines: NDArray[np.object_], raster: SavedMap) -> NDArray[np.float64]:
    points, owners = shapely.get_coordinates(lines, return_index=True)
    within = owners[1:] == owners[:-1]
    moves, owners = np.diff(points, axis=0)[within], owners[1:][within]
    metres = np.einsum("ni,nij->nj", moves, _steps_at(lines, raster)[owners])
    return np.where(raster.is_measured, np.bincount(owners, np.linalg.norm(metres, axis=1), len(lines)), np.nan)
