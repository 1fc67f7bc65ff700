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

from engine.rasters.result import NODATA
from engine.rasters.road_map import RoadMap
from engine.vectors.roads.graph import Road, RoadGraph
from engine.vectors.roads.skeleton import CONFIDENCE, WIDTH, Path

HEADING_METRES = 14
CONE_DEGREES = 45
FACING_DISCOUNT = 0.4
"""A dead end that points back is this much cheaper to reach than the side of a road."""
FREE_COST = 10.0
"""The cost that direction alone justifies. A gap costs its length in metres, and more if it bends."""
COST_PER_PERCENT = 2.0
"""What each percent of road probability along the gap adds to that."""
DETOUR = 3.0
"""No bridge where the network already has a way round of under this many times its length."""
TARGET_SPACING = 3


@dataclass(frozen=True)
class Gap:
    cost: float
    node: int
    road: Road
    index: int
    """The gap runs from the dead end `node` to this point of `road`."""
    path: Path
    trust: float
    """From 0 to 1: how sure the model is of the roads at both ends. Doubtful ones are mostly driveways."""

    @property
    def target_node(self) -> int | None:
        return {0: self.road.start, len(self.road.path) - 1: self.road.end}.get(self.index)


def bridge_gaps(network: RoadGraph, roads: RoadMap, max_gap: float) -> None:
    gaps = _supported(_candidates(network, max_gap), roads) if max_gap else []
    if not gaps:
        return
    spans = shapely.linestrings([gap.path[[0, -1], :2] for gap in gaps])
    # Short of both ends, which touch their own roads.
    inner = shapely.linestrings([gap.path[[len(gap.path) // 8 + 1, -2 - len(gap.path) // 8], :2] for gap in gaps])
    crossings = shapely.STRtree(inner)
    # One road at a time: all of them, unsimplified, would take much memory.
    blocked = {
        n
        for road in network.roads()
        for n in crossings.query(shapely.linestrings(road.path[:, :2]), "intersects").tolist()
    }
    rivals, used = shapely.STRtree(spans), set()
    cuts: dict[Road, dict[int, int]] = defaultdict(dict)
    bridges = []
    for number, gap in enumerate(gaps):
        if number in blocked or gap.node in used or _has_way_round(network, gap):
            continue
        target = gap.target_node
        if target is None:
            target = cuts[gap.road].setdefault(gap.index, network.new_node())
        used |= {gap.node, target}
        blocked.update(rivals.query(spans[number], "crosses").tolist())
        bridges.append(Road(gap.node, target, gap.path, bridged=True))
    for road, nodes in cuts.items():
        network.remove(road)
        stops = sorted({0: road.start, len(road.path) - 1: road.end, **nodes}.items())
        for (first, start), (last, end) in itertools.pairwise(stops):
            network.add(Road(start, end, road.path[first : last + 1]))
    for bridge in bridges:
        network.add(bridge)


def _candidates(network: RoadGraph, max_gap: float) -> list[Gap]:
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
        bend = np.degrees(np.arccos((steps @ headings[node] / lengths).clip(-1, 1))) / CONE_DEGREES
        far_bend = np.degrees(np.arccos((-(steps * facing[near]).sum(1) / lengths).clip(-1, 1))) / CONE_DEGREES
        costs = lengths * (1 + 2 * bend**2)
        for allowed, cost in (
            ((bend < 1) & (far_bend < 1), lengths * (1 + bend**2 + far_bend**2) * FACING_DISCOUNT),
            (bend < 1, costs),
        ):
            if allowed.any():
                best = np.where(allowed, cost, np.inf).argmin()
                target, index = roads[owners[near[best]]], int(positions[near[best]])
                path = np.linspace(origin, target.path[index], max(4, math.ceil(lengths[best])), dtype=np.float32)
                path[:, WIDTH] = road.width
                gaps.append(Gap(float(cost[best]), node, target, index, path, road.certainty * target.certainty))
    return sorted(gaps, key=lambda gap: gap.cost)


def _targets(count: int) -> NDArray[np.int32]:
    """The points of a road that a bridge may reach: its ends, and some that are clear of them."""
    clear = np.arange(2 * TARGET_SPACING, count - 2 * TARGET_SPACING, TARGET_SPACING)
    return np.concatenate([[0], clear, [count - 1]], dtype=np.int32)


def _supported(gaps: list[Gap], roads: RoadMap) -> list[Gap]:
    if not gaps:
        return []
    percent = roads.sample(np.vstack([gap.path[:, :2] for gap in gaps]) / roads.pixel_size_m[::-1])
    supported = []
    for gap, along in zip(gaps, np.split(percent, np.cumsum([len(gap.path) for gap in gaps])), strict=False):
        gap.path[:, CONFIDENCE] = along
        missing = along[along < 50]
        # A line stops short of its road's end, so part of the gap is on road already.
        cost, support = gap.cost * len(missing) / len(along), missing.sum() / max(len(missing), 1)
        if NODATA not in along and cost <= (FREE_COST + COST_PER_PERCENT * support) * gap.trust**2:
            supported.append(gap)
    return supported


def _has_way_round(network: RoadGraph, gap: Gap) -> bool:
    limit = DETOUR * math.dist(gap.path[0, :2], gap.path[-1, :2])
    reached = nx.single_source_dijkstra_path_length(
        network.graph, gap.node, limit, lambda _start, _end, roads: min(road.length for road in roads)
    )
    before = gap.road.length * gap.index / (len(gap.road.path) - 1)
    ways = ((gap.road.start, before), (gap.road.end, gap.road.length - before))
    return any(reached.get(node, math.inf) + rest < limit for node, rest in ways)
