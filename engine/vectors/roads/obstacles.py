"""The buildings and water that a bridged gap may not cross, from a land-cover map."""

import numpy as np
from numpy.typing import NDArray

from engine.errors import InputError
from engine.rasters.overlay import pixels_in, shared_window
from engine.rasters.road_map import RoadMap
from engine.rasters.saved_map import SavedMap

OBSTACLE_NAMES = {"building", "buildings", "roof", "roofs", "water"}


class Obstacles:
    def __init__(self, roads: RoadMap, cover: SavedMap | None = None) -> None:
        """`cover` may be on another grid. With none, the road map serves if it is land cover itself."""
        self.roads, self.cover = roads, cover or roads
        self.values = [each.value for each in self.cover.classes if each.name.casefold() in OBSTACLE_NAMES]
        if cover and not self.values:
            raise InputError(
                f"{cover.dataset.name} has no class named building or water. Choose a land-cover map by LandGraph."
            )
        if cover:
            shared_window(roads.grid, cover.grid, roads.dataset.name, cover.dataset.name)

    def under(self, metres: NDArray[np.float64]) -> NDArray[np.bool_]:
        """For points in metres from the road map's corner."""
        if not self.values or not len(metres):
            return np.zeros(len(metres), bool)
        pixels = pixels_in(self.cover.grid, self.roads.grid, metres / self.roads.pixel_size_m[::-1])
        return np.isin(self.cover.sample(pixels, lambda window: SavedMap.read(self.cover, window)), self.values)
