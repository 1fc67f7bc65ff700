"""The finished vector layers of each task."""

import math
from concurrent.futures import wait
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import shapely
from numpy.typing import NDArray

from engine.errors import Refusal
from engine.parallel import in_background
from engine.progress import Progress, Stage
from engine.rasters.cache import block_cache
from engine.rasters.options import ReadOptions
from engine.rasters.saved_map import RoadMap, SavedMap
from engine.vectors import geopackage, styles
from engine.vectors.borders import border_lines
from engine.vectors.geopackage import GeoPackage, LayerWriter
from engine.vectors.polygons import trace_polygons
from engine.vectors.settings import VectorSettings

if TYPE_CHECKING:
    from engine.vectors.centrelines import Network

LAYERS = {"landcover": ("landcover", "landcover_summary"), "roads": ("centrelines", "junctions", "surface", "borders")}


def write_landcover(source: Path, out: Path, settings: VectorSettings, progress: Progress) -> None:
    with (
        closing(SavedMap(source)) as cover,
        block_cache(cover.dataset, 0),
        geopackage.updating(out, cover.grid) as package,
    ):
        classes, names, totals = cover.classes, np.empty(256, object), np.zeros(256)
        values = np.array([each.value for each in classes], np.int32)
        names[values] = [each.name for each in classes]
        writer = LayerWriter(package, "landcover", "Polygon")
        for traced in trace_polygons(cover.read, cover.grid, _least_pixels(cover, settings), progress):
            area = areas_m2(traced.polygons, cover)
            totals += np.bincount(traced.values, area, 256)
            writer.add(
                traced.polygons,
                {"class": traced.values.astype(np.int32), "name": names[traced.values], "area_m2": area},
            )
        writer.flush()
        hectares, percent = totals[values] / 1e4, 100 * totals[values] / (totals.sum() or 1)
        table = {"class": values, "name": names[values], "hectares": hectares, "percent": percent}
        package.write("landcover_summary", None, None, table)
        package.set_styles({"landcover": styles.landcover_style(classes)})
    shares = zip(names[values], hectares, percent, strict=True)
    progress.note(
        "Land cover: " + "; ".join(f"{name} {area:,.1f} ha ({share:.0f}%)" for name, area, share in shares) + "."
    )


def write_roads(
    source: str | Path,
    borders: str | Path | None,
    out: Path,
    settings: VectorSettings,
    progress: Progress,
    reading: ReadOptions | None = None,
) -> None:
    from engine.vectors.centrelines import build_network  # land cover does without its slow imports

    with ExitStack() as stack:
        roads = stack.enter_context(closing(RoadMap(source, reading)))
        border_map = stack.enter_context(closing(SavedMap(borders))) if borders else None
        if border_map and border_map.dataset.shape != roads.dataset.shape:
            raise Refusal(f"{borders} is not on the grid of {source}. Choose the border map of the same run.")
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


def _write_network(network: "Network", roads: RoadMap, package: GeoPackage) -> str:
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
    for traced in trace_polygons(roads.read_classes, roads.grid, _least_pixels(roads, settings), progress, skip=0):
        writer.add(traced.polygons, {"area_m2": areas_m2(traced.polygons, roads)})
        edges.append(traced.edges)
    writer.flush()
    lines = border_lines(np.concatenate(edges), border_map)
    package.write("borders", "LineString", package.encode(lines), {"length_m": lengths_m(lines, roads)})


def _least_pixels(raster: SavedMap, settings: VectorSettings) -> float:
    return settings.min_area / math.prod(raster.pixel_size_m)


def _steps_at(geometries: NDArray[np.object_], raster: SavedMap) -> NDArray[np.float64]:
    return raster.ground_steps(shapely.bounds(geometries).reshape(-1, 2, 2).mean(1))


def areas_m2(polygons: NDArray[np.object_], raster: SavedMap) -> NDArray[np.float64]:
    steps = _steps_at(polygons, raster)
    return shapely.area(polygons) * np.linalg.norm(np.cross(steps[:, 0], steps[:, 1]), axis=1)


def lengths_m(lines: NDArray[np.object_], raster: SavedMap) -> NDArray[np.float64]:
    points, owners = shapely.get_coordinates(lines, return_index=True)
    within = owners[1:] == owners[:-1]
    moves, owners = np.diff(points, axis=0)[within], owners[1:][within]
    metres = np.einsum("ni,nij->nj", moves, _steps_at(lines, raster)[owners])
    return np.bincount(owners, np.linalg.norm(metres, axis=1), len(lines)).astype(float)
