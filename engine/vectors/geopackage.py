"""Writing layers into a GeoPackage, all or none, beside the layers that it already has."""

import hashlib
import sqlite3
import tempfile
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from pathlib import Path

import numpy as np
import pyogrio.errors
import pyogrio.raw
import shapely
from filelock import FileLock
from numpy.typing import NDArray

from engine.errors import OutputError, TooLargeError
from engine.files import cannot_write, check_suffix, staged
from engine.rasters.grid import Grid

MAX_PIXELS = 2.5e9
BATCH_BYTES = 16 << 20
STYLE_TEXTS = (
    "f_table_catalog", "f_table_schema", "f_table_name", "f_geometry_column", "styleName", "styleQML", "styleSLD",
    "description", "owner", "ui",
)  # fmt: skip


class GeoPackage:
    def __init__(self, path: Path, grid: Grid) -> None:
        self.path, self.grid = path, grid
        self._begun: set[str] = set()

    def write(self, layer: str, kind: str | None, shapes: NDArray | None, columns: Mapping[str, NDArray]) -> None:
        """`shapes` are from `encode`. The first write to a layer replaces any of that name, and later ones add."""
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "'crs' was not provided")
            pyogrio.raw.write(
                self.path, shapes, list(columns.values()), list(columns), layer=layer, driver="GPKG",
                geometry_type=kind, crs=self.grid.crs.to_wkt() if self.grid.crs and kind else None,
                append=layer in self._begun, promote_to_multi=False, dataset_options={"VERSION": "1.2"},
            )  # fmt: skip
        self._begun.add(layer)

    def encode(self, geometries: NDArray[np.object_]) -> NDArray[np.object_]:
        """From pixel coordinates to WKB in the raster's own."""
        # With no georeference, QGIS shows a raster below the x axis.
        to_map = self.grid.to_map if self.grid.is_placed else lambda pixels: pixels * (1, -1)
        return shapely.to_wkb(shapely.transform(geometries, to_map))

    def set_styles(self, styles: Mapping[str, str]) -> None:
        with closing(sqlite3.connect(self.path)) as database:
            exists = database.execute("SELECT 1 FROM sqlite_master WHERE name = 'layer_styles'").fetchone()
        if not exists:
            empty = {name: np.empty(0, object) for name in STYLE_TEXTS}
            self.write(
                "layer_styles",
                None,
                None,
                empty | {"useAsDefault": np.empty(0, bool), "update_time": np.empty(0, "M8[ms]")},
            )
        with closing(sqlite3.connect(self.path)) as database, database:
            for layer, style in styles.items():
                database.execute("DELETE FROM layer_styles WHERE f_table_name = ? AND styleName = 'LandGraph'", [layer])
                database.execute(
                    "INSERT INTO layer_styles (f_table_catalog, f_table_schema, f_table_name, f_geometry_column,"
                    " styleName, styleQML, useAsDefault) SELECT '', '', :layer, 'geom', 'LandGraph', :style,"
                    # A default that the user saved stays the default.
                    " NOT EXISTS (SELECT 1 FROM layer_styles WHERE f_table_name = :layer AND useAsDefault)",
                    {"layer": layer, "style": style},
                )


class LayerWriter:
    """Gathers small batches of one layer into large writes."""

    def __init__(self, package: GeoPackage, layer: str, kind: str) -> None:
        self.package, self.layer, self.kind = package, layer, kind
        self.shapes: list[NDArray[np.object_]] = []
        self.columns: list[Mapping[str, NDArray]] = []
        self.size = 0

    def add(self, geometries: NDArray[np.object_], columns: Mapping[str, NDArray]) -> None:
        self.shapes.append(self.package.encode(geometries))
        self.columns.append(columns)
        self.size += sum(map(len, self.shapes[-1]))
        if self.size > BATCH_BYTES:
            self.flush()

    def flush(self) -> None:
        if self.shapes:
            columns = {name: np.concatenate([each[name] for each in self.columns]) for name in self.columns[0]}
            self.package.write(self.layer, self.kind, np.concatenate(self.shapes), columns)
        self.shapes, self.columns, self.size = [], [], 0


def check(path: Path, pixels: int, layers: Sequence[str]) -> None:
    """Refuse early what `updating` would refuse late."""
    check_suffix(path, "a GeoPackage", ".gpkg")
    if pixels > MAX_PIXELS:
        raise TooLargeError(
            f"The map has {pixels / 1e9:.1f} gigapixels, and vectors are made from {MAX_PIXELS / 1e9} at most. "
            "Limit it to an area."
        )
    with staged(path, keep=False):
        if not (path.is_file() and path.stat().st_size):
            return
    try:
        with closing(sqlite3.connect(path)) as database:
            database.execute("SELECT 1 FROM gpkg_contents")
            tables = {name for (name,) in database.execute("SELECT name FROM sqlite_master")}
            styled = "SELECT f_table_name FROM layer_styles WHERE styleName = 'LandGraph'"
            own = {name for (name,) in database.execute(styled)} if "layer_styles" in tables else set()
    except sqlite3.Error as error:
        raise OutputError(f"{path} is there already, and is not a GeoPackage. Choose another name.") from error
    for name in tables:
        if name.lower() in layers and name.removesuffix("_summary") not in own:
            raise OutputError(
                f"{path} has a layer '{name}' that LandGraph did not make. Rename it, or choose another file."
            )


@contextmanager
def updating(path: Path, grid: Grid) -> Iterator[GeoPackage]:
    """Work on a copy. It goes back as one SQLite transaction, which is safe while QGIS has the file open."""
    lock = Path(tempfile.gettempdir(), f"landgraph-{hashlib.sha256(bytes(path.resolve())).hexdigest()[:16]}.lock")
    try:
        with FileLock(lock):
            exists = path.is_file() and path.stat().st_size > 0
            with staged(path, keep=not exists) as scratch:
                if not exists:
                    yield GeoPackage(scratch, grid)
                    return
                with closing(sqlite3.connect(path, timeout=30)) as original:
                    version = original.execute("PRAGMA data_version").fetchone()
                    with closing(sqlite3.connect(scratch)) as copy:
                        original.backup(copy)
                    yield GeoPackage(scratch, grid)
                    original.execute("BEGIN IMMEDIATE")  # fails if it stays locked, where `backup` would wait for ever
                    if original.execute("PRAGMA data_version").fetchone() != version:
                        raise OutputError(f"{path} was edited while the layers were being made. Run this again.")
                    original.rollback()
                    with closing(sqlite3.connect(scratch)) as copy:
                        copy.backup(original)
    except sqlite3.Error as error:
        raise cannot_write(path, str(error)) from error
    except (pyogrio.errors.DataSourceError, pyogrio.errors.DataLayerError) as error:
        raise cannot_write(path) from error
