"""The centre pixels of the roads, traced into paths between ends and junctions."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from rasterio.windows import Window, subdivide
from scipy import ndimage
from scipy.spatial import KDTree
from skimage.morphology import skeletonize

from engine.errors import InputError
from engine.parallel import ordered_map
from engine.progress import Progress
from engine.rasters.result import NODATA
from engine.rasters.road_map import RoadMap
from engine.vectors.chains import Indices, find, order_chains

TILE, MARGIN = 1024, 32
"""In working pixels, which are about a metre. Roads up to twice the margin wide thin alike in every tile."""

BATCH = 200_000
"""Centre pixels traced at once, to bound memory."""

ALONG_EDGE = 4
"""A road runs along the raster's edge where it touches it for this many times its depth."""

MAX_JUNCTION_SHARE, FEW_JUNCTIONS = 0.005, 1500
"""Of a tile's pixels. Streets 14 m apart both ways would have as many. A few are traced whatever their share."""
RING = ((-1, -1), (-1, 0), (-1, 1), (0, 1), (1, 1), (1, 0), (1, -1), (0, -1))

WIDTH, CONFIDENCE = 2, 3
Path = NDArray[np.float32]
"""[points, 4]: x and y in metres from the raster's corner along its axes, width in metres, confidence."""


class NoiseError(InputError):
    """A mask has more junctions than any roads do."""


@dataclass(frozen=True)
class Skeleton:
    points: Path
    at_edge: NDArray[np.bool_]
    """For each point, whether the road may go on out of sight: off the raster, or into no-data."""
    paths: list[NDArray[np.int32]]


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
    percent = _drawn_on(percent, np.column_stack([start - corner + MARGIN, corner + size + MARGIN - stop]))
    unseen = percent == NODATA
    road = (percent >= 50) & ~unseen
    thinned = skeletonize(road) if road.any() else road
    centres = _where(thinned[MARGIN:-MARGIN, MARGIN:-MARGIN]) + MARGIN
    metres = steps * roads.pixel_size_m
    _refuse_noise(thinned, centres, int((~unseen[MARGIN:-MARGIN, MARGIN:-MARGIN]).sum()), metres.min())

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
    at_edge = (np.minimum(pixels, shape - 1 - pixels) * metres).min(1) <= np.maximum(near, 2)
    if len(blind := verge[unseen[tuple(verge.T)]]):
        at_edge |= KDTree(blind * metres).query(places)[0] <= width + 2
    points = np.column_stack([((pixels + 0.5) * metres)[:, ::-1], width, percent[tuple(centres.T)]])
    return pixels @ (shape[1] + 1, 1), points.astype(np.float32), at_edge


def _drawn_on(percent: NDArray[np.uint8], padding: Indices) -> NDArray[np.uint8]:
    """Pad the raster, and continue the roads that leave it, or their lines would stop short of its edge.

    A road that runs along the edge is not continued: that would make it a plain, with no line down its middle.
    """
    road = (percent >= 50) & (percent != NODATA)
    padded = np.pad(percent, padding, "edge")
    for axis, side in zip(*np.nonzero(padding), strict=True):
        inward, outside = (np.moveaxis(each, axis, 0)[:: -1 if side else 1] for each in (road, padded))
        depth = np.logical_and.accumulate(inward[: 2 * MARGIN]).sum(0)
        for (run,) in ndimage.find_objects(ndimage.label(inward[0])[0]):
            if run.stop - run.start > ALONG_EDGE * np.median(depth[run]):
                shift = padding[1 - axis, 0]
                first, last = run.start + shift if run.start else 0, run.stop + shift if run.stop < len(depth) else None
                outside[: padding[axis, side], first:last] = 0
    return padded


def _refuse_noise(thinned: NDArray[np.bool_], centres: Indices, pixels: int, metres: float) -> None:
    around = np.column_stack([thinned[tuple((centres + step).T)] for step in RING])
    junctions = np.count_nonzero((around & ~np.roll(around, 1, 1)).sum(1) >= 3)
    if junctions > max(FEW_JUNCTIONS, pixels * MAX_JUNCTION_SHARE * np.clip(metres, 1, 4)):
        raise NoiseError(
            f"The road mask is noise, or not of roads: it has a junction every {pixels / junctions:.0f} pixels. "
            "Choose a road mask or a road confidence raster, or take the specks out of this one with a sieve."
        )


def _where(mask: NDArray[np.bool_]) -> Indices:
    return np.column_stack(np.divmod(np.flatnonzero(mask), mask.shape[1]))


def _paths(keys: NDArray[np.int64], row: int) -> list[NDArray[np.int32]]:
    """`keys` are sorted, and are row times `row` plus column. A path may also end where a batch of pixels does."""
    batches = [
        _links(keys, np.arange(first, min(first + BATCH, len(keys))), row) for first in range(0, len(keys), BATCH)
    ]
    degree = np.zeros(len(keys), np.uint8)
    for source in batches:
        np.add.at(degree, source, np.uint8(1))
    return [path for source in batches if len(source) for path in _chained(source, degree)]


def _links(keys: NDArray[np.int64], pixels: Indices, row: int) -> NDArray[np.int32]:
    """The two ends of each link, one after the other. Read as sources, 2n and 2n + 1 are opposite steps."""
    east, south, west, south_east, south_west = (
        find(keys, keys[pixels] + step) for step in (1, row, -1, row + 1, row - 1)
    )
    # A diagonal link counts only where there is no way round its corner.
    south_east[(east >= 0) | (south >= 0)] = south_west[(west >= 0) | (south >= 0)] = -1
    links = np.stack([east, south, south_east, south_west], axis=1)
    return np.column_stack([pixels[np.nonzero(links >= 0)[0]], links[links >= 0]]).ravel().astype(np.int32)


def _chained(source: NDArray[np.int32], degree: NDArray[np.uint8]) -> list[NDArray[np.int32]]:
    step, local = np.arange(len(source)), source - source.min()
    back = step ^ 1
    passes = (degree[source] == 2) & (np.bincount(local)[local] == 2)
    # Where two steps leave a pixel, the one that is not the way back is their sum less that one.
    onward = np.bincount(local, step).astype(np.intp)[local[back]] - back
    order, bounds = order_chains(np.where(passes[back], onward, -1))
    forward = np.flatnonzero(np.minimum.reduceat(order, bounds[:-1]) % 2 == 0)
    return [source[np.append(order[bounds[n] : bounds[n + 1]], order[bounds[n + 1] - 1] ^ 1)] for n in forward]
