"""The finished vector layers of a road map."""

from concurrent.futures import wait
from contextlib import ExitStack, closing
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from engine.errors import InputError
from engine.files import check_outputs
from engine.parallel import in_background
from engine.progress import Progress, Stage
from engine.rasters.cache import block_cache
from engine.rasters.grid import Grid
from engine.rasters.options import ReadOptions
from engine.rasters.road_map import RoadMap
from engine.rasters.saved_map import SavedMap
from engine.rasters.vector_layer import LAYER_SEPARATOR
from engine.vectors import geopackage, styles
from engine.vectors.geopackage import GeoPackage, LayerWriter
from engine.vectors.measures import areas_m2, lengths_m, min_pixels
from engine.vectors.polygons.tracing import trace_polygons
from engine.vectors.roads.borders import border_lines
from engine.vectors.roads.centrelines import Network, build_network
from engine.vectors.roads.existing import ExistingRoads, RoadUpdate, write_update
from engine.vectors.roads.obstacles import Obstacles
from engine.vectors.settings import VectorSettings

STYLES = {
    "centrelines": styles.CENTRELINES,
    "junctions": styles.JUNCTIONS,
    "surface": styles.SURFACE,
    "borders": styles.BORDERS,
}
UPDATE_STYLES = {"missing_roads": styles.MISSING_ROADS, "unseen_roads": styles.UNSEEN_ROADS}
LAYERS, UPDATE_LAYERS = tuple(STYLES), tuple(UPDATE_STYLES)


@dataclass(frozen=True)
class RoadSummary:
    kilometres: float | None
    """None for a picture with no pixel size, as are all lengths."""
    lines: int
    bridges: int
    update: RoadUpdate | None
    """How the roads differ from the user's own, if those were given."""


def check_update(out: Path, grid: Grid, existing: str) -> None:
    """Refuse a comparison with the user's roads that would fail, or that would write into their file."""
    check_outputs([out], [existing.partition(LAYER_SEPARATOR)[0]])
    geopackage.check(out, grid.width * grid.height, UPDATE_LAYERS)
    ExistingRoads.read(existing, grid)


def write_roads(
    source: str | Path,
    borders: str | Path | None,
    out: Path,
    settings: VectorSettings,
    progress: Progress,
    reading: ReadOptions | None = None,
    landcover: str | Path | None = None,
) -> RoadSummary:
    with ExitStack() as stack:
        roads = stack.enter_context(closing(RoadMap(source, reading)))
        border_map = stack.enter_context(closing(SavedMap(borders))) if borders else None
        if border_map and border_map.dataset.shape != roads.dataset.shape:
            raise InputError(f"{borders} is not on the grid of {source}. Choose the border map of the same run.")
        obstacles = Obstacles(roads, stack.enter_context(closing(SavedMap(landcover))) if landcover else None)
        existing = ExistingRoads.read(settings.existing, roads.grid) if settings.existing else None
        stack.enter_context(block_cache(roads.dataset, 1024))
        package = stack.enter_context(geopackage.updating(out, roads.grid))
        # Cleaning the graph is Python and tracing the surface is not, so they overlap well.
        with in_background(partial(_write_surface, roads, border_map, package, settings)) as surface:
            network = build_network(roads, settings, Stage(progress, 0, 0.8), obstacles)
            while not wait([surface], 0.2).done:
                progress.advance(0.8)
        kilometres = _write_network(network, roads, package)
        comparing = Stage(progress, 0.85, 1)
        update = write_update(network, roads, existing, package, settings, comparing) if existing else None
        progress.advance(1)
        package.set_styles(STYLES | UPDATE_STYLES if existing else STYLES)
    summary = RoadSummary(kilometres, len(network.lines), int(network.bridged.sum()), update)
    progress.note(f"Roads: {_amount(kilometres, summary.lines)}, of which {summary.bridges:,} bridge gaps.")
    if update:
        progress.note(
            f"Missing from your layer: {_amount(update.missing_km, update.missing_lines)}. "
            f"Not seen in the image: {_amount(update.unseen_km, update.unseen_lines)}."
            + (f" Your layer lies {update.offset_m:.1f} m from the image." if (update.offset_m or 0) >= 1 else "")
        )
    return summary


def _amount(kilometres: float | None, lines: int) -> str:
    return f"{lines:,} lines" if kilometres is None else f"{kilometres:,.1f} km in {lines:,} lines"


def _write_network(network: Network, roads: RoadMap, package: GeoPackage) -> float | None:
    length = lengths_m(network.lines, roads)
    columns = {"from_node": network.ends[:, 0], "to_node": network.ends[:, 1], "length_m": length}
    package.write("centrelines", "LineString", package.encode(network.lines), columns | network.columns(roads))
    numbers = np.arange(1, len(network.junctions) + 1)
    package.write("junctions", "Point", package.encode(network.junctions), {"id": numbers, "degree": network.degree})
    return float(length.sum()) / 1000 if roads.is_measured else None


def _write_surface(
    roads: RoadMap, border_map: SavedMap | None, package: GeoPackage, settings: VectorSettings, progress: Progress
) -> None:
    writer, edges = LayerWriter(package, "surface", "Polygon"), []
    for traced in trace_polygons(roads.read_classes, roads.grid, min_pixels(roads, settings), progress, skip=0):
        writer.add(traced.polygons, {"area_m2": areas_m2(traced.polygons, roads)})
        edges.append(traced.edges)
    writer.flush()
    lines = border_lines(np.concatenate(edges), border_map)
    package.write("borders", "LineString", package.encode(lines), {"length_m": lengths_m(lines, roads)})
