"""A drawn village at 1 m, for the demo and the self-test, where there is no real image to hand."""

import math
from pathlib import Path

import numpy as np
import rasterio
import shapely
import shapely.affinity
from numpy.typing import NDArray
from rasterio.features import rasterize
from rasterio.transform import from_origin
from scipy.ndimage import gaussian_filter

ROOFS = ((205, 200, 195), (150, 90, 75), (120, 122, 130), (225, 222, 215))


def draw_scene(path: Path, side: int = 1024, seed: int = 0) -> None:
    rng = np.random.default_rng(seed)

    def texture(scale: float) -> NDArray[np.float64]:
        field = gaussian_filter(rng.standard_normal((side, side)), scale, truncate=3)
        return field / field.std()

    def mask(shapes: list[shapely.Geometry]) -> NDArray[np.bool_]:
        return rasterize(shapes, (side, side), dtype="uint8") > 0 if shapes else np.zeros((side, side), bool)

    def paint(where: NDArray[np.bool_], colour: tuple[int, ...], grain: NDArray[np.float64]) -> None:
        image[where] = colour + grain[where, None]

    lake = shapely.union_all(
        [shapely.Point(side * x, side * y).buffer(side * r) for x, y, r in ((0.9, 0.86, 0.15), (0.76, 0.93, 0.1))]
    )
    along = np.linspace(-20, side + 20, 60)
    roads = []
    for offset in range(70, int(side * 0.72), 150):
        bend = offset + 18 * np.sin(along / 110 + rng.uniform(0, 6))
        roads += [shapely.linestrings(along, bend), shapely.linestrings(bend - 25, along)]
    network = shapely.union_all(roads)

    houses = []
    for road in roads:
        for distance in np.arange(0, road.length - 1, 30):
            here, ahead = road.interpolate(distance), road.interpolate(distance + 1)
            angle, flank = math.atan2(ahead.y - here.y, ahead.x - here.x), rng.choice([-1, 1])
            plan = shapely.box(-rng.uniform(6, 9), 16 * flank, rng.uniform(6, 9), rng.uniform(25, 28) * flank)
            house = shapely.affinity.translate(shapely.affinity.rotate(plan, angle, (0, 0), True), here.x, here.y)
            if house.distance(network) > 12 and house.distance(lake) > 10 and rng.random() < 0.7:
                houses.append(house)

    grain, crowns = texture(0.6), texture(1.8)
    image = (96, 112, 72) + (5 * texture(10) + 5 * grain)[..., None]
    woods = (texture(28) + 0.15 * crowns > 0.1) & ~mask([network.buffer(9), *(each.buffer(6) for each in houses)])
    paint(woods, (52, 70, 44), 22 * (crowns - np.roll(crowns, (1, 1), (0, 1))) + 7 * grain)
    paint(mask([lake.buffer(12).buffer(-12)]), (30, 44, 54), grain)
    paint(mask([network.buffer(4)]), (140, 139, 138), 4 * grain)
    paint(mask([shapely.affinity.translate(each, -2, -3) for each in houses]), (28, 34, 34), grain)
    for number, roof in enumerate(ROOFS):
        paint(mask(houses[number :: len(ROOFS)]), roof, 4 * grain)

    pixels = gaussian_filter(image, (0.55, 0.55, 0)).clip(0, 255).astype(np.uint8).transpose(2, 0, 1)
    place = {"crs": "EPSG:32631", "transform": from_origin(500_000, 5_000_000, 1, 1)}
    with rasterio.open(path, "w", "GTiff", side, side, 3, dtype="uint8", compress="deflate", **place) as scene:
        scene.write(pixels)
