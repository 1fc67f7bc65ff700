"""A user's vector layer, brought onto a raster's pixel grid."""

import itertools
import math
import os
import unicodedata
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyogrio
import pyogrio.errors
import pyogrio.raw
import shapely
from affine import Affine
from numpy.typing import NDArray
from rasterio.crs import CRS
from rasterio.features import rasterize
from rasterio.windows import Window

from engine.errors import InputError
from engine.rasters.grid import Grid

LAYER_SEPARATOR = "|layername="
Geometries = NDArray[np.object_]


@dataclass(frozen=True)
class Features:
    geometries: Geometries
    """Single, valid points, lines and polygons, in pixel coordinates."""
    labels: NDArray[np.str_] | None
    """Each one's value of the field that was asked for, as text. Empty where it has none."""
    field_names: str
    """Every field, for messages."""

    @property
    def dimension(self) -> int:
        return int(shapely.get_dimensions(self.geometries).max(initial=-1))

    def where(self, chosen: NDArray) -> "Features":
        return replace(
            self, geometries=self.geometries[chosen], labels=None if self.labels is None else self.labels[chosen]
        )

    def of_main_kind(self) -> "Features":
        """Without the stray lines and points that fixing a polygon can leave."""
        return self.where(shapely.get_dimensions(self.geometries) == self.dimension)


def is_vector(source: str) -> bool:
    try:
        return len(pyogrio.list_layers(source.partition(LAYER_SEPARATOR)[0])) > 0
    except pyogrio.errors.DataSourceError:
        return False


@dataclass(frozen=True)
class OpenLayer:
    path: str
    name: str
    info: dict[str, Any]
    """As `pyogrio.read_info` gives it."""
    crs: CRS | None


@contextmanager
def opened_layer(source: str) -> Iterator[OpenLayer]:
    """`source` is a file, or FILE|layername=NAME as QGIS writes it. A failure to read it in the block is refused."""
    path, _, layer = source.partition(LAYER_SEPARATOR)
    try:
        layers = [name for name, kind in pyogrio.list_layers(path) if kind]
        if not layer and len(layers) > 1:
            raise InputError(
                f"{path} has the layers {', '.join(layers)}. Name one, as '{path}{LAYER_SEPARATOR}{layers[0]}'."
            )
        if not layers:
            raise InputError(f"{path} has no layer with geometry. Choose a vector layer.")
        info = pyogrio.read_info(path, layer or layers[0])
        # A GeoPackage has names for having no CRS.
        crs = CRS.from_user_input(info["crs"]) if info["crs"] and '"Undefined' not in info["crs"][:30] else None
        yield OpenLayer(path, layer or layers[0], info, crs)
    except UnicodeDecodeError as error:
        raise InputError(
            f"The text in {source} is not in the encoding that it states. Save it again as UTF-8."
        ) from error
    except (pyogrio.errors.DataSourceError, pyogrio.errors.DataLayerError) as error:
        if not os.path.exists(path):
            raise InputError(f"There is no file at {path}. Check the path.") from error
        raise InputError(
            f"{source} is not a vector layer that can be read. Choose a GeoPackage or the like."
        ) from error


def read_features(source: str, grid: Grid, field: str | None = None) -> Features:
    """With no CRS, the layer is taken to be in the grid's."""
    with opened_layer(source) as layer:
        crs, listed, bounds = layer.crs, ", ".join(layer.info["fields"]) or "none", grid.bounds_in(layer.crs)
        wanted = [name for name in layer.info["fields"] if field and name.casefold() == field.casefold()][:1]
        if field and not wanted:
            raise InputError(f"{source} has no field '{field}'. Its fields are: {listed}.")
        _, _, shapes, columns = pyogrio.raw.read(layer.path, layer.name, columns=wanted, force_2d=True, bbox=bounds)

    geometries = shapely.from_wkb(shapes, on_invalid="fix")
    rows = np.flatnonzero(~shapely.is_missing(geometries) & ~shapely.is_empty(geometries))
    geometries = shapely.make_valid(geometries[rows])
    # What is far from the raster may have no place in its coordinate system.
    geometries = shapely.make_valid(
        grid.receive(clipped(geometries, shapely.box(*bounds)) if bounds else geometries, crs, source)
    )
    for _ in range(2):  # a collection may hold multi-parts
        geometries, owners = shapely.get_parts(geometries, return_index=True)
        rows = rows[owners]
    labels = np.array([_text(each) for each in columns[0][rows].tolist()], str) if field else None
    return Features(geometries, labels, listed).where(~shapely.is_empty(geometries)).of_main_kind()


def _text(value: object) -> str:
    if isinstance(value, float):
        return "" if math.isnan(value) else f"{value:.15g}"
    return "" if value is None else unicodedata.normalize("NFC", " ".join(str(value).split()))


def frame_of(grid: Grid) -> shapely.Polygon:
    return shapely.box(*_bounds(grid.window))


def clipped(geometries: Geometries, box: shapely.Polygon) -> Geometries:
    """Only those that cross the box are worked on."""
    bounds, kept = shapely.bounds(geometries), geometries.copy()
    crossing = ((bounds[:, :2] < box.bounds[:2]) | (bounds[:, 2:] > box.bounds[2:])).any(1)
    kept[crossing] &= box
    return kept


def buffered(geometries: Geometries, metres: float, pixel_size_m: tuple[float, float]) -> Geometries:
    size = pixel_size_m[::-1]
    on_ground = shapely.buffer(shapely.transform(geometries, lambda pixels: pixels * size), metres, quad_segs=4)
    return shapely.transform(on_ground, lambda points: points / size)


class Burner:
    """Polygons as a raster, a window at a time. Later ones are drawn on top."""

    def __init__(self, polygons: Geometries, values: NDArray, fill: int) -> None:
        self.tree, self.values, self.fill = shapely.STRtree(polygons), values, fill

    @staticmethod
    def small_on_top(polygons: Geometries, values: NDArray[np.uint8], fill: int) -> "Burner":
        """So that a house drawn inside a field is a house."""
        order = np.argsort(-shapely.area(polygons), kind="stable")
        return Burner(polygons[order], values[order], fill)

    def touches(self, window: Window) -> bool:
        return len(self.tree.query(shapely.box(*_bounds(window)), "intersects")) > 0

    def read(self, window: Window, shape: tuple[int, int] | None = None) -> NDArray:
        out = np.full(shape or (window.height, window.width), self.fill, self.values.dtype)
        near = np.sort(self.tree.query(shapely.box(*_bounds(window))))
        inside = shapely.clip_by_rect(self.tree.geometries[near], *_bounds(window))
        parts, owners = shapely.get_parts(inside, return_index=True)
        solid = shapely.area(parts) > 0
        if not solid.any():
            return out
        drawn = zip(_as_geojson(parts[solid]), self.values[near[owners[solid]]].tolist(), strict=True)
        place = Affine(window.width / out.shape[1], 0, window.col_off, 0, window.height / out.shape[0], window.row_off)
        return rasterize(drawn, out=out, transform=place)


def _as_geojson(polygons: Geometries) -> list[dict[str, object]]:
    """All at once. shapely's own way, a point at a time, takes longer than drawing them."""
    _, coordinates, (ring_starts, polygon_starts) = shapely.to_ragged_array(polygons)
    points = coordinates.tolist()
    rings = [points[start:stop] for start, stop in itertools.pairwise(ring_starts)]
    return [{"type": "Polygon", "coordinates": rings[start:stop]} for start, stop in itertools.pairwise(polygon_starts)]


def _bounds(window: Window) -> tuple[int, int, int, int]:
    return window.col_off, window.row_off, window.col_off + window.width, window.row_off + window.height
