"""Scores of a road network against a true one. Both are arrays of lines in metres, split at their junctions."""

import itertools
from dataclasses import dataclass

import numpy as np
import shapely
from numpy.typing import NDArray
from scipy.sparse import csgraph, csr_array

Lines = NDArray[np.object_]

BUFFER = 4.0
"""In metres: how far a line, or a control point, may be from its match."""
CONTROL_SPACING = 50.0
SHORTEST_PATH = 10.0
MAX_SOURCES = 400


@dataclass(frozen=True)
class NetworkScores:
    apls: float
    completeness: float
    """The share of the true length that was found."""
    correctness: float
    """The share of the found length that is true."""
    true_metres: float
    found_metres: float
    bridges: int = 0
    """The found lines that bridge a gap."""
    right_bridges: int = 0
    """Those of them that follow a true road."""


def score_network(truth: Lines, found: Lines, bridged: NDArray[np.bool_] | None = None) -> NetworkScores:
    bridges = found[:0] if bridged is None else found[bridged]
    truth, found = (each[shapely.length(each) > 0] for each in (truth, found))  # a tiny loop simplifies to a point
    lengths = [float(shapely.length(each).sum()) for each in (truth, found)]
    if not all(lengths):
        return NetworkScores(0.0, 0.0, 0.0, lengths[0], lengths[1], len(bridges))
    there, back = _path_similarity(truth, found), _path_similarity(found, truth)
    apls = 2 * there * back / (there + back) if there + back else 0.0
    completeness, correctness = share_near(truth, found), share_near(found, truth)
    right = int(on_true_roads(bridges, truth).sum())
    return NetworkScores(apls, completeness, correctness, lengths[0], lengths[1], len(bridges), right)


def share_near(lines: Lines, others: Lines) -> float:
    """The share of the lines' length that is within the buffer of the others."""
    pieces = segments(shapely.segmentize(lines, BUFFER / 2))
    near = shapely.STRtree(segments(others)).query(shapely.centroid(pieces), "dwithin", BUFFER)[0]
    return float(shapely.length(pieces[np.unique(near)]).sum() / shapely.length(pieces).sum())


def on_true_roads(lines: Lines, truth: Lines) -> NDArray[np.bool_]:
    """Which of the lines follow true ones, within the buffer, for four fifths of their length."""
    along = shapely.line_interpolate_point(lines[:, None], np.linspace(0, 1, 20), normalized=True)
    near = np.zeros(along.size, bool)
    near[shapely.STRtree(truth).query(along.ravel(), "dwithin", BUFFER)[0]] = True
    return near.reshape(along.shape).mean(1) >= 0.8


def segments(lines: Lines) -> Lines:
    points, owners = shapely.get_coordinates(lines, return_index=True)
    return shapely.linestrings(np.stack([points[:-1], points[1:]], axis=1)[owners[1:] == owners[:-1]])


def _path_similarity(lines: Lines, others: Lines) -> float:
    """One direction of APLS: how well the others reproduce the shortest paths between the lines' control points."""
    lengths = shapely.length(lines)
    counts = np.ceil(lengths / CONTROL_SPACING).astype(int).clip(1) + 1
    owners = np.repeat(np.arange(len(lines)), counts)
    along = np.concatenate([np.linspace(0, length, count) for length, count in zip(lengths, counts, strict=True)])
    graph, nodes = _graph(lines, owners, along)
    nodes, first = np.unique(nodes, return_index=True)
    points = shapely.line_interpolate_point(lines[owners[first]], along[first])

    matched, hosts = shapely.STRtree(others).query_nearest(points, BUFFER, all_matches=False)
    other_graph, other_nodes = _graph(others, hosts, shapely.line_locate_point(others[hosts], points[matched]))
    twins = np.full(len(nodes), -1)
    twins[matched] = other_nodes

    total, pairs = 0.0, 0
    for source in np.unique(np.linspace(0, len(nodes) - 1, MAX_SOURCES).astype(int)):
        true = csgraph.dijkstra(graph, indices=nodes[source])[nodes]
        counted = np.isfinite(true) & (true >= SHORTEST_PATH)
        pairs += counted.sum()
        if twins[source] >= 0:
            counted &= twins >= 0
            other = csgraph.dijkstra(other_graph, indices=twins[source])[twins[counted]]
            total += (1 - np.abs(other - true[counted]) / true[counted]).clip(0).sum()
    return float(total / pairs) if pairs else 0.0


def _graph(lines: Lines, owners: NDArray[np.intp], along: NDArray[np.float64]) -> tuple[csr_array, NDArray[np.intp]]:
    """The lines as a graph with a node at each given place on them, and those nodes."""
    every = np.arange(len(lines))
    given = len(owners)
    owners, along = np.concatenate([owners, every, every]), np.concatenate([along, 0 * every, shapely.length(lines)])
    places = shapely.get_coordinates(shapely.line_interpolate_point(lines[owners], along))
    unique, nodes = np.unique(places.round(3), axis=0, return_inverse=True)
    shortest: dict[tuple[int, int], float] = {}
    for one, other in itertools.pairwise(np.lexsort((along, owners))):
        if owners[one] == owners[other]:
            for pair in ((nodes[one], nodes[other]), (nodes[other], nodes[one])):
                shortest[pair] = min(shortest.get(pair, np.inf), along[other] - along[one])
    return csr_array((list(shortest.values()), np.array(list(shortest), np.int32).T), (len(unique),) * 2), nodes[:given]
