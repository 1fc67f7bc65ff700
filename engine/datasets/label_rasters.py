"""Reading a label raster on its image's grid."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from rasterio.io import DatasetReader
from rasterio.windows import Window

from engine.datasets.scheme import LabelScheme
from engine.errors import DatasetError
from engine.rasters.aligned import warped_onto
from engine.rasters.grid import Grid
from engine.rasters.source import open_raster, reading


@dataclass(frozen=True)
class LabelRaster:
    dataset: DatasetReader
    scheme: LabelScheme
    is_warped: bool
    nodata: float | None

    @property
    def blank(self) -> int:
        """A value that says nothing: the scheme's own, or else one that it does not use."""
        meanings = self.scheme.meanings
        return max([value for value, names in meanings.items() if not names] or set(range(256)) - meanings.keys())

    def read(self, window: Window | None = None) -> tuple[NDArray, NDArray[np.bool_]]:
        """The values, and where there are any. Elsewhere they are `blank`."""
        with reading(self.dataset):
            values = self.dataset.read(window=window)[:3]
        missing = np.isnan(values[0]) if values.dtype.kind == "f" else np.zeros(values.shape[1:], bool)
        if len(values) == 3 and self.scheme.by_colour:
            values = self.scheme.decode_colours(np.nan_to_num(values).astype(np.uint8))[None]
        if len(values) == 3 and ((values != values[0]) & ~missing).any():
            raise DatasetError(f"{self.dataset.name} is a colour picture. Save labels as one band of class values.")
        # No-data that is a listed value is that class: it is how a background is made clear.
        if self.nodata is not None and self.nodata not in self.scheme.meanings and not self.scheme.by_colour:
            missing |= values[0] == self.nodata
        return np.where(missing, np.uint8(self.blank), values[0]) if missing.any() else values[0], ~missing


@contextmanager
def open_labels(path: Path, grid: Grid, scheme: LabelScheme) -> Iterator[LabelRaster]:
    with open_raster(path) as stored, warped_onto(stored, Grid.of(stored), grid) or nullcontext(stored) as dataset:
        yield LabelRaster(dataset, scheme, dataset is not stored, stored.nodata)
