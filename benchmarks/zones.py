"""The time and memory of the jobs that measure a finished map."""

from pathlib import Path

import numpy as np
import pyogrio.raw
import rasterio
import shapely

from benchmarks.measure import command, job, mosaic

SIDE, PARCELS = 4096, 100_000


def zones(folder: Path) -> None:
    cover, confidence, parcels = folder / "zones-cover.tif", folder / "zones-confidence.tif", folder / "parcels.gpkg"
    job("predict", task="landcover", images=mosaic(folder, SIDE), out=cover, confidence=confidence, model="fast")
    with rasterio.open(cover) as raster:
        bounds, crs = raster.bounds, raster.crs.to_wkt()
    centres = shapely.multipoints(np.random.default_rng(0).uniform(bounds[:2], bounds[2:], (PARCELS, 2)))
    cells = shapely.get_parts(shapely.voronoi_polygons(centres)) & shapely.box(*bounds)
    pyogrio.raw.write(
        parcels, shapely.to_wkb(cells), [np.arange(PARCELS)], ["parcel"], crs=crs, geometry_type="Polygon"
    )
    for name, *arguments in (("zones", parcels), ("footprints", "--confidence", confidence), ("sample",)):
        cost = command(str(name), cover, *arguments, "--out", folder / f"{name}.gpkg")
        features = pyogrio.read_info(folder / f"{name}.gpkg", 0)["features"]
        print(f"{name}, {SIDE}² pixels, {features:,} features: {cost.seconds:.1f} s, {cost.megabytes:.0f} MB")
