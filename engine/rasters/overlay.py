"""Where one raster lies on another, whatever their grids and coordinate systems."""

import numpy as np
import rasterio.warp
from rasterio.windows import Window

from engine.errors import GdalError, InputError
from engine.rasters.grid import Grid, Points

LATTICE = 21


def pixels_in(other: Grid, grid: Grid, pixels: Points) -> Points:
    """Pixel coordinates of `grid` as those of `other`. They are not finite where `other`'s system has no place."""
    if not (grid.is_placed and other.is_placed):
        return pixels
    points = grid.to_map(pixels)
    if grid.crs and other.crs and grid.crs != other.crs:
        try:
            points = np.column_stack(rasterio.warp.transform(grid.crs, other.crs, *points.T))
        except GdalError:
            return np.full(pixels.shape, np.nan)
    if other.crs and other.crs.is_geographic:
        # Across 180 degrees, a raster's longitudes run on past it.
        centre = other.to_map(np.array([[other.width / 2, other.height / 2]]))[0, 0]
        points[:, 0] -= 360 * np.round((points[:, 0] - centre) / 360)
    return other.to_pixels(points)


def shared_window(grid: Grid, other: Grid, name: str, other_name: str) -> Window:
    """The part of `grid` that `other` covers. Two rasters that cannot be laid over each other are refused."""
    if grid.is_placed != other.is_placed:
        raise InputError(f"{other_name if grid.is_placed else name} has no georeference. Georeference it first.")
    if not grid.is_placed and (grid.height, grid.width) != (other.height, other.width):
        raise InputError(f"{other_name} and {name} have no georeference, and differ in size. Georeference them first.")
    shares = np.mgrid[0 : 1 : LATTICE * 1j, 0 : 1 : LATTICE * 1j].reshape(2, -1).T
    theirs = pixels_in(grid, other, shares * (other.width, other.height))
    theirs = theirs[np.isfinite(theirs).all(1)].round(3)
    size = (grid.width, grid.height)
    low, high = np.floor(theirs.min(0, initial=np.inf)).clip(0), np.minimum(np.ceil(theirs.max(0, initial=0)), size)
    if (low >= high).any():
        raise InputError(
            f"{other_name} and {name} do not overlap. Choose two of one place, and check their coordinate systems."
        )
    return Window(*low.astype(int).tolist(), *(high - low).astype(int).tolist())
