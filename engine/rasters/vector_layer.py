"""Opening a vector layer, or a table of coordinates, with a plain message when that fails."""

import os
import re
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import pyogrio
import pyogrio.errors
import pyogrio.raw
from numpy.typing import NDArray
from rasterio.crs import CRS
from rasterio.errors import CRSError

from engine.errors import InputError
from engine.rasters.names import words_in

LAYER_SEPARATOR = "|layername="
TABLE_SUFFIXES = (".csv", ".tsv", ".txt")
COORDINATE_COLUMNS = (
    ({"longitude", "lon", "long", "lng", "decimallongitude"}, {"latitude", "lat", "decimallatitude"}),
    ({"easting", "east", "eastings"}, {"northing", "north", "northings"}),
    ({"x", "xcoord"}, {"y", "ycoord"}),
)
"""A word in each column's heading, as in 'Longitude (deg)' or 'POINT_X'. The first pair that is there counts."""
GEOMETRY_COLUMNS = {"wkt", "geometry", "geom", "the_geom"}


@dataclass(frozen=True)
class VectorLayer:
    path: str
    name: str
    info: dict[str, Any]
    crs: CRS | None
    open_options: dict[str, str] = field(default_factory=dict)

    def read(self, **how: Any) -> tuple[Any, ...]:
        """As `pyogrio.raw.read`: the layer's description, its row numbers, its geometries as WKB, and its columns."""
        return pyogrio.raw.read(_gdal_name(self.path), self.name, **self.open_options, **how)


def is_vector(source: str) -> bool:
    path = source.partition(LAYER_SEPARATOR)[0]
    try:
        return _is_table(path) or len(_layers(path)) > 0
    except (pyogrio.errors.DataSourceError, pyogrio.errors.DataLayerError, UnicodeDecodeError):
        return False


@contextmanager
def opened_layer(source: str) -> Iterator[VectorLayer]:
    """`source` is a file, or FILE|layername=NAME as QGIS writes it. What fails to be read inside is refused."""
    path, _, name = source.partition(LAYER_SEPARATOR)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", RuntimeWarning)  # GDAL's remarks, which would bury a refusal's one line
            yield _table(path) if _is_table(path) else _layer(path, name)
    except UnicodeDecodeError as error:
        way_out = "Save it as CSV UTF-8" if _is_table(path) else "Save it again as UTF-8"
        raise InputError(f"The text in {source} is not in the encoding that GDAL expects. {way_out}.") from error
    except (pyogrio.errors.DataSourceError, pyogrio.errors.DataLayerError, CRSError) as error:
        if not os.path.exists(path):
            raise InputError(f"There is no file at {path}. Check the path.") from error
        raise InputError(
            f"{source} is damaged, or is not a vector layer ({error}). Choose a GeoPackage or the like."
        ) from error


def _is_table(path: str) -> bool:
    return path.lower().endswith(TABLE_SUFFIXES)


def _gdal_name(path: str) -> str:
    return f"CSV:{path}" if _is_table(path) else path


def _layers(path: str) -> NDArray:
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        return pyogrio.list_layers(path)


def _layer(path: str, name: str) -> VectorLayer:
    names = [each for each, kind in _layers(path) if kind]
    if not names:
        raise InputError(f"{path} has no layer with geometry. Choose a vector layer, or save a sheet of points as CSV.")
    if name not in names and (name or len(names) > 1):
        raise InputError(f"{path} has the layers {', '.join(names)}. Name one, as '{path}{LAYER_SEPARATOR}{names[0]}'.")
    if path.lower().endswith(".shp") and os.path.isfile(path):
        with open(path, "rb") as shapes:
            # GDAL gives the lost rows no geometry. The header has the file's length, in pairs of bytes.
            if 2 * int.from_bytes(shapes.read(28)[24:], "big") > os.path.getsize(path):
                raise InputError(f"{path} is cut short. Fetch or export it again.")
    info = pyogrio.read_info(path, name or names[0])
    return VectorLayer(path, name or names[0], info, _crs_of(info))


def _crs_of(info: dict[str, Any]) -> CRS | None:
    # A GeoPackage has names for having no CRS.
    return CRS.from_user_input(info["crs"]) if info["crs"] and '"Undefined' not in info["crs"][:30] else None


def _table(path: str) -> VectorLayer:
    """GDAL finds the separator, and reads decimal commas. It drops in silence a place that it cannot read."""
    source = _gdal_name(path)
    headings = pyogrio.read_info(source, HEADERS="YES")["fields"].tolist()
    places = _place_columns(headings)
    if not places:
        raise InputError(
            f"{path} has no columns of coordinates. Its first row has: {', '.join(headings[:8]) or 'nothing'}. "
            "Make that row the headings, with longitude and latitude, x and y, or WKT."
        )
    keys = ("X_POSSIBLE_NAMES", "Y_POSSIBLE_NAMES") if len(places) == 2 else ("GEOM_POSSIBLE_NAMES",)
    # The option is a list with commas, so a comma in a heading needs the wildcard.
    options = {key: re.sub(",.*", "*", name) for key, name in zip(keys, places, strict=True)} | {"HEADERS": "YES"}
    info = pyogrio.read_info(source, **options)
    layer = VectorLayer(path, info["layer_name"], info, _crs_of(info), options)
    texts = pyogrio.raw.read(source, columns=places, read_geometry=False, HEADERS="YES")[3]
    for row, (shape, *place) in enumerate(zip(layer.read(columns=[])[2], *texts, strict=True), 1):
        if shape is None and (shown := " ".join(str(each) for each in place if each).strip()):
            raise InputError(
                f"Point {row} of {path} is at '{shown[:60]}', which cannot be read. "
                "Give plain decimal numbers, with no units, letters or thousands separators."
            )
    return layer


def _place_columns(headings: Sequence[str]) -> list[str]:
    """Of several headings with the word, the shortest: 'x' and not 'x error'."""
    words = {heading: words_in(heading) for heading in sorted(headings, key=len)}
    # Beside geometry, coordinates are attributes such as its centre.
    if geometry := [heading for heading in headings if heading.lower() in GEOMETRY_COLUMNS]:
        return geometry[:1]
    for pair in COORDINATE_COLUMNS:
        found = [heading for names in pair for heading in [each for each in words if words[each] & names][:1]]
        if len(set(found)) == 2:
            return found
    return []
