"""Land-cover maps as LandGraph writes them."""

from rasterio.crs import CRS as RasterCrs
from scenes import CRS, TRANSFORM

from engine.models.card import MapClass
from engine.rasters.grid import Grid
from engine.rasters.result import Legend, ResultWriter

NAMES = ("building", "road", "low vegetation", "water", "bare", "tree", "paved")


def save_cover(path, pixels, names=NAMES, crs=CRS, transform=TRANSFORM):
    """With no names, it is a confidence raster."""
    classes = [MapClass(value, name, "#4c9a45") for value, name in enumerate(names, 1)]
    grid = Grid(*pixels.shape, crs and RasterCrs.from_user_input(crs), transform)
    writer = ResultWriter(path, path, grid, Legend("land cover" if names else "confidence", classes), {})
    writer.write(grid.window, pixels.astype("uint8"))
    writer.finish()
    return path
