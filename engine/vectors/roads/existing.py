"""Comparing a road network with the user's own layer: reading that layer, and writing what each of the two lacks."""

import math
from dataclasses import dataclass

import numpy as np
import shapely
from numpy.typing import NDArray

from engine.errors import InputError
from engine.progress import Progress
from engine.rasters.grid import Grid
from engine.rasters.road_map import RoadMap
from engine.vectors.chains import Indices
from engine.vectors.geopackage import GeoPackage, unused_name
from engine.vectors.measures import lengths_m
from engine.vectors.roads.centrelines import Network, in_metres, in_pixels
from engine.vectors.roads.conflation import conflate
from engine.vectors.settings import VectorSettings
from engine.vectors.user_layer import read_layer


@dataclass(frozen=True)
class ExistingRoads:
    lines: NDArray[np.object_]
    """In pixel coordinates."""
    rows: Indices
    """The feature that each line is a part of."""
    columns: dict[str, NDArray]

    @staticmethod
    def read(source: str, grid: Grid) -> "ExistingRoads":
        """Points and polygons among the lines, as OpenStreetMap has them, are left out."""
        layer = read_layer(source, near=grid)
        parts, rows = layer.on_grid(grid), np.arange(len(layer))
        for _ in range(2):  # a collection may hold multi-parts
            parts, owners = shapely.get_parts(parts, return_index=True)
            rows = rows[owners]
        lines = (shapely.get_dimensions(parts) == 1) & (shapely.length(parts) > 0)
        if not lines.any() and (not shapely.is_empty(parts).all() or layer.kind.endswith(("Point", "Polygon"))):
            raise InputError(f"{source} has no lines. Choose a layer of road centrelines.")
        return ExistingRoads(parts[lines], rows[lines], layer.columns)


@dataclass(frozen=True)
class RoadUpdate:
    """How the roads in the image differ from the user's."""

    missing_lines: int
    missing_km: float | None
    unseen_lines: int
    unseen_km: float | None
    offset_m: float | None
    """How far the user's lines lie from the roads in the image, on the whole."""


def write_update(
    network: Network,
    roads: RoadMap,
    existing: ExistingRoads,
    package: GeoPackage,
    settings: VectorSettings,
    progress: Progress,
) -> RoadUpdate:
    if not len(existing.lines):
        progress.warn("None of your lines is on this map, so every road is missing. Is their coordinate system right?")
    found = conflate(network, roads, in_metres(existing.lines, roads), settings, progress)
    missing, unseen = in_pixels(found.missing.lines, roads), in_pixels(found.unseen.lines, roads)
    missing_m, unseen_m = lengths_m(missing, roads), lengths_m(unseen, roads)
    columns = {"length_m": missing_m, **network.columns(roads, found.missing.source), "joined_ends": found.joined_ends}
    package.write("missing_roads", "LineString", package.encode(missing), columns)
    theirs = {name: values[existing.rows[found.unseen.source]] for name, values in existing.columns.items()}
    theirs[unused_name("unseen_m", theirs)] = unseen_m
    package.write("unseen_roads", "LineString", package.encode(unseen), theirs)
    if not roads.is_measured:
        return RoadUpdate(len(missing), None, len(unseen), None, None)
    offset = math.hypot(*found.offset)
    return RoadUpdate(len(missing), float(missing_m.sum()) / 1000, len(unseen), float(unseen_m.sum()) / 1000, offset)
