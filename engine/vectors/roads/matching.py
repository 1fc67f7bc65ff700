"""Which stretches of two road networks are the same roads. Everything is in metres."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import shapely
from numpy.typing import NDArray
from scipy.spatial import KDTree

from engine.vectors.chains import Indices, ranges

Lines = NDArray[np.object_]
Points = NDArray[np.float64]

SPACING = 2.0
HEADING_STATIONS = 2
"""A line's direction is judged over this many stations each way, which smooths the wobble of a traced one."""
PARALLEL = math.cos(math.radians(40))
NEARER_METRES = 3.5
"""A line that is this much nearer to another road belongs to that one, as beside a service road."""
NEIGHBOURS = 8
BATCH = 100_000
OFFSET_STATIONS, MIN_OFFSET_STATIONS = 20_000, 15


@dataclass(frozen=True)
class Stations:
    """Points evenly along lines, with both ends of each, line after line."""

    line: Indices
    along: NDArray[np.float64]
    places: Points
    headings: Points

    @staticmethod
    def along_lines(lines: Lines) -> "Stations":
        lengths = shapely.length(lines)
        steps = np.ceil(lengths / SPACING).astype(np.intp).clip(1)
        line = np.repeat(np.arange(len(lines)), steps + 1)
        number = ranges(np.zeros_like(steps), steps + 1)
        along = number * (lengths / steps)[line]
        # One interpolation along all the lines, laid end to end with a gap between them.
        vertices, owners = shapely.get_coordinates(lines, return_index=True)
        moves = np.where(np.diff(owners, prepend=-1), 1, np.hypot(*np.diff(vertices, axis=0, prepend=0).T))
        travelled = np.cumsum(moves)
        wanted = travelled[np.searchsorted(owners, line)] + along
        places = np.column_stack([np.interp(wanted, travelled, each) if len(line) else each for each in vertices.T])
        index = np.arange(len(line))
        back, ahead = np.minimum(number, HEADING_STATIONS), np.minimum(steps[line] - number, HEADING_STATIONS)
        headings = places[index + ahead] - places[index - back]
        return Stations(line, along, places, headings / np.linalg.norm(headings, axis=1, keepdims=True).clip(1e-9))

    @cached_property
    def tree(self) -> KDTree:
        return KDTree(self.places, balanced_tree=False, compact_nodes=False)

    def moved(self, offset: Points) -> "Stations":
        return replace(self, places=self.places + offset)

    def stretches(self, chosen: NDArray[np.bool_]) -> tuple[Indices, Indices]:
        """The first and the last station of each unbroken run of the chosen ones along a line."""
        joined = chosen[1:] & chosen[:-1] & (self.line[1:] == self.line[:-1])
        return np.flatnonzero(chosen & np.append(True, ~joined)), np.flatnonzero(chosen & np.append(~joined, True))

    def is_tip(self, stations: Indices) -> NDArray[np.bool_]:
        line = np.concatenate([[-1], self.line, [-1]])
        return line[stations] != line[stations + 2]


def nearest_parallel(stations: Stations, others: Stations, tolerance: float) -> tuple[NDArray[np.float64], Indices]:
    """For each station, the distance to the nearest of the others that runs the same way, and which that is.

    The distance is infinite where there is none within the tolerance.
    """
    distances, twins = np.full(len(stations.line), np.inf), np.zeros(len(stations.line), np.intp)
    for first in range(0, len(stations.line) if len(others.line) else 0, BATCH):
        part = slice(first, first + BATCH)
        apart, near = others.tree.query(stations.places[part], NEIGHBOURS, distance_upper_bound=tolerance)
        near = near.clip(max=len(others.line) - 1)
        apart[np.abs(np.einsum("nki,ni->nk", others.headings[near], stations.headings[part])) < PARALLEL] = np.inf
        distances[part], twins[part] = apart.min(1), near[np.arange(len(near)), apart.argmin(1)]
    return distances, twins


def offset_to(stations: Stations, others: Stations, tolerance: float) -> Points:
    """The shift that lays the stations best on the others: iterative closest points, across the lines only."""
    offset = np.zeros(2)
    chosen = np.arange(len(stations.line))[:: len(stations.line) // OFFSET_STATIONS + 1]
    sample = Stations(stations.line[chosen], stations.along[chosen], stations.places[chosen], stations.headings[chosen])
    for scale in np.geomspace(tolerance, 1, 8):
        distances, twins = nearest_parallel(sample.moved(offset), others, tolerance)
        paired = np.isfinite(distances)
        if paired.sum() < MIN_OFFSET_STATIONS:
            break
        across = others.headings[twins[paired], ::-1] * (1, -1)
        errors = ((others.places[twins[paired]] - sample.places[paired] - offset) * across).sum(1)
        weighted = across / (1 + (errors[:, None] / scale) ** 2)
        # Roads that all run one way say nothing of a shift along them.
        offset = offset + np.linalg.lstsq(weighted.T @ across, weighted.T @ errors, rcond=0.02)[0]
    return offset if math.hypot(*offset) <= tolerance else np.zeros(2)


def matched(found: Stations, existing: Stations, tolerance: float) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
    """Which of the found stations the existing lines have, and which of the existing ones were found."""
    to_existing, twins = nearest_parallel(found, existing, tolerance)
    to_found = nearest_parallel(existing, found, tolerance)[0]
    if not len(to_found):
        return np.isfinite(to_existing), np.isfinite(to_found)
    return np.isfinite(to_existing) & (to_existing <= to_found[twins] + NEARER_METRES), np.isfinite(to_found)
