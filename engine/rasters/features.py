"""A user's vector layer, brought onto a raster's pixel grid."""

import itertools
import math
import unicodedata
from dataclasses import dataclass, replace

import numpy as np
import shapely
from affine import Affine
from numpy.typing import NDArray
from rasterio.features import rasterize
from rasterio.windows import Window

from engine.errors import InputError
from engine.rasters.grid import Grid, parse_crs
from engine.rasters.placing import Geometries, placed, search_box
from engine.rasters.vector_layer import opened_layer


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

    def of_dimension(self, dimension: int) -> "Features":
        """0 for the points, 1 for the lines and 2 for the polygons."""
        return self.where(shapely.get_dimensions(self.geometries) == dimension)


def read_features(source: str, grid: Grid, field: str | None = None, crs: str | None = None) -> Features:
    """Every geometry on or near the raster, of whatever kinds. `crs` overrides the layer's."""
    with opened_layer(source) as layer:
        fields, layer_crs = layer.info["fields"], parse_crs(crs) or layer.crs
        listed = ", ".join(fields) or "none"
        wanted = [name for name in fields if field and name.casefold() == field.casefold()][:1]
        if field and not wanted:
            raise InputError(f"{source} has no field '{field}'. Its fields are: {listed}.")
        _, _, shapes, columns = layer.read(columns=wanted, bbox=search_box(grid, layer_crs), force_2d=True)

    geometries, rows = _single_parts(shapely.from_wkb(shapes, on_invalid="fix"))
    if not np.isfinite(shapely.get_coordinates(geometries)).all():
        raise InputError(f"{source} is damaged: some of its coordinates are not numbers. Export it again.")
    parts, owners = _single_parts(placed(geometries, grid, layer_crs, source))
    labels = np.array([_text(each) for each in columns[0][rows[owners]].tolist()], str) if field else None
    # Clipping a polygon can leave stray lines and points.
    kinds_kept = shapely.get_dimensions(parts) == shapely.get_dimensions(geometries)[owners]
    return Features(parts, labels, listed).where(kinds_kept)


def _single_parts(geometries: Geometries) -> tuple[Geometries, NDArray[np.intp]]:
    """With the index that each came from."""
    rows = np.arange(len(geometries))
    for _ in range(2):  # a collection may hold multi-parts
        geometries, owners = shapely.get_parts(geometries, return_index=True)
        rows = rows[owners]
    solid = ~shapely.is_empty(geometries)
    return geometries[solid], rows[solid]


def _text(value: object) -> str:
    if isinstance(value, float):
        return "" if math.isnan(value) else f"{value:.15g}"
    return "" if value is None else unicodedata.normalize("NFC", " ".join(str(value).split()))


def frame_of(grid: Grid) -> shapely.Polygon:
    return shapely.box(*_bounds(grid.window))


def buffered(geometries: Geometries, metres: float, pixel_size_m: tuple[float, float]) -> Geometries:
    size = pixel_size_m[::-1]
    on_ground = shapely.buffer(shapely.transform(geometries, lambda pixels: pixels * size), metres, quad_segs=4)
    return shapely.transform(on_ground, lambda points: points / size)


def as_surfaces(geometries: Geometries, width_m: float, pixel_size_m: tuple[float, float]) -> Geometries:
    """Polygons as they are, lines at this width, and points as the pixels under them."""
    surfaces, dimensions = geometries.copy(), shapely.get_dimensions(geometries)
    surfaces[dimensions == 1] = buffered(geometries[dimensions == 1], width_m / 2, pixel_size_m)
    corners = np.floor(shapely.get_coordinates(geometries[dimensions == 0]))
    surfaces[dimensions == 0] = shapely.box(*corners.T, *(corners + 1).T)
    return surfaces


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
