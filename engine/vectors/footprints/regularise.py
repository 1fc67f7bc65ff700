"""From the staircase round a building's pixels to the shape that a surveyor would draw.

`buildingregulariser` does this job too. On the same outlines it was less true to them, and several times slower,
and it brings pandas with it.
"""

import numpy as np
import shapely
from numpy.typing import NDArray

from engine.vectors.chains import Indices, ranges
from engine.vectors.footprints.walls import Breaks, Complex, Floats, corners, fit_walls

Polygons = NDArray[np.object_]

FINEST_M = 0.3
"""Outlines are no more exact than this, however small their pixels."""
WALL_PENALTY = 0.4
"""Times the square of the outline's precision, and the building's width."""
PIXEL_VARIANCE = 0.07
"""In square pixels: how far the staircase round a straight wall strays from it."""
MAX_ROUGHNESS = 6
MIN_RADIUS = 3.5
"""In pixels. Anything smaller looks round."""


def regularise(outlines: Polygons, pixel_m: float) -> tuple[Polygons, Floats]:
    """Valid polygons, and the axis of each in radians, which is NaN for a round one.

    `outlines` are in metres from their own centroids, with a vertex at each pixel corner.
    """
    precision, area = max(pixel_m, FINEST_M), shapely.area(outlines)
    rings, building = shapely.get_rings(outlines, return_index=True)
    points, ring = _from_farthest(rings)
    breaks = _breaks(points, ring, building, 0.75 * max(pixel_m, FINEST_M / 2))
    penalty = WALL_PENALTY * precision * FINEST_M * np.sqrt(area)

    one, other = (fit_walls(breaks, axis, penalty) for axis in (_commonest_axis(breaks), _box_axis(outlines)))
    axis, error = np.where(one.cost <= other.cost, (one.axis, one.error), (other.axis, other.error))
    # A model's outline wanders more than its pixels explain, so its steps and slants are less to be believed.
    roughness = (error / shapely.length(outlines) / (PIXEL_VARIANCE * precision**2)).clip(1, MAX_ROUGHNESS)
    walls = fit_walls(breaks, axis, penalty * roughness)
    shapes = _polygons(*corners(breaks, walls, precision / 2), building)

    failed = ~(np.abs(shapely.area(shapes) / area - 1) < 0.25)
    shapes[failed] = _simplified(outlines[failed], precision)
    is_round = _is_round(points, ring, building, outlines, precision)
    shapes[is_round] = _circles(outlines[is_round])
    return shapes, np.where(is_round, np.nan, walls.axis)


def largest_parts(geometries: Polygons) -> Polygons:
    """The largest polygon in each, which is empty if there is none."""
    parts, owners = shapely.get_parts(geometries, return_index=True)
    order = np.argsort(shapely.area(parts))[(shapely.area(parts) <= 0).sum() :]
    largest = np.full(len(geometries), shapely.Polygon(), object)
    largest[owners[order]] = parts[order]
    return largest


def _from_farthest(rings: NDArray[np.object_]) -> tuple[Complex, Indices]:
    """Each ring's points, closed, from the one farthest from its middle, which is sure to be a corner."""
    points, ring = shapely.get_coordinates(rings, return_index=True)
    points, count = points @ (1, 1j), np.bincount(ring)
    first = np.cumsum(count) - count
    reach = np.abs(points - (np.add.reduceat(points, first) / count)[ring])
    farthest = np.zeros(len(rings), np.intp)
    found = np.flatnonzero(reach == np.maximum.reduceat(reach, first)[ring])
    farthest[ring[found]] = found
    return points[first[ring] + ranges(farthest - first, count) % (count - 1)[ring]], ring


def _breaks(points: Complex, ring: Indices, building: Indices, tolerance: float) -> Breaks:
    """Walls may end at the vertices that Douglas-Peucker keeps, which carry their index through it as a height."""
    lines = shapely.linestrings(points.real, points.imag, np.arange(len(points)), indices=ring)
    simple = shapely.simplify(lines, tolerance, preserve_topology=False)
    collapsed = shapely.get_num_coordinates(simple) < 4
    simple[collapsed] = lines[collapsed]
    kept = shapely.get_coordinates(simple, include_z=True)[:, 2].astype(np.intp)
    count = np.bincount(ring[kept])
    first, ends = np.cumsum(count) - count, np.cumsum(np.bincount(ring))

    middle, length = (points[1:] + points[:-1]) / 2, np.abs(np.diff(points))
    length[ends[:-1] - 1] = 0
    terms = np.column_stack([length, length * middle, length * middle**2, length * np.abs(middle) ** 2])
    sums = np.cumsum(np.add.reduceat(terms, kept[:-1]), axis=0)
    return Breaks(points[kept], np.vstack([np.zeros(4), sums]), first, count, building)


def _commonest_axis(breaks: Breaks) -> Floats:
    """Multiplying directions by four makes the four walls of a rectangle agree."""
    chords = np.diff(breaks.points, append=0)
    chords[breaks.first + breaks.count - 1] = 0
    votes = np.zeros(breaks.building[-1] + 1, complex)
    np.add.at(votes, np.repeat(breaks.building, breaks.count), np.abs(chords) ** 2 * np.exp(4j * np.angle(chords)))
    return np.angle(votes) / 4


def _box_axis(outlines: Polygons) -> Floats:
    boxes = shapely.get_coordinates(shapely.oriented_envelope(outlines)).reshape(-1, 5, 2) @ (1, 1j)
    return np.angle(boxes[:, 1] - boxes[:, 0])


def _polygons(points: Complex, ring: Indices, building: Indices) -> Polygons:
    """None where the outer ring has too few corners."""
    is_shell, enough = np.diff(building, prepend=-1) > 0, np.bincount(ring) >= 3
    enough &= enough[is_shell][building]
    shapes = np.full(building[-1] + 1, None, object)
    if enough.any():
        points, numbers = points[enough[ring]], (np.cumsum(enough) - 1)[ring[enough[ring]]]
        rings = shapely.linearrings(points.real, points.imag, indices=numbers)
        shapely.polygons(rings, indices=building[enough], out=shapes)
    invalid = ~shapely.is_valid(shapes)
    shapes[invalid] = largest_parts(shapely.make_valid(shapes[invalid], method="structure", keep_collapsed=False))
    return shapes


def _simplified(outlines: Polygons, precision: float) -> Polygons:
    """For what is too small or too thin to have walls: a rectangle of the same area, if that is like it."""
    boxes = shapely.oriented_envelope(outlines)
    filled = shapely.area(outlines) / shapely.area(boxes)
    points, owners = shapely.get_coordinates(boxes, return_index=True)
    boxes = shapely.set_coordinates(boxes, points * np.sqrt(filled)[owners, None])
    return np.where(filled > 0.5, boxes, shapely.simplify(outlines, precision))


def _is_round(points: Complex, ring: Indices, building: Indices, outlines: Polygons, precision: float) -> NDArray:
    """Whether every ring is a circle about the centroid, to within the roughness of pixels."""
    within = ring[1:] == ring[:-1]
    reach, ring = np.abs(points[1:] + points[:-1])[within] / 2, ring[1:][within]
    count = np.bincount(ring)
    radius = np.bincount(ring, reach) / count
    roughness = np.sqrt(np.bincount(ring, (reach - radius[ring]) ** 2) / count)
    circular = (radius >= MIN_RADIUS * precision) & (roughness < 0.25 * precision + 0.012 * radius)
    return np.bincount(building, ~circular, len(outlines)) == 0


def _circles(outlines: Polygons) -> Polygons:
    """Each ring becomes a circle of the same area."""
    rings, building = shapely.get_rings(outlines, return_index=True)
    area = shapely.area(shapely.polygons(rings))
    sides = 32
    radius = np.sqrt(2 * area / sides / np.sin(2 * np.pi / sides))
    points = radius[:, None] * np.exp(2j * np.pi * np.arange(sides) / sides)
    return shapely.polygons(shapely.linearrings(np.stack([points.real, points.imag], -1)), indices=building)
