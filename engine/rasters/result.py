"""Result rasters: one-band, 8-bit, tiled and compressed GeoTIFFs with colours, names and overviews."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from xml.etree import ElementTree  # nosec B405

import numpy as np
import rasterio
from numpy.typing import NDArray
from rasterio.enums import Resampling
from rasterio.windows import Window, subdivide

from engine import __version__
from engine.errors import GdalError
from engine.files import cannot_write
from engine.models.card import MapClass
from engine.rasters.cache import block_cache
from engine.rasters.grid import Grid

NODATA = 255
BLOCK = 256
CLASS_TAG = "CLASS_"
PIXEL_SIZE_TAG, GRID_TAG = "LANDGRAPH_PIXEL_SIZE_M", "LANDGRAPH_PIXEL_SIZE_GRID"
ASSUMED_TAG = "LANDGRAPH_PIXEL_SIZE_ASSUMED"


def pixel_size_tags(metres: float, grid: Grid, *, assumed: bool = False) -> dict[str, str]:
    """For a pixel size that the georeference does not give. It holds until the map is georeferenced anew."""
    tags = {PIXEL_SIZE_TAG: str(metres), GRID_TAG: f"{abs(grid.transform.determinant):.6g} {len(grid.gcps)}"}
    return tags | {ASSUMED_TAG: "YES"} if assumed else tags


def tagged_pixel_size(tags: Mapping[str, str], grid: Grid) -> float | None:
    return float(tags[PIXEL_SIZE_TAG]) if tags.get(GRID_TAG) == pixel_size_tags(0, grid)[GRID_TAG] else None


@dataclass(frozen=True)
class Legend:
    title: str
    classes: Sequence[MapClass] = ()
    """Empty for a raster of percentages."""
    clear_zero: bool = False
    """Zero is background, and is not drawn."""


class ResultWriter:
    def __init__(
        self, path: Path, shown_as: Path, grid: Grid, legend: Legend, tags: Mapping[str, str], *, kept: bool = True
    ) -> None:
        """A file that is not `kept` is packed for speed rather than for other programs, and has no overviews."""
        self.kept = kept
        packing = {"compress": "deflate", "zlevel": 2} if kept else {"compress": "zstd", "zstd_level": 1}
        self.path, self.shown_as, self.legend, self.total = path, shown_as, legend, 0
        with self._writing():
            self.dataset = rasterio.open(
                path, "w", "GTiff", count=1, dtype="uint8", nodata=NODATA, tiled=True, blockxsize=BLOCK,
                blockysize=BLOCK, bigtiff="if_safer", sparse_ok=True, num_threads="all_cpus",
                **packing, **grid.profile,
            )  # fmt: skip
        self.dataset.update_tags(**{"LANDGRAPH_VERSION": __version__, **tags})
        self.dataset.set_band_description(1, legend.title)
        if legend.classes:
            self.dataset.write_colormap(1, {each.value: each.rgb for each in legend.classes})
            self.dataset.update_tags(1, **{f"{CLASS_TAG}{each.value}": each.name for each in legend.classes})
        else:
            self.dataset.set_band_unit(1, "percent")

    def write(self, window: Window, values: NDArray[np.uint8]) -> None:
        self.total += _checksum(values)
        with self._writing():
            self.dataset.write(values, 1, window=window)

    def finish(self) -> None:
        factors = [2**level for level in range(1, 32) if max(self.dataset.shape) > BLOCK * 2 ** (level - 1)]
        factors = (factors or [2]) if self.kept else []
        with self._writing(), block_cache(self.dataset, 0):
            self.dataset.build_overviews(factors, Resampling.nearest)
            self.dataset.close()
            self._verify(len(factors))
        if self.legend.classes:
            self._write_sidecar()

    def close(self) -> None:
        self.dataset.close()

    def _verify(self, overviews: int) -> None:
        """GDAL reports no error for what it fails to write on closing, so read the file back."""
        with rasterio.open(self.path) as written:
            parts = subdivide(Window(0, 0, written.width, written.height), 8 * BLOCK, 8 * BLOCK)
            total = sum(_checksum(written.read(1, window=part)) for part in parts)
            if total != self.total or len(written.overviews(1)) < overviews:
                raise cannot_write(self.shown_as)
            written.read(1, out_shape=(min(written.height, BLOCK // 2), min(written.width, BLOCK // 2)))

    def _write_sidecar(self) -> None:
        """GDAL and QGIS look here for class names and for clear colours, which a TIFF's palette cannot hold."""
        root = ElementTree.Element("PAMDataset")
        band = ElementTree.SubElement(root, "PAMRasterBand", band="1")
        names, colours = (ElementTree.SubElement(band, tag) for tag in ("CategoryNames", "ColorTable"))
        by_value = {each.value: each for each in self.legend.classes}
        for value in range(max(by_value) + 1):
            each = by_value.get(value, MapClass(value, "", "#000000"))
            ElementTree.SubElement(names, "Category").text = each.name
            opacity = 255 if each.name and not (value == 0 and self.legend.clear_zero) else 0
            ElementTree.SubElement(colours, "Entry", {f"c{n}": str(c) for n, c in enumerate((*each.rgb, opacity), 1)})
        Path(f"{self.path}.aux.xml").write_text(ElementTree.tostring(root, "unicode"), encoding="utf-8")

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except GdalError as error:
            raise cannot_write(self.shown_as) from error


def _checksum(values: NDArray[np.uint8]) -> int:
    """No-data wraps to zero, so blocks that were never written add nothing."""
    return int((values + np.uint8(1)).sum(1, np.uint32).sum())
