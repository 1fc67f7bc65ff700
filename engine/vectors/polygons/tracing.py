"""Polygons from a class raster of any size. Each is given out as soon as the strips have passed it."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import shapely
from numpy.typing import NDArray
from rasterio.windows import Window

from engine.parallel import ordered_map
from engine.progress import Progress, Stage
from engine.rasters.grid import Grid
from engine.rasters.result import NODATA
from engine.vectors.chains import find, order_chains, ranges
from engine.vectors.polygons.arcs import Arcs, arcs_of
from engine.vectors.polygons.regions import OUTSIDE, Regions

SIDE = np.dtype([("region", "i4"), ("start", "i8"), ("end", "i8"), ("first", "i1"), ("last", "i1"), ("size", "i4")])
"""An arc as one of its two regions sees it: its end corners, the directions there, and its count of points."""

Sides = tuple[NDArray[np.void], NDArray[np.float32]]
"""Sides, and their points end to end. A side's last point is the next one's first, and is left out."""


@dataclass(frozen=True)
class Traced:
    """In pixel coordinates."""

    polygons: NDArray[np.object_]
    values: NDArray[np.uint8]
    edges: NDArray[np.object_]
    """This strip's lines between two classes, without those along no-data."""
    finished_above: int
    """No polygon that is still to come reaches above this row."""
    done: float
    """The progress that has been reported."""


def trace_polygons(
    read: Callable[[Window], NDArray[np.uint8]], grid: Grid, least_pixels: float, progress: Progress, skip: int = NODATA
) -> Iterator[Traced]:
    """Valid polygons with no gaps or overlaps. Regions of the value `skip` get none."""
    regions = Regions(read, grid, least_pixels, Stage(progress, 0, 0.3))
    wanted = (regions.values != NODATA) & (regions.values != skip)
    waiting: dict[int, list[Sides]] = defaultdict(list)
    for number, arcs in enumerate(ordered_map(lambda strip: arcs_of(strip, regions.spare_area), regions.strips())):
        for due, sides in _sides_by_strip(arcs, np.where(wanted, regions.last_strip, -1), grid.width + 1):
            waiting[due].append(sides)
        polygons, owners = (
            _assemble(waiting.pop(number)) if number in waiting else (np.empty(0, object), np.empty(0, np.int32))
        )
        edges, done = arcs.lines[arcs.outer != OUTSIDE], 0.3 + 0.7 * number / regions.strip_count
        yield Traced(polygons, regions.values[owners], edges, regions.top_of_unfinished(number, wanted), done)
        progress.advance(0.3 + 0.7 * (number + 1) / regions.strip_count)


def _sides_by_strip(arcs: Arcs, due_of_region: NDArray[np.intp], corners_in_row: int) -> Iterator[tuple[int, Sides]]:
    points, counts = shapely.get_coordinates(arcs.lines), shapely.get_num_coordinates(arcs.lines)
    last = np.cumsum(counts) - 1
    first = last - counts + 1
    start, end = (points[each] @ (1, corners_in_row) for each in (first, last))
    sides = np.empty(2 * len(counts), SIDE)
    for name, forward, backward in (
        ("region", arcs.inner, arcs.outer),
        ("start", start, end),
        ("end", end, start),
        ("first", arcs.first_direction, (arcs.last_direction + 2) % 4),
        ("last", arcs.last_direction, (arcs.first_direction + 2) % 4),
        ("size", counts - 1, counts - 1),
    ):
        sides[name] = np.concatenate([forward, backward])
    origins, steps = np.concatenate([first, last]), np.repeat([1, -1], len(counts))
    due = due_of_region[sides["region"]]
    for strip in np.unique(due[due >= 0]).tolist():
        chosen = due == strip
        index = ranges(origins[chosen], sides["size"][chosen], steps[chosen])
        yield strip, (sides[chosen], points[index].astype(np.float32))


def _assemble(parts: list[Sides]) -> tuple[NDArray[np.object_], NDArray[np.int32]]:
    sides, points = (np.concatenate(each) for each in zip(*parts, strict=True))
    parts.clear()
    departures = sides["start"] * 4 + sides["first"]
    by_departure = np.argsort(departures)
    departures, following = departures[by_departure], np.full(len(sides), -1)
    # Where a region touches itself at a corner, turning away from it keeps each ring simple, as OGC requires.
    for turn in (1, 0, 3):
        found = find(departures, sides["end"] * 4 + (sides["last"] + turn) % 4)
        fits = (found >= 0) & (sides["region"][by_departure[found]] == sides["region"])
        following[fits] = by_departure[found[fits]]
    order, bounds = order_chains(following)

    sizes = sides["size"].astype(np.intp)
    points = points[ranges((np.cumsum(sizes) - sizes)[order], sizes[order])]
    ring_sizes = np.add.reduceat(sizes[order], bounds[:-1])
    rings = shapely.linearrings(points, indices=np.repeat(np.arange(len(ring_sizes)), ring_sizes))
    owners = sides["region"][order[bounds[:-1]]]
    shell_first = np.lexsort((~shapely.is_ccw(rings), owners))
    regions, index = np.unique(owners[shell_first], return_inverse=True)
    return shapely.polygons(rings[shell_first], indices=index), regions
