"""Ways to make test files and to run commands on them."""

import json
from pathlib import Path

import numpy as np
import pyogrio.raw
import rasterio
import rasterio.warp
import shapely
from rasterio.features import rasterize
from rasterio.transform import from_origin

from engine import cli
from engine.errors import Cancelled
from engine.models.catalogue import CATALOGUE
from engine.progress import Progress

CRS, WEST, NORTH = "EPSG:32631", 500_000, 5_000_000
TRANSFORM = from_origin(WEST, NORTH, 1, 1)
QUICK = ("--crop", 64, "--batch", 4, "--device", "cpu")
TINY = Path(__file__).parent / "format_1/run/model.safetensors"
"""A land-cover model a quarter as wide as the shipped one."""
CLASSES = [{"value": 0, "name": "field", "colour": "#00ff00"}, {"value": 255, "name": "Road", "colour": "#888888"}]


class Log(Progress):
    def __init__(self):
        self.notes, self.done = [], []

    def note(self, text):
        self.notes.append(text)

    def advance(self, done, detail=""):
        self.done.append(done)

    @property
    def json(self):
        (only,) = self.notes
        return json.loads(only)


class CancelAtHalf(Log):
    def advance(self, done, detail=""):
        if done >= 0.5:
            raise Cancelled


def run(command, *arguments, log=None):
    log = log or Log()
    log.result = cli.execute(command, [str(each) for each in arguments], log)
    return log


def shipped(task, tier="fast"):
    return CATALOGUE[f"{task}:{tier}"].path


def save(path, pixels, after=None, **profile):
    """`after` holds attributes to set on the open file."""
    pixels = pixels[None] if pixels.ndim == 2 else pixels
    count, height, width = pixels.shape
    profile = {"driver": "GTiff", "crs": CRS, "transform": TRANSFORM, **profile}
    path.parent.mkdir(parents=True, exist_ok=True)
    with rasterio.open(path, "w", count=count, height=height, width=width, dtype=pixels.dtype, **profile) as file:
        for name, value in (after or {}).items():
            setattr(file, name, value)
        file.write(pixels)
    return path


def read(path):
    with rasterio.open(path) as file:
        return file.read(1)


def iou(one, other):
    return (one & other).sum() / (one | other).sum()


def draw_roads(lines, shape, width=7):
    return rasterize([shapely.LineString(line).buffer(width / 2) for line in lines], shape, dtype="uint8")


def save_features(path, shapes, crs=CRS, layer=None, **columns):
    """`shapes` are in the pixel coordinates of the test grid."""

    def place(points):
        return np.column_stack(rasterio.warp.transform(CRS, crs, WEST + points[:, 0], NORTH - points[:, 1]))

    shapes = shapely.to_wkb(shapely.transform(np.array(shapes), place))
    values = [np.array(each, object) if isinstance(each[0], str) else np.array(each) for each in columns.values()]
    pyogrio.raw.write(path, shapes, values, list(columns), layer=layer, crs=crs, geometry_type="Unknown")
    return path


def read_layer(path, layer):
    meta, _, shapes, columns = pyogrio.raw.read(path, layer)
    return None if shapes is None else shapely.from_wkb(shapes), dict(zip(meta["fields"], columns, strict=True))


def make_dataset(folder, classes=CLASSES, shape=(96, 80), bands=3):
    """Bright stripes are the second class."""
    rng = np.random.default_rng(0)
    for split, count in (("train", 3), ("val", 1)):
        for number in range(count):
            stripes = np.broadcast_to((np.arange(shape[1]) + 9 * number) % 32 < 10, shape)
            image = (rng.integers(40, 70, (bands, *shape)) + 120 * stripes).astype("uint8")
            save(folder / split / "images" / f"{number}.tif", image)
            labels = np.where(stripes, classes[1]["value"], classes[0]["value"]).astype("uint8")
            save(folder / split / "labels" / f"{number}.png", labels, driver="PNG")
    (folder / "train/images/Thumbs.db").write_text("not an image")
    (folder / "classes.json").write_text(json.dumps({"classes": classes}), encoding="utf-8-sig")
    return folder
