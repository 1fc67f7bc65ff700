"""What each source's labels really say, as a set of the seven classes for each pixel: one bit a class."""

import json
import re
import warnings

import numpy as np
import rasterio
import rasterio.features
import rasterio.warp
from numpy.typing import NDArray
from scipy import ndimage

from recipes.sources import CLASSES, Source

Sets = NDArray[np.uint8]

BITS = 1 << np.arange(len(CLASSES), dtype=np.uint8)
BUILDING, ROAD, LOW, WATER, BARE, TREE, PAVED = BITS
ANYTHING = np.uint8(127)
BLOCK = ANYTHING ^ WATER ^ ROAD
"""What Dubai's building label holds: a whole block, with its yards and gardens."""
NAMED = {
    "building": BUILDING, "road": ROAD, "vegetation": LOW | TREE, "water": WATER, "land": BARE | PAVED,
    "background": ANYTHING ^ ROAD,
}  # fmt: skip
SCENES = {
    "agricultural": LOW | BARE | TREE | ROAD,
    "airplane": PAVED | BUILDING | LOW | BARE,
    "baseballdiamond": ANYTHING ^ WATER,
    "beach": WATER | BARE,
    "chaparral": LOW | BARE | TREE,
    "forest": TREE | LOW,
    "freeway": ROAD | LOW | BARE | TREE,
    "golfcourse": ANYTHING ^ BUILDING ^ ROAD,
    "harbor": WATER | PAVED | BUILDING,
    "overpass": ROAD | LOW | BARE | TREE,
    "parkinglot": PAVED | TREE | LOW,
    "river": WATER | TREE | LOW | BARE,
    "runway": PAVED | ROAD | LOW | BARE,
}
"""What a UC Merced chip of each scene can hold."""


def known_classes(source: Source, pixels: NDArray[np.uint8], metres: float) -> Sets:
    sets = _as_labelled(source, pixels.shape[1:])
    if source.group == "dubai":
        sets[sets == BUILDING] = BLOCK
    if source.dataset == "massachusetts-landcover":  # the other tiles hold the usual width, which is about right
        _open_road_edges(sets)
    if source.group in ("vegas", "shanghai"):
        _widen_centrelines(sets, pixels, metres)
    if scene := re.fullmatch(r"usa_([a-z]+)\d+", source.image.stem):
        _narrow(sets, SCENES.get(scene[1], ANYTHING))
    if source.dataset.startswith("world") and source.image.stem.startswith("france"):
        _narrow(sets, _from_infrared_and_height(source, pixels))
    if source.group in ("roofs", "towns"):
        _part_roofs(sets, source)
    for square in source.squares:
        _narrow(sets[square.rows, square.columns], np.uint8(1 << square.index))
    return sets


def near(mask: NDArray[np.bool_], pixels: float) -> NDArray[np.bool_]:
    offsets = np.arange(-int(pixels), int(pixels) + 1)
    return ndimage.binary_dilation(mask, np.hypot(offsets[:, None], offsets) <= pixels)


def _narrow(sets: Sets, to: Sets | np.uint8) -> None:
    """Never against a label."""
    np.copyto(sets, sets & to, where=sets & to > 0)


def _as_labelled(source: Source, shape: tuple[int, ...]) -> Sets:
    if not source.label:
        return np.full(shape, ANYTHING)
    scheme, table = json.loads((source.data / source.dataset / "classes.json").read_bytes()), np.full(256, ANYTHING)
    for each in scheme["classes"] + scheme.get("partial", []):
        table[each["value"]] = sum(NAMED[name] for name in each.get("any_of") or [each["name"]])
    with warnings.catch_warnings(action="ignore"), rasterio.open(source.label) as label:
        return table[label.read(1)]


def _open_road_edges(sets: Sets) -> None:
    """Centrelines that were drawn 7 m wide do not know where a road ends."""
    road = sets == ROAD
    sets[near(road, 1) & ~road] |= ROAD
    sets[near(~road, 1) & road] = ANYTHING ^ BUILDING ^ WATER


def _widen_centrelines(sets: Sets, pixels: NDArray[np.uint8], metres: float) -> None:
    """Ground of the centreline's own colour is road beside it, and may be road farther out."""
    road = sets == ROAD
    if not road.any():
        return
    distance, (rows, columns) = ndimage.distance_transform_edt(~road, metres, return_indices=True)
    colour = ndimage.gaussian_filter(pixels.astype(np.float32), (0, 1, 1))
    weight = ndimage.gaussian_filter(road.astype(np.float32), 6).clip(1e-6)
    own = (ndimage.gaussian_filter(colour * road, (0, 6, 6)) / weight)[:, rows, columns]
    alike = np.abs(colour - own).max(0) < 4 + 0.12 * own.mean(0)
    alike = ndimage.binary_propagation(road, mask=ndimage.binary_opening(alike, iterations=2) | road)
    sets[near(alike, 2) & (distance < 14)] |= ROAD
    sets[alike & (distance < 3)] = ROAD


def _from_infrared_and_height(source: Source, pixels: NDArray[np.uint8]) -> Sets:
    with rasterio.open(source.data / "france-infrared-and-height" / source.image.name) as extra:
        infrared, height = extra.read(out_shape=(2, *pixels.shape[1:])).astype(np.float32)
    red, height = ndimage.uniform_filter(pixels[0].astype(np.float32), 2), height * 0.2
    ndvi = (infrared - red) / (infrared + red + 1)
    sets = np.full(red.shape, ANYTHING)
    if any(CLASSES[each.index] == "water" for each in source.squares):
        return sets  # heights over water are noise
    for found, classes in (
        (height < 0.8, ANYTHING ^ BUILDING ^ TREE),
        ((height < 0.8) & (ndvi > 0.1), LOW),
        ((height > 3) & (ndvi > 0.1), TREE),
        ((height > 2.5) & (ndvi < -0.1), BUILDING | ROAD | WATER),
    ):
        sets[~near(~found, 2)] = classes
    return sets


def _part_roofs(sets: Sets, source: Source) -> None:
    """Leave a gap between neighbours that is as wide as a cell of logits."""
    roofs = ndimage.label(sets == BUILDING)[0]
    outlines = source.data / source.dataset / "footprints" / f"{source.image.stem.rpartition('_')[0]}.geojson"
    if outlines.exists():
        layer = json.loads(outlines.read_bytes())
        crs = layer.get("crs", {}).get("properties", {}).get("name", "OGC:CRS84")
        with rasterio.open(source.image) as image:
            shapes = rasterio.warp.transform_geom(crs, image.crs, [each["geometry"] for each in layer["features"]])
            numbered = [(shape, number) for number, shape in enumerate(shapes, 1)]
            roofs = rasterio.features.rasterize(numbered, image.shape, transform=image.transform, dtype="int32")
    highest = ndimage.maximum_filter(roofs, 4)
    lowest = ndimage.minimum_filter(np.where(roofs > 0, roofs, 1 << 30), 4)
    sets[(lowest < highest) & (sets == BUILDING)] = BARE | PAVED
