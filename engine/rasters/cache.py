"""GDAL's block cache, sized to the job. Its default, a twentieth of the memory, fills up on any large raster."""

import numpy as np
import rasterio
from rasterio.io import DatasetReader

MIN_BYTES, MAX_BYTES = 48 << 20, 768 << 20


def block_cache(dataset: DatasetReader, rows: int) -> rasterio.Env:
    """Hold `rows` rows of a raster stored in strips, so that tiles side by side decode each strip once."""
    return rasterio.Env(GDAL_CACHEMAX=MIN_BYTES + min(min(rows, dataset.height) * _row_bytes(dataset), MAX_BYTES))


def rows_that_fit(dataset: DatasetReader) -> int:
    return MAX_BYTES // max(_row_bytes(dataset), 1)


def _row_bytes(dataset: DatasetReader) -> int:
    """With room for GDAL's own records. Nothing for a tiled raster, whose blocks are not shared along a row."""
    if dataset.block_shapes[0][1] < dataset.width and dataset.driver != "VRT":
        return 0
    return int(1.2 * dataset.width * sum(np.dtype(each).itemsize for each in dataset.dtypes if "complex" not in each))
