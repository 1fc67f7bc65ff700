"""The likeliest way for a road across a gap, and what the rasters say of it."""

import math
from dataclasses import dataclass

import numpy as np
import shapely
from numpy.typing import NDArray
from rasterio.windows import Window
from scipy import ndimage
from skimage.graph import MCP_Geometric

from engine.rasters.result import NODATA
from engine.rasters.road_map import RoadMap
from engine.vectors.roads.obstacles import Obstacles

ROOM_METRES, ROOM_SHARE = 6, 0.3
"""A route may leave the box round its ends by so many metres, plus this share of their distance."""
EVIDENCE = 8
"""The road probability, in percent, under which a pixel says that there is no road."""
BLIND_METRES = 3.0
"""The most of a gap in which probabilities may show no trace of a road. A building or a river is wider."""
STRAIGHT_BONUS = 1.1
"""A straight route is taken unless it costs this many times more. Roads bend less than noise does."""

_STEP_COST = np.append(1 - np.log((np.arange(NODATA).clip(max=100) + 1) / 101), np.inf)
"""By percent: one for the length, plus how unlikely a road is there."""


@dataclass(frozen=True)
class Route:
    points: NDArray[np.float64]
    """In metres, about one apart."""
    percent: NDArray[np.uint8]

    @property
    def length(self) -> float:
        return float(np.hypot(*np.diff(self.points, axis=0).T).sum())

    def metres_below(self, percent: float) -> float:
        return self.length * float((self.percent < percent).mean())

    def crosses(self, obstacles: Obstacles) -> bool:
        """Whether it goes over a building or water, other than where a road is faintly seen there."""
        return bool(obstacles.under(self.points[self.percent < EVIDENCE]).any())


def find_route(roads: RoadMap, start: NDArray, end: NDArray) -> Route | None:
    """The least-cost path through the road probability. None where no-data is in the way, or no trace leads across."""
    pixel, distance = np.array(roads.pixel_size_m[::-1]), math.dist(start, end)
    room = ROOM_METRES + ROOM_SHARE * distance
    low = np.maximum((np.minimum(start, end) - room) // pixel, 0).astype(int)
    high = np.minimum((np.maximum(start, end) + room) // pixel + 1, (roads.grid.width, roads.grid.height)).astype(int)
    size = np.ceil((high - low) * np.minimum(pixel, 1)).astype(int)
    percent = roads.read(Window(*low, *(high - low)), tuple(size[::-1]))
    corner, cell = low * pixel, (high - low) * pixel / size

    def cells(points: NDArray) -> NDArray[np.intp]:
        return ((points - corner) // cell).astype(np.intp).clip(0, size - 1)[:, ::-1]

    def along(points: NDArray) -> Route:
        line = shapely.linestrings(points)
        even = shapely.line_interpolate_point(line, np.linspace(0, line.length, max(4, math.ceil(line.length))))
        points = shapely.get_coordinates(even)
        points[[0, -1]] = start, end
        return Route(points, percent[tuple(cells(points).T)])

    first, last = cells(np.array([start, end]))
    if not roads.is_mask:
        # Most gaps are ruled out by this, at a tenth of the cost of the search.
        reach = 2 * math.ceil(BLIND_METRES / cell.min() / 2) + 1
        traces = ndimage.label(ndimage.maximum_filter(percent >= EVIDENCE, reach), np.ones((3, 3)))[0]
        if traces[tuple(first)] != traces[tuple(last)]:
            return None
    route = along(np.array([start, end]))
    if NODATA in route.percent:
        return None
    if roads.is_mask:
        return route
    # Blurred, so that the route keeps to the middle of a faint road and not to the inside of its bend.
    blurred = ndimage.gaussian_filter(_STEP_COST[np.where(percent == NODATA, 0, percent)], 1.5)
    search = MCP_Geometric(np.where(percent == NODATA, 1e6, blurred), sampling=tuple(cell[::-1]))
    search.find_costs([first], [last])
    steps = corner + (np.array(search.traceback(last))[:, ::-1] + 0.5) * cell
    bent = along(np.vstack([start, ndimage.uniform_filter1d(steps, 5, axis=0, mode="nearest")[2:-2], end]))
    return bent if STRAIGHT_BONUS * _cost(bent) < _cost(route) else route


def _cost(route: Route) -> float:
    return route.length * float(_STEP_COST[route.percent].mean())
