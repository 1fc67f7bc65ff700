"""From a road raster to smooth lines that meet exactly at numbered junctions."""

from dataclasses import dataclass

import numpy as np
import shapely
from numpy.typing import NDArray

from engine.progress import Progress, Stage
from engine.rasters.road_map import RoadMap
from engine.vectors.roads.gaps import bridge_gaps
from engine.vectors.roads.graph import Road, RoadGraph
from engine.vectors.roads.obstacles import Obstacles
from engine.vectors.roads.skeleton import CONFIDENCE, WIDTH, trace_skeleton
from engine.vectors.settings import VectorSettings

TOLERANCE = 0.6
"""In metres, or in pixels where those are larger."""
SMOOTHING_PASSES = 6
BATCH = 2000


@dataclass(frozen=True)
class Network:
    """Geometry is in pixel coordinates. Junctions are numbered from 1, in the order that they have here."""

    lines: NDArray[np.object_]
    ends: NDArray[np.intp]
    """[lines, 2]"""
    width_m: NDArray[np.float64]
    confidence: NDArray[np.float64]
    bridged: NDArray[np.bool_]
    junctions: NDArray[np.object_]
    degree: NDArray[np.intp]

    def columns(self, roads: RoadMap, rows: NDArray[np.intp] | slice = slice(None)) -> dict[str, NDArray]:
        """The fields that a line keeps when only a part of it is written."""
        return {
            "width_m": np.where(roads.is_measured, self.width_m[rows].round(1), np.nan),
            "confidence": self.confidence[rows].round(1),
            "bridged": self.bridged[rows],
        }


def build_network(
    roads: RoadMap, settings: VectorSettings | None, progress: Progress, obstacles: Obstacles | None = None
) -> Network:
    """With no settings, nothing is cleaned: the result is the plain skeleton."""
    graph = RoadGraph(trace_skeleton(roads, Stage(progress, 0, 0.7)))
    if settings:
        graph.clean(settings.min_spur)
        progress.advance(0.8)
        # Too short to have a direction, and so to be bridged.
        graph.remove_specks(min(settings.min_spur, settings.min_length))
        bridge_gaps(graph, roads, obstacles or Obstacles(roads), settings.max_gap, Stage(progress, 0.8, 0.95))
        graph.remove_specks(settings.min_length)
    found = graph.roads()
    _, first, numbers = np.unique([(road.start, road.end) for road in found], return_index=True, return_inverse=True)
    batches = (_smooth_lines(found[first : first + BATCH], roads.pixel_size_m) for first in range(0, len(found), BATCH))
    lines = in_pixels(np.concatenate([np.empty(0, object), *batches]), roads)
    tips = np.column_stack([shapely.get_point(lines, 0), shapely.get_point(lines, -1)])
    return Network(
        lines=lines,
        ends=numbers.reshape(-1, 2) + 1,
        width_m=np.array([np.sort(road.path[:, WIDTH])[len(road.path) // 2] for road in found], float),
        confidence=np.array([road.path[:, CONFIDENCE].mean() for road in found], float),
        bridged=np.array([road.bridged for road in found], bool),
        junctions=tips.ravel()[first],
        degree=np.bincount(numbers.ravel()),
    )


def in_metres(lines: NDArray[np.object_], roads: RoadMap) -> NDArray[np.object_]:
    return shapely.transform(lines, lambda pixels: pixels * roads.pixel_size_m[::-1])


def in_pixels(lines: NDArray[np.object_], roads: RoadMap) -> NDArray[np.object_]:
    return shapely.transform(lines, lambda metres: metres / roads.pixel_size_m[::-1])


def _smooth_lines(roads: list[Road], pixel_size_m: tuple[float, float]) -> NDArray[np.object_]:
    points = np.vstack([road.path[:, :2] for road in roads]).astype(float)
    bounds = np.cumsum([0] + [len(road.path) for road in roads])
    tips = np.concatenate([bounds[:-1], bounds[1:] - 1])
    pinned = points[tips]
    for _ in range(SMOOTHING_PASSES):
        points[1:-1] = (points[:-2] + points[1:-1] + points[2:]) / 3
        points[tips] = pinned
    lines = shapely.from_ragged_array(shapely.GeometryType.LINESTRING, points, (bounds,))
    return shapely.simplify(lines, TOLERANCE * max(1, *pixel_size_m), preserve_topology=False)
