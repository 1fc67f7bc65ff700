"""The edges between regions, each smoothed once, so that neighbours share it exactly.

Directions are 0 to 3 for +x, +y, -x and -y. An arc's `inner` region is on the side of the next direction.
"""

from dataclasses import dataclass

import numpy as np
import shapely
from numpy.typing import NDArray

from engine.vectors.chains import Indices, find, order_chains
from engine.vectors.polygons.regions import OUTSIDE, Strip

TOLERANCE = 0.7
"""In pixels. Arcs are at least 0.707 apart, so simplifying cannot carry one clean over another."""
STEPS = np.array([[1, 0], [0, 1], [-1, 0], [0, -1]])


@dataclass(frozen=True)
class Arcs:
    lines: NDArray[np.object_]
    inner: Indices
    outer: Indices
    first_direction: Indices
    last_direction: Indices
    """Of the pixel edges that the arc was made from."""


def arcs_of(strip: Strip, spare_area: NDArray[np.float64]) -> Arcs:
    start, direction, length, inner, outer = _pixel_edges(strip)
    if not len(start):
        return Arcs(np.empty(0, object), inner, outer, direction, direction)
    end = start + STEPS[direction] * length[:, None]
    order, bounds = order_chains(_following(start @ (1, strip.width), end @ (1, strip.width), inner, outer))
    first, last = order[bounds[:-1]], order[bounds[1:] - 1]

    # Cutting each corner by half a pixel turns stairs into slopes. The edge of the data stays exact.
    start, end, exact = start[order], end[order], outer[order] == OUTSIDE
    half = STEPS[direction[order]] * 0.5
    wanted = np.stack([exact, ~exact, ~exact & (length[order] > 1), np.zeros_like(exact)], axis=1)
    wanted[bounds[:-1], 0] = wanted[bounds[1:] - 1, 3] = True
    points = np.stack([start, start + half, end - half, end], axis=1).reshape(-1, 2)[wanted.ravel()]
    offsets = np.concatenate([[0], np.cumsum(wanted.sum(1))])[bounds]
    lines = shapely.from_ragged_array(shapely.GeometryType.LINESTRING, points, (offsets,))
    lines = _simplified(lines, np.stack([inner[first], outer[first]]), spare_area, strip.bottom)
    return Arcs(lines, inner[first], outer[first], direction[first], direction[last])


def _pixel_edges(strip: Strip) -> tuple[Indices, ...]:
    """Start, direction, length, inner and outer region. The inner one has the higher number."""
    regions = strip.regions
    after = np.flatnonzero((regions[1:] != regions[:-1]) & (strip.starts[1:] >= strip.width)) + 1
    at, lengths, above, below = strip.overlaps()
    differ = regions[above] != regions[below]
    rows, columns = np.divmod(np.concatenate([strip.starts[after] - strip.width, at[differ]]), strip.width)
    start = np.column_stack([columns - 1, rows + strip.top])
    direction = np.repeat([1, 0], [len(after), differ.sum()])
    length = np.concatenate([np.ones(len(after), np.intp), lengths[differ]])
    inner = regions[np.concatenate([after - 1, below[differ]])]
    outer = regions[np.concatenate([after, above[differ]])]
    turned = inner < outer
    start += STEPS[direction] * (length * turned)[:, None]
    return start, direction + 2 * turned, length, np.maximum(inner, outer), np.minimum(inner, outer)


def _following(start: Indices, end: Indices, inner: Indices, outer: Indices) -> Indices:
    """Each edge's successor, or -1 where it ends at a corner in which more than two edges meet."""
    order = np.argsort(start, kind="stable")
    corners = start[order]
    found = find(corners, end)
    following = order[found]
    forks = np.append(corners[1:] == corners[:-1], False)
    arrivals = np.bincount(found[found >= 0], minlength=len(start))
    plain = (found >= 0) & ~forks[found] & (arrivals[found] == 1)
    return np.where(plain & (inner[following] == inner) & (outer[following] == outer), following, -1)


def _simplified(lines: NDArray[np.object_], sides: Indices, spare_area: NDArray[np.float64], bottom: int) -> NDArray:
    """Douglas-Peucker, undone for any arc that it makes touch another, or that leaves a region too small.

    GEOS's own safe form is many times slower.
    """
    tolerance = np.where(sides[1] == OUTSIDE, 0, TOLERANCE)
    simple = shapely.simplify(lines, tolerance, preserve_topology=False)
    if not tolerance.any():
        return simple
    regions, sides = np.unique(sides, return_inverse=True)
    gained = _swept_area(simple) - _swept_area(lines)
    suspects, tree = np.arange(len(lines)), shapely.STRtree(lines)
    while True:
        lost = np.bincount(sides[1], gained, len(regions)) - np.bincount(sides[0], gained, len(regions))
        short = lost > spare_area[regions]
        undo = short[sides[0]] | short[sides[1]]
        undo[suspects[_clashes(simple[suspects], bottom)]] = True
        undo &= tolerance > 0
        if not undo.any():
            return simple
        tolerance[undo] = gained[undo] = 0
        simple[undo] = shapely.simplify(lines[undo], 0, preserve_topology=False)
        suspects = np.unique(tree.query(lines[undo])[1])


def _swept_area(lines: NDArray[np.object_]) -> NDArray[np.float64]:
    """Each line's part of its inner region's area, by the shoelace formula."""
    points, owners = shapely.get_coordinates(lines, return_index=True)
    x, y = points.T
    return np.bincount(owners[1:], (x[1:] + x[:-1]) * np.diff(y) * (owners[1:] == owners[:-1]), len(lines)) / 2


def _clashes(lines: NDArray[np.object_], bottom: int) -> Indices:
    """The lines that meet another, or themselves, other than end to end. Half-pixel numbers make this exact."""
    points, owners = shapely.get_coordinates(lines, return_index=True)
    index = np.flatnonzero(owners[1:] == owners[:-1])
    a, b, owners = points[index], points[index + 1], owners[index]
    segments = shapely.linestrings(np.stack([a, b], axis=1))
    one, other = shapely.STRtree(segments).query(segments)
    one, other = one[one != other], other[one != other]

    # Each pair is here both ways round, so only the other's ends need testing against the one.
    p, q, r, s = (each[:, 0] + 1j * each[:, 1] for each in (a[one], b[one], a[other], b[other]))
    at_r, at_s = np.conj(p - r) * (q - r), np.conj(p - s) * (q - s)
    touch = ((at_r.imag == 0) & (at_r.real < 0)) | ((at_s.imag == 0) & (at_s.real < 0))
    cross = (at_r.imag * at_s.imag < 0) & ((np.conj(r - p) * (s - p)).imag * (np.conj(r - q) * (s - q)).imag < 0)
    clash = touch | cross | ((p == r) & (q == s)) | ((p == s) & (q == r))
    # The strip's bottom line belongs to the next strip.
    flawed = (a == b).all(1) | ((a[:, 1] == bottom) & (b[:, 1] == bottom))
    return np.unique(owners[np.concatenate([one[clash], other[clash], np.flatnonzero(flawed)])])
