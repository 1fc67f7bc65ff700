"""The few straight walls that best explain each outline, by dynamic programming over all outlines at once.

Points are complex numbers, in metres. A wall costs its squared distance from the outline, plus a penalty, which is
higher if it is neither along the building's axis nor across it. So a corner is square unless the outline shows that it
is not.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from engine.vectors.chains import Indices

Complex = NDArray[np.complex128]
Floats = NDArray[np.float64]

ALONG, ACROSS, OBLIQUE = range(3)
PENALTIES = np.array([1, 1, 4.0])
LONGEST_WALL = 48
"""In breaks. It keeps the work linear in the length of an outline."""


@dataclass(frozen=True)
class Breaks:
    """Where a wall may end, ring after ring. Each ring's first is repeated as its last."""

    points: Complex
    moments: Complex
    """[breaks, 4]: running sums along the outline of 1, z, z² and |z|², weighted by length."""
    first: Indices
    count: Indices
    building: Indices
    """The last three are for each ring."""

    def stretch(self, start: Indices, end: Indices) -> tuple[Complex, Complex, Floats]:
        """The centre of the outline between two breaks, and its sums of z² and |z|² about that centre."""
        length, total, squares, norms = np.moveaxis(self.moments[end] - self.moments[start], -1, 0)
        centre = total / length.real
        return centre, squares - centre * total, norms.real - (centre * total.conj()).real


@dataclass(frozen=True)
class Walls:
    """In order round each ring."""

    ring: Indices
    start: Indices
    end: Indices
    kind: Indices
    axis: Floats
    error: Floats
    cost: Floats
    """The last three are for each building. The axis is in radians, and the cost is the error with the penalties."""


def fit_walls(breaks: Breaks, axis: Floats, penalty: Floats) -> Walls:
    """The cheapest walls for each building's `axis`, and the axis that fits those walls best."""
    ring, start, end, kind = _cheapest(breaks, axis[breaks.building], penalty[breaks.building])
    _, squares, norms = breaks.stretch(start, end)
    building, count = breaks.building[ring], len(axis)
    pooled = np.zeros(count, complex)
    np.add.at(pooled, building, squares * np.array([1, -1, 0])[kind])
    error = (np.bincount(building, norms - np.abs(squares) * (kind == OBLIQUE), count) - np.abs(pooled)) / 2
    axis = np.where(pooled == 0, axis, np.angle(pooled) / 2)
    return Walls(ring, start, end, kind, axis, error, error + np.bincount(building, PENALTIES[kind], count) * penalty)


def corners(breaks: Breaks, walls: Walls, tolerance: float) -> tuple[Complex, Indices]:
    """Where each wall meets the next, and the ring that the corner belongs to."""
    centre, squares, _ = breaks.stretch(walls.start, walls.end)
    square = walls.axis[breaks.building[walls.ring]] + walls.kind * np.pi / 2
    direction = np.exp(1j * np.where(walls.kind == OBLIQUE, np.angle(squares) / 2, square))
    following = np.arange(1, len(centre) + 1)
    is_last = np.diff(walls.ring, append=-1) != 0
    following[is_last] = np.flatnonzero(np.roll(is_last, 1))

    near = breaks.points[walls.end]
    leaves, arrives = (
        centre[each] + direction[each] * ((near - centre[each]) / direction[each]).real
        for each in (slice(None), following)
    )
    with np.errstate(divide="ignore", invalid="ignore"):
        ahead = ((arrives - leaves) / direction[following]).imag / (direction / direction[following]).imag
    # Walls that are nearly parallel meet far away, so a short wall joins them instead.
    meet = np.abs(ahead) <= 4 * tolerance + 2 * np.abs(arrives - leaves)
    stepped = ~meet & (np.abs(arrives - leaves) > tolerance)
    only = np.where(meet, leaves + direction * np.where(meet, ahead, 0), (leaves + arrives) / 2)
    points = np.column_stack([np.where(stepped, leaves, only), arrives])
    return points[np.column_stack([np.ones_like(stepped), stepped])], np.repeat(walls.ring, 1 + stepped)


def _cheapest(breaks: Breaks, axis: Floats, penalty: Floats) -> tuple[Indices, Indices, Indices, Indices]:
    """Each wall's ring, first and last break, and kind. `axis` and `penalty` are for each ring."""
    # For a wall of each kind that starts at a break: the least cost up to there, and the kind of the wall before it.
    before, previous = np.zeros((len(breaks.points), 3)), np.zeros((len(breaks.points), 3), np.intp)
    starts = np.zeros_like(previous)
    # Two walls in a row cannot both be along the axis, or both across it.
    forbidden = np.diag([np.inf, np.inf, 0])
    rings, turn = np.arange(len(axis)), np.exp(-2j * axis)
    for step in range(1, breaks.count.max()):
        rings = rings[breaks.count[rings] > step]
        end = breaks.first[rings] + step
        start = end[:, None] - np.arange(1, min(step, LONGEST_WALL) + 1)
        _, squares, norms = breaks.stretch(start, end[:, None])
        aligned = (squares * turn[rings, None]).real
        costs = before[start] + (norms[..., None] - np.stack([aligned, -aligned, np.abs(squares)], -1)) / 2
        starts[end] = end[:, None] - 1 - costs.argmin(1)
        options = (costs.min(1) + PENALTIES * penalty[rings, None])[:, None] + forbidden
        before[end], previous[end] = options.min(2), options.argmin(2)

    rings, end = np.arange(len(axis)), breaks.first + breaks.count - 1
    kind, found = previous[end, OBLIQUE], []
    while len(rings):
        start = starts[end, kind]
        found.append(np.stack([rings, start, end, kind]))
        more = start > breaks.first[rings]
        rings, end, kind = rings[more], start[more], previous[start, kind][more]
    walls = np.hstack(found)
    ring, start, end, kind = walls[:, np.argsort(walls[1])]
    return ring, start, end, kind
