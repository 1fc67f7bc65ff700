"""The buildings of a map of any size, given out as the strips pass them."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import shapely
from numpy.typing import NDArray
from rasterio.windows import Window

from engine.progress import Progress
from engine.rasters.features import frame_of
from engine.rasters.grid import Grid
from engine.rasters.result import NODATA
from engine.rasters.saved_map import SavedMap
from engine.vectors.footprints.necks import parted_patches
from engine.vectors.footprints.regularise import Polygons, largest_parts, regularise
from engine.vectors.footprints.roof_map import RoofMap
from engine.vectors.footprints.walls import Floats
from engine.vectors.polygons.tracing import Traced, trace_polygons

MIN_COURTYARD_M2 = 8.0
MIN_CONFIDENCE = 55
"""In percent. A patch that the model is less sure of is seldom a building."""
CLEARANCE = 0.01
"""In pixels, between neighbours that would overlap. Rounding in any coordinate system is far smaller."""
BATCH = 500


@dataclass(frozen=True)
class Buildings:
    polygons: Polygons
    """In pixel coordinates."""
    orientation: Floats
    """Of the longer side, in degrees clockwise from the map's north, from 0 to 180. NaN for a round building."""
    confidence: Floats
    """In percent. NaN without a confidence raster."""


def trace_buildings(
    roofs: RoofMap, confidence: SavedMap | None, min_area_m2: float, progress: Progress
) -> Iterator[Buildings]:
    """Valid polygons that do not overlap."""
    pixel_m2, neighbours = math.prod(roofs.pixel_size_m), np.empty(0, object)
    least = min_area_m2 / pixel_m2
    for traced in trace_patches(roofs.read_roofs, roofs.grid, progress):
        patches = traced.polygons[shapely.area(traced.polygons) >= least]
        for start in range(0, len(patches), BATCH):
            parted = parted_patches(patches[start : start + BATCH], roofs, confidence)
            outlines, sure = (np.array(each) for each in zip(*parted, strict=True))
            kept = (shapely.area(outlines) >= least) & ~(sure < MIN_CONFIDENCE)
            if kept.any():
                polygons, orientation = _shaped(_without_holes(outlines[kept], MIN_COURTYARD_M2 / pixel_m2), roofs)
                polygons = _apart(_within(polygons, frame_of(roofs.grid)), neighbours)
                left = shapely.area(polygons) >= max(least, 1e-6)
                neighbours = np.concatenate([neighbours, polygons[left]])
                yield Buildings(polygons[left], orientation[left], sure[kept][left])
            progress.advance(traced.done)
        neighbours = neighbours[shapely.bounds(neighbours)[:, 3] > traced.finished_above - 64]


def trace_patches(read: Callable[[Window], NDArray[np.bool_]], grid: Grid, progress: Progress) -> Iterator[Traced]:
    """A mask's connected patches. The rest is given as no-data, beside which outlines follow the pixels exactly."""
    return trace_polygons(lambda window: np.where(read(window), np.uint8(1), np.uint8(NODATA)), grid, 0, progress)


def _without_holes(outlines: Polygons, least: float) -> Polygons:
    rings, owners = shapely.get_rings(outlines, return_index=True)
    kept = (np.diff(owners, prepend=-1) > 0) | (shapely.area(shapely.polygons(rings)) >= least)
    return shapely.polygons(rings[kept], indices=owners[kept])


def _shaped(outlines: Polygons, roofs: RoofMap) -> tuple[Polygons, Floats]:
    """Corners are square on the ground, which they need not be in pixels."""
    centres = shapely.get_coordinates(shapely.centroid(outlines))
    to_ground = _east_and_north(centres, roofs)
    points, owners = shapely.get_coordinates(outlines := shapely.segmentize(outlines, 1), return_index=True)
    on_ground = np.einsum("ni,nij->nj", points - centres[owners], to_ground[owners])
    shapes, axis = regularise(shapely.set_coordinates(outlines, on_ground), max(roofs.pixel_size_m))

    points, owners = shapely.get_coordinates(shapes, return_index=True)
    turned, first = (points @ (1, 1j)) * np.exp(-1j * axis[owners]), np.flatnonzero(np.diff(owners, prepend=-1))
    along, across = (
        np.fmax.reduceat(each, first) - np.fmin.reduceat(each, first) for each in (turned.real, turned.imag)
    )
    orientation = (np.where(along >= across, 90, 0) - np.degrees(axis)).round(1) % 180
    in_pixels = np.einsum("ni,nij->nj", points, np.linalg.inv(to_ground)[owners]) + centres[owners]
    return shapely.set_coordinates(shapes, in_pixels), orientation


def _east_and_north(centres: Floats, roofs: RoofMap) -> Floats:
    """[points, 2, 2]: a step along a row, and one down a column, in metres along the map's own x and y."""
    steps = roofs.ground_steps(centres)
    on_map = roofs.grid.to_map((centres[:, None] + [[0, 0], [1, 0], [0, 1]]).reshape(-1, 2)).reshape(-1, 3, 2)
    x, y = np.moveaxis(np.linalg.inv(on_map[:, 1:] - on_map[:, :1]) @ steps, 1, 0)
    north = y / np.linalg.norm(y, axis=1, keepdims=True)
    east = x - north * (x * north).sum(1, keepdims=True)
    east /= np.linalg.norm(east, axis=1, keepdims=True)
    return steps @ np.stack([east, north if roofs.grid.is_placed else -north], axis=2)


def _within(polygons: Polygons, frame: shapely.Polygon) -> Polygons:
    """Also fixes the few that rounding has made touch themselves."""
    bounds = shapely.bounds(polygons)
    cut = ((bounds[:, :2] < -1e-6) | (bounds[:, 2:] > np.add(frame.bounds[2:], 1e-6))).any(1)
    cut |= ~shapely.is_valid(polygons)
    polygons[cut] = largest_parts(shapely.make_valid(polygons[cut], method="structure") & frame)
    return polygons


def _apart(polygons: Polygons, neighbours: Polygons) -> Polygons:
    """Where two overlap, the smaller gives way, unless it has been given out already."""
    everything = np.concatenate([polygons, neighbours])
    rank = np.concatenate([shapely.area(polygons).argsort().argsort(), np.full(len(neighbours), len(polygons))])
    one, other = shapely.STRtree(everything).query(polygons, "dwithin", CLEARANCE / 2)
    yields = rank[one] < rank[other]
    one, other = one[yields], shapely.buffer(everything[other[yields]], CLEARANCE, join_style="mitre")
    for number, obstacle in zip(one, other, strict=True):
        polygons[number] -= obstacle
    polygons[one] = largest_parts(polygons[one])
    return polygons
