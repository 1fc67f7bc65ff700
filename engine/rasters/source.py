"""Opening a raster, with a plain message when that fails."""

import math
import os
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import rasterio
from rasterio.errors import NotGeoreferencedWarning, RasterioError
from rasterio.io import DatasetReader

from engine.errors import InputError, RasterOpenError

warnings.simplefilter("ignore", NotGeoreferencedWarning)

GDAL_OPTIONS = {
    # By default GDAL shows the lost part of a cut-off JPEG as grey, and of a PNG as black.
    "GDAL_ERROR_ON_LIBJPEG_WARNING": "TRUE",
    "GDAL_PNG_WHOLE_IMAGE_OPTIM": "NO",
    # A worker outlives a job, and must not keep the parts of a remote file that may change before the next.
    "CPL_VSIL_CURL_NON_CACHED": ":".join(f"/vsi{kind}/" for kind in ("curl", "s3", "gs", "az", "adls", "oss", "swift")),
    "GDAL_HTTP_MAX_RETRY": "3",
    "GDAL_HTTP_RETRY_DELAY": "1",
    "GDAL_HTTP_CONNECTTIMEOUT": "20",
    "GDAL_HTTP_LOW_SPEED_TIME": "60",
    "GDAL_HTTP_LOW_SPEED_LIMIT": "1",
}
for _name, _value in GDAL_OPTIONS.items():
    os.environ.setdefault(_name, _value)


def open_raster(source: str | os.PathLike[str]) -> DatasetReader:
    source = os.fspath(source)
    try:
        # An absolute path cannot be mistaken for an address, whatever is in its name.
        dataset = rasterio.open(os.path.abspath(source) if os.path.exists(source) else source)
    except (RasterioError, ValueError) as error:
        if os.path.exists(source):
            cause = "is not a raster, or is damaged" if os.access(source, os.R_OK) else "may not be read by you"
            raise RasterOpenError(f"{source} {cause}. Choose an image such as a GeoTIFF, JPEG or PNG.") from error
        if source.startswith("/vsi") or ":" in source[2:]:
            raise RasterOpenError(f"Cannot open {source} ({error}). Check the address.") from error
        raise InputError(f"There is no file at {source}. Check the path.") from error
    try:
        _check_whole(dataset, source)
    except BaseException:
        dataset.close()
        raise
    return dataset


def _check_whole(dataset: DatasetReader, source: str) -> None:
    """For the damage that GDAL passes over in silence."""
    if not dataset.count:
        raise InputError(
            f"{source} has no bands of its own. Name one of its parts: {' '.join(dataset.subdatasets[:3])}"
        )
    try:
        _ = dataset.descriptions, dataset.units
    except UnicodeDecodeError as error:
        raise InputError(f"The band names of {source} are damaged, or are not UTF-8. Export it again.") from error
    if not os.path.isfile(source):
        return
    is_raw = dataset.driver == "ENVI" and dataset.tags(ns="ENVI").get("file_compression", "0") == "0"
    if is_raw and os.path.getsize(source) < np.dtype(dataset.dtypes[0]).itemsize * dataset.count * math.prod(
        dataset.shape
    ):
        raise InputError(f"{source} is cut short. Fetch or export it again.")
    unplaced = dataset.transform.is_identity and not (dataset.gcps[0] or dataset.rpcs)
    if unplaced and (sidecar := next(_unread_sidecars(dataset, source), None)):
        raise InputError(f"{sidecar}, which should place {source}, is damaged. Restore it, or delete it.")


def _unread_sidecars(dataset: DatasetReader, source: str) -> Iterator[str]:
    stem, suffix = os.path.splitext(source)
    read = {os.path.basename(name).lower() for name in dataset.files}
    for name in (f"{stem}.wld", f"{source}w", f"{stem}{suffix[:2]}{suffix[-1:]}w"):
        if os.path.isfile(name) and os.path.basename(name).lower() not in read:
            yield name
    notes = Path(f"{source}.aux.xml")
    if notes.is_file() and not notes.read_bytes().rstrip().endswith((b"</PAMDataset>", b"/>")):
        yield str(notes)


class SharedRaster:
    """A raster that several threads read. GDAL lets one at a time use a handle.

    A tiled GeoTIFF has a handle for each thread, so they decode it at once. Other rasters have one, whose
    cached strips serve tiles side by side. GDAL's own threaded decoder is not used, as it has failed on valid files.
    """

    def __init__(self, source: str | os.PathLike[str], *, one_handle: bool = False) -> None:
        self.dataset = open_raster(source)
        self._name, self._opener = self.dataset.name, threading.get_ident()
        tiled = self.dataset.driver == "GTiff" and self.dataset.block_shapes[0][1] < self.dataset.width
        self._by_thread = tiled and not one_handle
        self._handles = {self._opener: (self.dataset, threading.Lock())}

    @contextmanager
    def borrow(self) -> Iterator[DatasetReader]:
        owner = threading.get_ident() if self._by_thread else self._opener
        if owner not in self._handles:
            # The first other thread shares the opener's, whose cache may hold all of a small image.
            first = len(self._handles) == 1
            self._handles[owner] = self._handles[self._opener] if first else (open_raster(self._name), threading.Lock())
        dataset, lock = self._handles[owner]
        with lock, reading(dataset):
            yield dataset

    def close(self) -> None:
        for dataset, lock in list(self._handles.values()):
            with lock:
                dataset.close()


@contextmanager
def reading(dataset: DatasetReader) -> Iterator[None]:
    try:
        with rasterio.Env():
            yield
    except RasterioError as error:
        raise InputError(
            f"Part of {dataset.name} cannot be read: it is damaged, cut short or out of reach "
            f"({error.__cause__ or error}). Fetch or export it again."
        ) from error


def files_of(dataset: DatasetReader) -> Iterator[str]:
    """Every file that the raster is made of, through virtual rasters within virtual rasters."""
    for name in dataset.files:
        yield name
        if name != dataset.files[0] and name.lower().endswith(".vrt") and os.path.exists(name):
            with open_raster(name) as inner:
                yield from files_of(inner)
