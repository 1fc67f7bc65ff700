"""GDAL's block cache, sized to the job. Its default, a twentieth of the memory, fills up on any large raster."""

import numpy as np
import rasterio
from rasterio.io import DatasetReader

LEAST_BYTES, MOST_BYTES = 48 << 20, 768 << 20


def block_cache(dataset: DatasetReader, rows: int) -> rasterio.Env:
    """Hold `rows` rows of a raster stored in strips, so that tiles side by side decode each strip once."""
    in_strips = dataset.block_shapes[0][1] >= dataset.width or dataset.driver == "VRT"
    row_bytes = dataset.width * sum(np.dtype(each).itemsize for each in dataset.dtypes if "complex" not in each)
    needed = 1.2 * min(rows, dataset.height) * row_bytes * in_strips
    return rasterio.Env(GDAL_CACHEMAX=int(min(LEAST_BYTES + needed, MOST_BYTES)))
