"""Writing layers into a GeoPackage, all or none, beside the layers that it already has."""

import os
import sqlite3
import tempfile
import warnings
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, nullcontext
from pathlib import Path

import numpy as np
import pyogrio.errors
import pyogrio.raw
import shapely
from filelock import FileLock
from numpy.typing import NDArray

from engine.errors import OutputError, OverwriteError, TooLargeError
from engine.files import cannot_write, check_replaceable, check_suffix, may_overwrite, staged
from engine.rasters.grid import Grid
from engine.vectors import layer_seals

MAX_PIXELS = 2.5e9
BATCH_BYTES = 16 << 20
LOCKS = 64
BUSY_SECONDS = 30
SQLITE_HEADER = b"SQLite format 3\0"
STYLE_TEXTS = (
    "f_table_catalog", "f_table_schema", "f_table_name", "f_geometry_column", "styleName", "styleQML", "styleSLD",
    "description", "owner", "ui",
)  # fmt: skip


class GeoPackage:
    def __init__(self, path: Path, grid: Grid) -> None:
        self.path, self.grid = path, grid
        self.written: set[str] = set()

    def write(self, layer: str, kind: str | None, shapes: NDArray | None, columns: Mapping[str, NDArray]) -> None:
        """`shapes` are from `encode`. The first write to a layer replaces any of that name, and later ones add.

        Masked values are written as null.
        """
        masks = [np.ma.getmaskarray(each) if np.ma.isMA(each) else None for each in columns.values()]
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "'crs' was not provided")
            pyogrio.raw.write(
                self.path, shapes, list(map(np.ma.getdata, columns.values())), list(columns), masks, layer, "GPKG",
                geometry_type=kind, crs=self.grid.crs.to_wkt() if self.grid.crs and kind else None,
                append=layer in self.written, promote_to_multi="Multi" in (kind or ""),
                dataset_options={"VERSION": "1.2"},
                layer_options={"FID": _key_name(columns), "GEOMETRY_NAME": unused_name("geom", columns)},
            )  # fmt: skip
        self.written.add(layer)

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
            self.written.remove("layer_styles")  # QGIS's table, which is shared with the user
        with closing(sqlite3.connect(self.path)) as database, database:
            for layer, style in styles.items():
                database.execute("DELETE FROM layer_styles WHERE f_table_name = ? AND styleName = 'LandGraph'", [layer])
                database.execute(
                    "INSERT INTO layer_styles (f_table_catalog, f_table_schema, f_table_name, f_geometry_column,"
                    " styleName, styleQML, useAsDefault) SELECT '', '', :layer,"
                    " (SELECT column_name FROM gpkg_geometry_columns WHERE table_name = :layer), 'LandGraph', :style,"
                    # A default that the user saved stays the default.
                    " NOT EXISTS (SELECT 1 FROM layer_styles WHERE f_table_name = :layer AND useAsDefault)",
                    {"layer": layer, "style": style},
                )

    def seal(self) -> None:
        with closing(sqlite3.connect(self.path)) as database, database:
            for layer in self.written:
                layer_seals.seal(database, layer)


def _key_name(columns: Mapping[str, NDArray]) -> str:
    """A user's own fid stays the key if that keeps the rows in order."""
    ids = columns.get("fid")
    is_key = ids is not None and ids.dtype == np.int64 and not np.ma.isMA(ids) and (np.diff(ids, prepend=-1) > 0).all()
    return "fid" if is_key else unused_name("fid", columns)


def unused_name(name: str, columns: Mapping[str, NDArray]) -> str:
    """A user's own field may be called fid or geom."""
    return unused_name(f"{name}_", columns) if name in map(str.casefold, columns) else name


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
        if not _can_add_to(path):
            return
    try:
        with closing(sqlite3.connect(path, timeout=BUSY_SECONDS)) as database:
            layer_seals.check_replaceable(database, layers, path)
    except sqlite3.Error as error:
        raise OutputError(f"Cannot add layers to {path}: {error}. Choose another name.") from error


@contextmanager
def updating(path: Path, grid: Grid) -> Iterator[GeoPackage]:
    """Layers that are written replace LandGraph's own untouched ones of their names, and all others stay."""
    # A lock file cannot safely be removed, so a user's GeoPackages share a few.
    user, share = (zlib.crc32(os.fsencode(each)) for each in (os.path.expanduser("~"), path.resolve()))
    lock = Path(tempfile.gettempdir(), f"landgraph-{user:x}-{share % LOCKS}.lock")
    try:
        with FileLock(lock):
            adding = _can_add_to(path)
            with staged(path, keep=not adding, protect=False) as scratch:
                package = GeoPackage(scratch, grid)
                with _as_a_copy_of(path, package) if adding else nullcontext():
                    yield package
                    package.seal()
    except sqlite3.Error as error:
        raise cannot_write(path, str(error)) from error
    except (pyogrio.errors.DataSourceError, pyogrio.errors.DataLayerError) as error:
        raise cannot_write(path) from error


def _can_add_to(path: Path) -> bool:
    """Whether a database is there. Anything else would be replaced whole, and may be refused."""
    if path.is_file() and path.stat().st_size:
        with path.open("rb") as file:
            if file.read(len(SQLITE_HEADER)) == SQLITE_HEADER:
                return True
        if not may_overwrite(path):
            raise OverwriteError(path, "is there already, and is not a GeoPackage")
    check_replaceable(path)
    return False


@contextmanager
def _as_a_copy_of(path: Path, package: GeoPackage) -> Iterator[None]:
    """The copy goes back as one SQLite transaction, which is safe while QGIS has the file open."""
    with closing(sqlite3.connect(path, timeout=BUSY_SECONDS)) as original:
        version = original.execute("PRAGMA data_version").fetchone()
        with closing(sqlite3.connect(package.path)) as copy:
            original.backup(copy)
        yield
        layer_seals.check_replaceable(original, package.written, path)
        original.execute("BEGIN IMMEDIATE")  # fails if it stays locked, where `backup` would wait for ever
        if original.execute("PRAGMA data_version").fetchone() != version:
            raise OutputError(f"{path} was edited while the layers were being made. Run this again.")
        original.rollback()
        with closing(sqlite3.connect(package.path)) as copy:
            copy.backup(original)
