"""A road network as a graph, and the steps that clean it."""

import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import networkx as nx
import numpy as np
from numpy.typing import NDArray

from engine.vectors.roads.skeleton import CONFIDENCE, WIDTH, Path, Skeleton

PINHOLE_RADIUS = 1.5
"""In metres. A loop round a smaller hole in the road is noise."""
JUNCTION_WIDTHS, SLANTED_JUNCTION_WIDTHS = 1.2, 3.0
"""Junctions this many road widths apart are one. Thinning stretches a slanted crossing further."""


@dataclass(frozen=True, eq=False)
class Road:
    start: int
    end: int
    path: Path
    bridged: bool = False

    @cached_property
    def length(self) -> float:
        steps = np.diff(self.path[:, :2], axis=0)
        return float(np.hypot(steps[:, 0], steps[:, 1]).sum())

    @cached_property
    def width(self) -> float:
        return float(self.path[:, WIDTH].sum() / len(self.path))

    @cached_property
    def certainty(self) -> float:
        """From 0, for a road that the model barely believes in, to 1."""
        return max(0.0, float(self.path[:, CONFIDENCE].sum() / len(self.path)) / 50 - 1)

    def leaving(self, node: int) -> "Road":
        return self if node == self.start else Road(self.end, self.start, self.path[::-1], self.bridged)

    def heading(self, metres: float) -> NDArray[np.float32]:
        """The unit direction in which it leaves its start, judged over about so many metres."""
        ahead = self.path[min(len(self.path) - 1, math.ceil(metres * len(self.path) / max(self.length, 1e-6)))]
        step = ahead[:2] - self.path[0, :2]
        return step / max(math.hypot(*step), 1e-6)


class RoadGraph:
    def __init__(self, skeleton: Skeleton) -> None:
        self.graph = nx.MultiGraph()
        # networkx's public views of this cost more than the cleaning itself.
        self._around = self.graph._adj
        self._changed = False
        self._unused_node = len(skeleton.points)
        for path in skeleton.paths:
            self.add(Road(int(path[0]), int(path[-1]), skeleton.points[path]))
        self.at_edge = {node for node in self.graph if skeleton.at_edge[node]}
        self._join_through()

    def add(self, road: Road) -> None:
        self.graph.add_edge(road.start, road.end, key=road)
        self._changed = True

    def remove(self, road: Road) -> None:
        self.graph.remove_edge(road.start, road.end, key=road)
        self._changed = True

    def has(self, road: Road) -> bool:
        return self.graph.has_edge(road.start, road.end, key=road)

    def new_node(self) -> int:
        self._unused_node += 1
        return self._unused_node

    def roads(self) -> list[Road]:
        return [road for _, _, road in self.graph.edges(keys=True)]

    def roads_at(self, node: int) -> list[Road]:
        return [road for roads in self._around[node].values() for road in roads]

    def degree(self, node: int) -> int:
        """A loop counts twice."""
        around = self._around[node]
        return sum(map(len, around.values())) + len(around.get(node, ()))

    def dead_ends(self) -> Iterator[tuple[int, Road]]:
        for node in [node for node in self._around if self.degree(node) == 1 and node not in self.at_edge]:
            yield from ((node, road) for road in self.roads_at(node))

    def clean(self, min_spur: float) -> None:
        while self._changed:
            self._changed = False
            self._open_pinholes()
            self._prune_spurs(min_spur)
            self._join_through()
            self._merge_junctions()

    def remove_specks(self, min_length: float) -> None:
        for nodes in list(nx.connected_components(self.graph)):
            roads = {road for node in nodes for road in self.roads_at(node)}
            # A piece that runs from edge to edge is a road that cuts the corner of the image.
            if sum(road.length for road in roads) < min_length and len(nodes & self.at_edge) < 2:
                self.graph.remove_nodes_from(nodes)

    def _open_pinholes(self) -> None:
        by_ends = defaultdict(list)
        for road in self.roads():
            by_ends[frozenset((road.start, road.end))].append(road)
        for ends, roads in by_ends.items():
            roads.sort(key=lambda road: road.length)
            way_back = roads.pop(0).length if len(ends) == 2 else 0
            for road in roads:
                if (road.length + way_back) / (2 * math.pi) - road.width / 2 < PINHOLE_RADIUS:
                    self.remove(road)

    def _prune_spurs(self, min_spur: float) -> None:
        """A spur is a short dead end off a junction. On a wide road, a bump in the verge makes a longer one."""
        spurs = [
            road
            for node, road in self.dead_ends()
            if min_spur
            and self.degree((inward := road.leaving(node)).end) > 2
            and road.length < max(min_spur, 0.8 * inward.path[-1, WIDTH])
        ]
        for road in spurs:
            self.remove(road)

    def _join_through(self) -> None:
        for node in [node for node in self._around if self.degree(node) in (0, 2)]:
            roads = self.roads_at(node)
            if len(roads) == 2 and roads[0].bridged == roads[1].bridged:
                back, ahead = (road.leaving(node) for road in roads)
                self.add(Road(back.end, ahead.end, np.vstack([back.path[:0:-1], ahead.path]), back.bridged))
                self.graph.remove_node(node)
            elif not roads:
                self.graph.remove_node(node)

    def _merge_junctions(self) -> None:
        links = [road for road in self.roads() if road.length < SLANTED_JUNCTION_WIDTHS * road.width]
        for link in sorted(links, key=lambda road: road.length):
            ends = (link.start, link.end)
            if link.bridged or link.start == link.end or not self.has(link) or min(map(self.degree, ends)) < 3:
                continue
            if link.length < JUNCTION_WIDTHS * link.width or all(self._is_fork(end, link) for end in ends):
                self._collapse(link)

    def _is_fork(self, node: int, stem: Road) -> bool:
        arms = [road.leaving(node).heading(3 * stem.width) for road in self.roads_at(node) if road is not stem]
        return len(arms) == 2 and float(arms[0] @ arms[1]) > math.cos(math.radians(75))

    def _collapse(self, link: Road) -> None:
        self.remove(link)
        ends, centre = {link.start, link.end}, (link.path[0] + link.path[-1]) / 2
        for road in dict.fromkeys(self.roads_at(link.start) + self.roads_at(link.end)):
            self.remove(road)
            path = road.path
            for node in (road.end, road.start):
                path = path[::-1]
                if node in ends:
                    # Drop the points that thinning bent toward the old junction.
                    near = np.hypot(*(path[:-1, :2] - centre[:2]).T) < link.length
                    path = np.vstack([centre, path[max(1, int(np.append(near, False).argmin())) :]])
            start, end = (link.start if node in ends else node for node in (road.start, road.end))
            self.add(Road(start, end, path, road.bridged))
        self.graph.remove_node(link.end)
