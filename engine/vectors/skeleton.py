"""The centre pixels of the roads, traced into paths between ends and junctions."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from rasterio.windows import Window, subdivide
from scipy.spatial import KDTree
from skimage.morphology import skeletonize

from engine.parallel import ordered_map
from engine.progress import Progress
from engine.rasters.result import NODATA
from engine.rasters.saved_map import RoadMap
from engine.vectors.chains import Indices, find, order_chains

TILE, MARGIN = 768, 40
"""In working pixels, which are about a metre. Roads up to twice the margin wide thin alike in every tile."""

X, Y, WIDTH, CONFIDENCE = range(4)
Path = NDArray[np.float32]
"""[points, 4]: x and y in metres from the raster's corner along its axes, width in metres, confidence."""


@dataclass(frozen=True)
class Skeleton:
    points: Path
    at_edge: NDArray[np.bool_]
    """For each point, whether the road may go on out of sight: off the raster, or into no-data."""
    paths: list[Indices]


def trace_skeleton(roads: RoadMap, progress: Progress) -> Skeleton:
    # Finer rasters are thinned at about a metre: the lines are as good, and have fewer spurs.
    steps = np.array([max(1, int(1.05 / side)) for side in roads.pixel_size_m])
    shape = np.array([roads.grid.height, roads.grid.width]) // steps
    windows = subdivide(Window(0, 0, shape[1], shape[0]), TILE, TILE)
    parts = [(np.empty(0, np.int64), np.empty((0, 4), np.float32), np.empty(0, bool))]
    for part in ordered_map(lambda window: _thin(roads, window, steps, shape), windows):
        parts.append(part)
        progress.advance((len(parts) - 1) / len(windows))
    keys, points, at_edge = (np.concatenate(each) for each in zip(*parts, strict=True))
    parts.clear()
    order = np.argsort(keys)
    return Skeleton(points[order], at_edge[order], _paths(keys[order], shape[1] + 1) if len(keys) else [])


def _thin(roads: RoadMap, window: Window, steps: Indices, shape: Indices) -> tuple[NDArray, Path, NDArray[np.bool_]]:
    corner, size = np.array([window.row_off, window.col_off]), np.array([window.height, window.width])
    start, stop = np.maximum(corner - MARGIN, 0), np.minimum(corner + size + MARGIN, shape)
    percent = roads.read(Window.from_slices(*zip(start * steps, stop * steps, strict=True)), tuple(stop - start))
    # Roads are drawn on past the raster's edge, or their lines would stop short of it.
    percent = np.pad(percent, np.column_stack([start - corner + MARGIN, corner + size + MARGIN - stop]), "edge")
    unseen = percent == NODATA
    road = (percent >= 50) & ~unseen
    centres = _where(skeletonize(road)[MARGIN:-MARGIN, MARGIN:-MARGIN] if road.any() else road) + MARGIN
    metres = steps * roads.pixel_size_m

    beside = np.zeros_like(road)
    beside[1:-1, 1:-1] = road[:-2, 1:-1] | road[2:, 1:-1] | road[1:-1, :-2] | road[1:-1, 2:]
    beside[0, 0] = road[0, 0] = False
    verge = np.vstack([_where(beside & ~road), [[0, 0]]])
    tree, places = KDTree(verge * metres, balanced_tree=False, compact_nodes=False), centres * metres
    # The width is from the nearest verge to the one across from it.
    near, nearest = tree.query(places)
    across = tree.data[tree.query(2 * places - tree.data[nearest])[1]]
    width = near + np.linalg.norm(across - places, axis=1) - 0.8 * metres.min()

    pixels = centres - MARGIN + corner
    at_edge = (np.minimum(pixels, shape - 1 - pixels) * metres).min(1) <= 2
    if len(blind := verge[unseen[tuple(verge.T)]]):
        at_edge |= KDTree(blind * metres).query(places)[0] <= width + 2
    points = np.column_stack([((pixels + 0.5) * metres)[:, ::-1], width, percent[tuple(centres.T)]])
    return pixels @ (shape[1] + 1, 1), points.astype(np.float32), at_edge


def _where(mask: NDArray[np.bool_]) -> Indices:
    return np.column_stack(np.divmod(np.flatnonzero(mask), mask.shape[1]))


def _paths(keys: NDArray[np.int64], row: int) -> list[Indices]:
    """`keys` are sorted, and are row times `row` plus column."""
    east, south, west = (find(keys, keys + step).astype(np.int32) for step in (1, row, -1))
    # A diagonal link counts only where there is no way round its corner.
    south_east = np.where((east < 0) & (south < 0), find(keys, keys + row + 1), -1).astype(np.int32)
    south_west = np.where((west < 0) & (south < 0), find(keys, keys + row - 1), -1).astype(np.int32)
    links = np.stack([east, south, south_east, south_west], axis=1)
    # Each link is two opposite steps, numbered 2n and 2n + 1.
    source = np.column_stack([np.nonzero(links >= 0)[0].astype(np.int32), links[links >= 0]]).ravel()
    del east, south, west, south_east, south_west, links
    step = np.arange(len(source), dtype=np.int32)
    target = source[step ^ 1]
    # Where two steps leave a pixel, the one that is not the way back is their sum less that one.
    leaving = np.bincount(source, step, len(keys)).astype(np.int32)
    following = np.where(np.bincount(source, minlength=len(keys))[target] == 2, leaving[target] - (step ^ 1), -1)
    order, bounds = order_chains(following)
    if not len(order):
        return []
    forward = np.flatnonzero(np.minimum.reduceat(order, bounds[:-1]) % 2 == 0)
    return [np.append(source[order[bounds[n] : bounds[n + 1]]], target[order[bounds[n + 1] - 1]]) for n in forward]
