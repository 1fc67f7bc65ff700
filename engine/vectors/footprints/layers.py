"""The layer of buildings."""

from dataclasses import dataclass

import numpy as np
import shapely
from numpy.typing import NDArray

from engine.progress import Progress
from engine.rasters.saved_map import SavedMap
from engine.vectors import styles
from engine.vectors.footprints.buildings import Buildings, trace_buildings
from engine.vectors.footprints.roof_map import RoofMap
from engine.vectors.geopackage import GeoPackage, LayerWriter
from engine.vectors.measures import areas_m2, lengths_m

LAYER = "buildings"


@dataclass(frozen=True)
class BuildingTotals:
    count: int
    hectares: float | None
    """None if the map has no pixel size."""

    def __str__(self) -> str:
        return f"Buildings: {self.count:,}" + ("." if self.hectares is None else f", on {self.hectares:,.2f} ha.")


def write_buildings(
    roofs: RoofMap, confidence: SavedMap | None, package: GeoPackage, min_area_m2: float, progress: Progress
) -> BuildingTotals:
    writer, count, area = begin_layer(package, roofs), 0, 0.0
    for buildings in trace_buildings(roofs, confidence, min_area_m2, progress):
        writer.add(buildings.polygons, columns := _columns(buildings, roofs))
        count, area = count + len(buildings.polygons), area + float(columns["area_m2"].sum())
    writer.flush()
    return BuildingTotals(count, area / 1e4 if roofs.is_measured else None)


def begin_layer(package: GeoPackage, cover: SavedMap) -> LayerWriter:
    """The layer is there, and styled, even if it stays empty."""
    none = Buildings(np.empty(0, object), np.empty(0), np.empty(0))
    package.write(LAYER, "Polygon", none.polygons, _columns(none, cover))
    package.set_styles({LAYER: styles.BUILDINGS})
    return LayerWriter(package, LAYER, "Polygon")


def _columns(buildings: Buildings, roofs: SavedMap) -> dict[str, NDArray]:
    rings, owners = shapely.get_rings(buildings.polygons, return_index=True)
    return {
        "area_m2": areas_m2(buildings.polygons, roofs).round(2),
        "perimeter_m": np.bincount(owners, lengths_m(rings, roofs), len(buildings.polygons)).astype(float).round(2),
        "orientation": buildings.orientation,
        "confidence": buildings.confidence.round(1),
    }
