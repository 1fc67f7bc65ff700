"""The roads that a user's layer lacks, joined to its lines, and its lines that the image does not show.

Everything is in metres.
"""

from dataclasses import dataclass

import numpy as np
import shapely
from numpy.typing import NDArray
from shapely.ops import substring

from engine.progress import Progress
from engine.rasters.road_map import RoadMap
from engine.vectors.chains import Indices, components, ranges
from engine.vectors.roads.centrelines import Network, in_metres
from engine.vectors.roads.matching import Lines, Points, Stations, matched, offset_to
from engine.vectors.settings import VectorSettings

CROSSING_METRES = 14.0
"""A match this short, at a junction or between two missing stretches, is a line that crosses or forks off."""
MIN_UNSEEN_METRES = 20.0
"""A shorter part of a line is hidden by one tree, or is the way through a junction."""
BLEND_METRES = 15.0
"""An end's move onto the user's line is spread over this much of the road, so that it leaves no kink."""
VERTEX_METRES, TIP_METRES = 1.0, 5.0
"""An end goes to one of the user's vertices, or to the end of one of their lines, if that is so little further."""


@dataclass(frozen=True)
class Stretches:
    lines: Lines
    source: Indices
    """The line that each is a part of."""


@dataclass(frozen=True)
class Conflation:
    missing: Stretches
    joined_ends: Indices
    """How many of each missing line's ends are on the user's lines."""
    unseen: Stretches
    offset: Points
    """From the roads in the image to the user's lines."""


def conflate(
    network: Network, roads: RoadMap, existing: Lines, settings: VectorSettings, progress: Progress
) -> Conflation:
    found = in_metres(network.lines, roads)
    ours, theirs = Stations.along_lines(found), Stations.along_lines(existing)
    offset = offset_to(ours, theirs, settings.tolerance)
    progress.advance(0.2)
    known, seen = matched(ours.moved(offset), theirs, settings.tolerance)
    progress.advance(0.6)

    first, last = ours.stretches(_without_crossings(ours, ~known))
    nodes = _end_nodes(network, ours, first, last)
    tips = np.column_stack([first, last])
    # A road that goes on in the user's layer is joined to it. Any other end is, only if it all but touches it.
    degree = np.append(network.degree, 2).take(nodes, mode="clip")
    goes_on = np.bincount(nodes.ravel())[nodes] < degree
    targets = _targets(ours.places[tips] + offset, nodes, goes_on, existing, settings.tolerance)
    joined = np.isfinite(targets[..., 0])
    lengths = ours.along[last] - ours.along[first]
    kept = _worth_adding(nodes, joined, ours.is_tip(tips), lengths, settings)
    # Both ends of a short link may go to one place, where its neighbours then meet.
    kept &= (targets[:, 0] != targets[:, 1]).any(1) | (lengths > 2 * CROSSING_METRES)
    progress.advance(0.8)
    parts = _cut(found, ours, first[kept], last[kept])
    lines = np.array([_drawn_to(*each) for each in zip(parts.lines, targets[kept], strict=True)], object)
    unseen = _unseen(existing, theirs, seen, roads, offset)
    return Conflation(Stretches(lines, parts.source), joined[kept].sum(1), unseen, offset)


def _without_crossings(stations: Stations, missing: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """Without scraps of lines that are mostly known, and with the short matches in lines that are not."""
    for state, metres in ((True, CROSSING_METRES / 2), (False, CROSSING_METRES)):
        first, last = stations.stretches(missing == state)
        whole = stations.is_tip(first) & stations.is_tip(last) & (first < last)
        short = (stations.along[last] - stations.along[first] < metres) & ~whole
        missing = missing.copy()
        missing[ranges(first[short], (last - first + 1)[short])] = not state
    return missing


def _end_nodes(network: Network, stations: Stations, first: Indices, last: Indices) -> Indices:
    """[stretches, 2]: the network's junction, counted from 0, or a new number where the stretch ends within a line."""
    tips = np.column_stack([first, last])
    new = len(network.degree) + np.arange(tips.size).reshape(-1, 2)
    return np.where(stations.is_tip(tips), network.ends[stations.line[first]] - 1, new)


def _targets(ends: Points, nodes: Indices, goes_on: NDArray[np.bool_], existing: Lines, tolerance: float) -> Points:
    """[stretches, 2, 2]: where each end meets the user's lines, or NaN. Ends at one node share the place."""
    _, first, inverse = np.unique(nodes, return_index=True, return_inverse=True)
    places = shapely.points(ends.reshape(-1, 2)[first])
    reach = np.where(goes_on.ravel()[first], tolerance + CROSSING_METRES, TIP_METRES)
    on_line, distance = _nearest(places, existing, reach)
    vertices = shapely.points(shapely.get_coordinates(existing))
    tips = np.concatenate([shapely.get_point(existing, 0), shapely.get_point(existing, -1)])
    for choices, further in ((vertices, VERTEX_METRES), (tips, TIP_METRES)):
        better = _nearest(places, choices, np.hypot(distance, further))[0]
        on_line = np.where(np.isfinite(better), better, on_line)
    return on_line[inverse.reshape(nodes.shape)]


def _nearest(places: NDArray[np.object_], shapes: NDArray[np.object_], reach: NDArray) -> tuple[Points, NDArray]:
    """The nearest point of the shapes to each place and its distance, or NaN where that is out of the place's reach."""
    points, distances = np.full((len(places), 2), np.nan), np.full(len(places), np.nan)
    (asked, hosts), apart = shapely.STRtree(shapes).query_nearest(
        places, np.nanmax(reach, initial=1), return_distance=True, all_matches=False
    )
    near = apart <= reach[asked]
    points[asked[near]] = shapely.get_coordinates(shapely.shortest_line(shapes[hosts], places[asked])[near])[::2]
    distances[asked[near]] = apart[near]
    return points, distances


def _worth_adding(
    nodes: Indices,
    joined: NDArray[np.bool_],
    at_junction: NDArray[np.bool_],
    lengths: NDArray[np.float64],
    settings: VectorSettings,
) -> NDArray[np.bool_]:
    """Stretches that touch count together. A side road or a link may be as short as a spur.

    What stands alone must be longer, and so must a dead end that merely goes on a little past the user's.
    """
    count, group = components(int(nodes.max(initial=0)) + 1, nodes[:, 0], nodes[:, 1])
    group = group[nodes[:, 0]]
    total, joins = np.bincount(group, lengths, count), np.bincount(group, (joined * (1 + at_junction)).sum(1), count)
    return (total >= np.where(joins > 1, settings.min_spur, settings.min_length))[group] & (lengths > 0)


def _cut(lines: Lines, stations: Stations, first: Indices, last: Indices) -> Stretches:
    source, ends = stations.line[first], zip(first, last, stations.is_tip(first) & stations.is_tip(last), strict=True)
    parts = [
        line if whole else substring(line, stations.along[start], stations.along[stop])
        for line, (start, stop, whole) in zip(lines[source], ends, strict=True)
    ]
    return Stretches(np.array(parts, object), source)


def _drawn_to(line: shapely.LineString, targets: Points) -> shapely.LineString:
    """The line with each end at its target, if it has one."""
    points = shapely.get_coordinates(line)
    moves = np.nan_to_num(targets - points[[0, -1]])
    blend = np.minimum(np.maximum(BLEND_METRES, 2 * np.hypot(*moves.T)), line.length)
    along = np.append(0, np.cumsum(np.hypot(*np.diff(points, axis=0).T)))
    knees = np.array([blend[0], along[-1] - blend[1]])[moves.any(1)]
    stops = np.union1d(along, knees[np.abs(knees[:, None] - along).min(1) > 1])
    points = np.column_stack([np.interp(stops, along, each) for each in points.T])
    points += (1 - np.column_stack([stops, along[-1] - stops]) / blend).clip(0) @ moves
    points[[0, -1]] = np.where(np.isfinite(targets), targets, shapely.get_coordinates(line)[[0, -1]])
    return shapely.LineString(points)


def _unseen(existing: Lines, stations: Stations, seen: NDArray[np.bool_], roads: RoadMap, offset: Points) -> Stretches:
    # Off the raster and in no-data, the image says nothing. A line over a square or a wide road is on road.
    unseen = ~seen
    unseen[unseen] = roads.sample((stations.places[unseen] - offset) / roads.pixel_size_m[::-1]) < 50
    first, last = stations.stretches(unseen)
    long = stations.along[last] - stations.along[first] >= MIN_UNSEEN_METRES
    return _cut(existing, stations, first[long], last[long])
