"""A user's layer with all of its fields, to be written out again with more."""

import json
import re
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import shapely
from numpy.typing import NDArray
from rasterio.crs import CRS

from engine.rasters.grid import Grid
from engine.rasters.placing import Geometries, made_valid, placed, search_box
from engine.rasters.vector_layer import opened_layer

_TIME_ZONE = re.compile(r"T.*[Z+-]")


@dataclass(frozen=True)
class UserLayer:
    source: str
    shapes: NDArray[np.object_]
    """As WKB, untouched."""
    kind: str
    crs: CRS | None
    columns: dict[str, NDArray]
    """Whole numbers and booleans are masked where they are null."""

    def __len__(self) -> int:
        return len(self.shapes)

    def where(self, rows: NDArray | slice) -> "UserLayer":
        columns = {name: values[rows] for name, values in self.columns.items()}
        return replace(self, shapes=self.shapes[rows], columns=columns)

    def geometries(self) -> Geometries:
        """Valid and flat, in the layer's own coordinates. A row with none has an empty one."""
        found = shapely.force_2d(shapely.from_wkb(self.shapes, on_invalid="fix"))
        found[shapely.is_missing(found)] = shapely.Polygon()
        found = made_valid(found)
        # The members of a collection may overlap.
        for row in np.flatnonzero(shapely.get_type_id(found) == shapely.GeometryType.GEOMETRYCOLLECTION):
            found[row] = shapely.union_all(found[row])
        return found

    def on_grid(self, grid: Grid) -> Geometries:
        """Each row's geometry in pixel coordinates, less what is far from the raster and may have no place there."""
        return placed(self.geometries(), grid, self.crs, self.source)


def read_layer(source: str, near: Grid | None = None) -> UserLayer:
    """`source` is a file, or FILE|layername=NAME. Features far from the raster `near` may be left out."""
    with opened_layer(source) as layer:
        box = search_box(near, layer.crs) if near else None
        meta, ids, shapes, values = layer.read(bbox=box, return_fids=True, datetime_as_string=True)
        columns = {}
        # QGIS shows a layer's key as a field, and it may be the parcel's number.
        key = layer.info["fid_column"]
        if key and key not in meta["fields"] and (key not in ("fid", "landgraph_row") or _has_gaps(ids)):
            columns[key] = ids
        for name, stored, column in zip(meta["fields"], meta["dtypes"], values, strict=True):
            columns[name] = _as_stored(column, stored)
            if stored == "int64" and column.dtype.kind == "f" and (np.abs(column) >= 2**53).any():
                # Beside a null, whole numbers come as floats, which round long identifiers.
                given = ~np.isnan(column)
                columns[name][given] = layer.read(columns=[name], fids=ids[given])[3][0]
    return UserLayer(source, shapes, _kind_of(shapes) or meta["geometry_type"], layer.crs, columns)


def _kind_of(shapes: NDArray[np.object_]) -> str | None:
    """From the shapes themselves, because a shapefile says Polygon of multipolygons too, and others say nothing."""
    one_of_each = shapely.from_wkb(list({shape[:5]: shape for shape in shapes if shape}.values()), on_invalid="fix")
    kinds = {each.geom_type + " Z" * each.has_z for each in one_of_each if each is not None}
    if len({each.removeprefix("Multi") for each in kinds}) > 1:
        return "Unknown"
    return max(kinds, key=len, default=None)


def _has_gaps(ids: NDArray[np.int64]) -> bool:
    return not np.array_equal(ids, np.arange(1, len(ids) + 1))


def _as_stored(column: NDArray, stored: str) -> NDArray:
    """In a type that writes the field back as it was. Lists, bytes and times with a zone become text."""
    if stored.startswith(("int", "bool")) and column.dtype.kind == "f":
        return np.ma.masked_array(np.nan_to_num(column).clip(-(2**62), 2**62).astype(stored), np.isnan(column))
    if column.dtype != object:
        return column
    if stored.startswith("datetime") and not any(each and _TIME_ZONE.search(each) for each in column):
        return column.astype(stored)
    return np.array([_as_text(each) for each in column], object)


def _as_text(value: Any) -> str | None:
    if isinstance(value, np.ndarray):
        return json.dumps(value.tolist(), ensure_ascii=False)
    return None if value is None else value.hex() if isinstance(value, bytes) else str(value)
