"""The finished vector layers of a road map."""

from concurrent.futures import wait
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path

import numpy as np

from engine.errors import InputError
from engine.parallel import in_background
from engine.progress import Progress, Stage
from engine.rasters.cache import block_cache
from engine.rasters.options import ReadOptions
from engine.rasters.road_map import RoadMap
from engine.rasters.saved_map import SavedMap
from engine.vectors import geopackage, styles
from engine.vectors.geopackage import GeoPackage, LayerWriter
from engine.vectors.measures import areas_m2, lengths_m, min_pixels
from engine.vectors.polygons.tracing import trace_polygons
from engine.vectors.roads.borders import border_lines
from engine.vectors.roads.centrelines import Network, build_network
from engine.vectors.settings import VectorSettings

LAYERS = ("centrelines", "junctions", "surface", "borders")


def write_roads(
    source: str | Path,
    borders: str | Path | None,
    out: Path,
    settings: VectorSettings,
    progress: Progress,
    reading: ReadOptions | None = None,
) -> None:
    with ExitStack() as stack:
        roads = stack.enter_context(closing(RoadMap(source, reading)))
        border_map = stack.enter_context(closing(SavedMap(borders))) if borders else None
        if border_map and border_map.dataset.shape != roads.dataset.shape:
            raise InputError(f"{borders} is not on the grid of {source}. Choose the border map of the same run.")
        stack.enter_context(block_cache(roads.dataset, 1024))
        package = stack.enter_context(geopackage.updating(out, roads.grid))
        # Cleaning the graph is Python and tracing the surface is not, so they overlap well.
        with in_background(partial(_write_surface, roads, border_map, package, settings)) as surface:
            network = build_network(roads, settings, Stage(progress, 0, 0.9))
            while not wait([surface], 0.2).done:
                progress.advance(0.9)
        summary = _write_network(network, roads, package)
        progress.advance(1)
        package.set_styles(
            {
                "centrelines": styles.CENTRELINES,
                "junctions": styles.JUNCTIONS,
                "surface": styles.SURFACE,
                "borders": styles.BORDERS,
            }
        )
    progress.note(summary)


def _write_network(network: Network, roads: RoadMap, package: GeoPackage) -> str:
    length = lengths_m(network.lines, roads)
    columns = {
        "from_node": network.ends[:, 0],
        "to_node": network.ends[:, 1],
        "length_m": length,
        "width_m": network.width_m.round(1),
        "confidence": network.confidence.round(1),
        "bridged": network.bridged,
    }
    package.write("centrelines", "LineString", package.encode(network.lines), columns)
    numbers = np.arange(1, len(network.junctions) + 1)
    package.write("junctions", "Point", package.encode(network.junctions), {"id": numbers, "degree": network.degree})
    kilometres, bridges = length.sum() / 1000, network.bridged.sum()
    return f"Roads: {kilometres:,.1f} km in {len(length):,} lines, of which {bridges:,} bridge gaps."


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
