"""Bridging the gaps that trees and shadows leave in a road."""

import itertools
import math
from collections import defaultdict
from dataclasses import dataclass

import networkx as nx
import numpy as np
import shapely
from numpy.typing import NDArray
from scipy.spatial import KDTree

from engine.progress import Progress
from engine.rasters.road_map import RoadMap
from engine.vectors.roads.graph import Road, RoadGraph
from engine.vectors.roads.obstacles import Obstacles
from engine.vectors.roads.routes import BLIND_METRES, EVIDENCE, find_route
from engine.vectors.roads.skeleton import Path

HEADING_METRES = 14
CONE_DEGREES = 45
CURVE_DEGREES = 75
"""Dead ends that face each other this loosely may be the two ends of a bend, if the probability shows one."""
REACH_METRES, METRES_PER_PERCENT = 10.0, 0.6
"""The straight gap to a road's side that direction alone justifies, and what each percent of probability adds."""
FACING_REACH, MASK_FACING_REACH = 5.0, 2.5
"""A dead end that points back is reached from this many times as far. A dead end beside a road is often a true one."""
DETOUR = 3.0
"""No bridge where the network already has a way round of under this many times its length."""
TARGET_SPACING = 3


@dataclass(frozen=True)
class Gap:
    node: int
    road: Road
    index: int
    """The gap runs from the dead end `node` to this point of `road`."""
    leaving: Road
    """The road that ends at `node`, seen from there."""
    facing: NDArray[np.float32] | None
    """The direction in which `road` points back, if it ends there too."""

    @property
    def target_node(self) -> int | None:
        return {0: self.road.start, len(self.road.path) - 1: self.road.end}.get(self.index)


@dataclass(frozen=True)
class Bridge:
    gap: Gap
    cost: float
    path: Path


def bridge_gaps(network: RoadGraph, roads: RoadMap, obstacles: Obstacles, max_gap: float, progress: Progress) -> None:
    gaps = _candidates(network, max_gap, CONE_DEGREES if roads.is_mask else CURVE_DEGREES) if max_gap else []
    supported = []
    # Down the raster, so that its blocks are read once.
    for number, gap in enumerate(sorted(gaps, key=lambda gap: gap.leaving.path[0, 1])):
        progress.advance(number / len(gaps))
        if not _has_way_round(network, gap) and (bridge := _supported(gap, roads, obstacles, max_gap)):
            supported.append(bridge)
    if supported:
        _build(network, sorted(supported, key=lambda bridge: bridge.cost))


def _build(network: RoadGraph, supported: list[Bridge]) -> None:
    """Add each bridge in turn, unless it crosses a road or an earlier one, or its dead end is joined already."""
    paths = [bridge.path[:, :2] for bridge in supported]
    spans = [shapely.linestrings(path) for path in paths]
    # Short of both ends, which touch their own roads.
    crossings = shapely.STRtree([shapely.linestrings(path[len(path) // 8 + 1 : -1 - len(path) // 8]) for path in paths])
    # One road at a time: all of them, unsimplified, would take much memory.
    blocked = {
        n
        for road in network.roads()
        for n in crossings.query(shapely.linestrings(road.path[:, :2]), "intersects").tolist()
    }
    used = set()
    cuts: dict[Road, dict[int, int]] = defaultdict(dict)
    bridges = []
    for number, bridge in enumerate(supported):
        gap = bridge.gap
        if number in blocked or gap.node in used:
            continue
        target = gap.target_node
        if target is None:
            target = cuts[gap.road].setdefault(gap.index, network.new_node())
        used |= {gap.node, target}
        blocked.update(crossings.query(spans[number], "intersects").tolist())
        bridges.append(Road(gap.node, target, bridge.path, bridged=True))
    for road, nodes in cuts.items():
        network.remove(road)
        stops = sorted({0: road.start, len(road.path) - 1: road.end, **nodes}.items())
        for (first, start), (last, end) in itertools.pairwise(stops):
            network.add(Road(start, end, road.path[first : last + 1]))
    for road in bridges:
        network.add(road)


def _candidates(network: RoadGraph, max_gap: float, facing_degrees: float) -> list[Gap]:
    """For each dead end, the cheapest dead end and the cheapest road side that lie ahead of it."""
    ends = {node: road.leaving(node) for node, road in network.dead_ends()}
    if not ends:
        return []
    headings = {node: -road.heading(HEADING_METRES) for node, road in ends.items()}
    roads = network.roads()
    indices = [_targets(len(road.path)) for road in roads]
    places = np.vstack([road.path[index, :2] for road, index in zip(roads, indices, strict=True)])
    sizes = [len(index) for index in indices]
    owners, positions, facing = np.repeat(np.arange(len(roads)), sizes), np.concatenate(indices), np.zeros_like(places)
    for road, stop, size in zip(roads, np.cumsum(sizes), sizes, strict=True):
        facing[stop - size], facing[stop - 1] = headings.get(road.start, 0), headings.get(road.end, 0)
    tree = KDTree(places, balanced_tree=False, compact_nodes=False)

    gaps = []
    for node, road in ends.items():
        origin = road.path[0]
        near = np.array(tree.query_ball_point(origin[:2], max_gap))
        steps = places[near] - origin[:2]
        lengths = np.hypot(*steps.T).clip(1e-6)
        bend, far_bend = _bend(steps, headings[node]), _bend(-steps, facing[near])
        targets = set()
        for allowed, cost in (
            (np.maximum(bend, far_bend) < facing_degrees / CONE_DEGREES, 1 + bend**2 + far_bend**2),
            (bend < 1, 1 + 2 * bend**2),
        ):
            if allowed.any() and (best := near[np.where(allowed, lengths * cost, np.inf).argmin()]) not in targets:
                targets.add(best)
                points_back = facing[best] if facing[best].any() else None
                gaps.append(Gap(node, roads[owners[best]], int(positions[best]), road, points_back))
    return gaps


def _bend(steps: NDArray, headings: NDArray) -> NDArray:
    """How far each step turns from its heading, as a share of the cone."""
    cosine = (steps * headings).sum(-1) / np.linalg.norm(steps, axis=-1).clip(1e-6)
    return np.degrees(np.arccos(cosine.clip(-1, 1))) / CONE_DEGREES


def _targets(count: int) -> NDArray[np.int32]:
    """The points of a road that a bridge may reach: its ends, and some that are clear of them."""
    clear = np.arange(2 * TARGET_SPACING, count - 2 * TARGET_SPACING, TARGET_SPACING)
    return np.concatenate([[0], clear, [count - 1]], dtype=np.int32)


def _supported(gap: Gap, roads: RoadMap, obstacles: Obstacles, max_gap: float) -> Bridge | None:
    """The gap's route, if direction and probability together bear it out. A mask has only direction to go by."""
    first, last = gap.leaving.path[0], gap.road.path[gap.index]
    route = find_route(roads, first[:2], last[:2])
    if route is None or route.length > max_gap or (not roads.is_mask and route.metres_below(EVIDENCE) > BLIND_METRES):
        return None
    ahead = min(HEADING_METRES, len(route.points) - 1)
    bend = _bend(route.points[ahead] - route.points[0], -gap.leaving.heading(HEADING_METRES))
    cost_per_metre = 1 + 2 * bend**2
    if gap.facing is not None and (far_bend := _bend(route.points[-1 - ahead] - route.points[-1], gap.facing)) < 1:
        cost_per_metre = (1 + bend**2 + far_bend**2) / (MASK_FACING_REACH if roads.is_mask else FACING_REACH)
    # A line stops short of its road's end, so part of the route is on road already.
    unseen = route.percent[route.percent < 50]
    reach = REACH_METRES + METRES_PER_PERCENT * unseen.sum() / max(len(unseen), 1)
    # Roads of which the model is unsure are mostly driveways.
    trust = gap.leaving.certainty * gap.road.certainty
    if bend >= 1 or cost_per_metre * route.metres_below(50) > reach * trust**2 or route.crosses(obstacles):
        return None
    path = np.column_stack([route.points, np.full(len(route.points), gap.leaving.width), route.percent])
    return Bridge(gap, float(cost_per_metre * route.length), path.astype(np.float32))


def _has_way_round(network: RoadGraph, gap: Gap) -> bool:
    limit = DETOUR * math.dist(gap.leaving.path[0, :2], gap.road.path[gap.index, :2])
    reached = nx.single_source_dijkstra_path_length(
        network.graph, gap.node, limit, lambda _start, _end, roads: min(road.length for road in roads)
    )
    before = gap.road.length * gap.index / (len(gap.road.path) - 1)
    ways = ((gap.road.start, before), (gap.road.end, gap.road.length - before))
    return any(reached.get(node, math.inf) + rest < limit for node, rest in ways)
