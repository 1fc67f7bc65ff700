"""A raster of classes, seen on another raster's grid."""

import numpy as np
from rasterio.io import DatasetReader
from rasterio.vrt import WarpedVRT

from engine.errors import GdalError, InputError
from engine.rasters.grid import Grid

SAME_PLACE = 0.1
"""Pixels. World files and other programs round a georeference."""


def warped_onto(dataset: DatasetReader, own: Grid, grid: Grid) -> WarpedVRT | None:
    """The nearest stored values as floats, and NaN off the raster. None where the pixels already correspond."""
    if own.window == grid.window and (_says_nothing(own, grid) or _says_nothing(grid, own)):
        return None
    if not (own.is_placed and grid.is_placed):
        raise InputError(
            f"{dataset.name} is {own.width} x {own.height} pixels, and must match {grid.width} x {grid.height} "
            "with no georeference to align them by. Save both at one size, or georeference both."
        )
    # A raster with no coordinate system is taken to be in the other's.
    crs = grid.crs or own.crs or "EPSG:3857"
    if own.window == grid.window and (own.crs or crs) == crs and _corners_agree(own, grid):
        return None
    unlike_units = not (own.crs and grid.crs) and own.has_tiny_pixels != grid.has_tiny_pixels
    cannot = InputError(
        f"{dataset.name} cannot be aligned with the other raster's grid. Warp both to one coordinate system."
    )
    if grid.gcps or grid.rpcs or own.gcps or own.rpcs or unlike_units:
        raise cannot
    try:
        return WarpedVRT(
            dataset, src_crs=own.crs or crs, crs=crs, transform=grid.transform, width=grid.width, height=grid.height,
            src_nodata=np.nan, nodata=np.nan, dtype="float32", tolerance=0.01,
        )  # fmt: skip
    except GdalError as error:
        raise cannot from error


def _says_nothing(own: Grid, other: Grid) -> bool:
    """A plain picture's transform is a place only beside another in the same local coordinates."""
    return not own.is_placed or (not own.has_pixel_size and (other.crs is not None or not other.has_pixel_size))


def _corners_agree(own: Grid, grid: Grid) -> bool:
    corners = np.array([[0, 0], [0, 1], [1, 0], [1, 1]], float) * [grid.width, grid.height]
    return bool(np.abs(grid.to_pixels(own.to_map(corners)) - corners).max() < SAME_PLACE)
