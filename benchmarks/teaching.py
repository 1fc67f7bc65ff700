"""Teaching from a few simulated labels, and how quickly the Teach panel answers.

The head's settings were chosen on other scenes: Dubai's training images and its val tiles 1 and 6, and the val split of
world-landcover.
"""

import statistics
import tempfile
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyogrio.raw
import rasterio.features
import shapely
from numpy.typing import NDArray
from PIL import Image
from scipy import ndimage
from sklearn.ensemble import RandomForestClassifier

from benchmarks.interfaces import in_qgis
from benchmarks.measure import DATA, job, mosaic
from engine.datasets.drawn_labels import VectorLabels, read_labels
from engine.defaults import SHIPPED
from engine.models import catalogue
from engine.models import file as model_file
from engine.progress import Progress
from engine.rasters.imagery import Imagery
from engine.rasters.options import ReadOptions
from engine.rasters.result import NODATA
from engine.runtimes.device import Device
from engine.training.teaching.picture import draw
from engine.training.teaching.teacher import Teacher

GROUPS = {"built": (1, 2), "open": (3, 5), "water": (4,)}
"""In alphabetical order, which is the order of the model's values."""
SQUARE_M = 16
ROUNDS, STROKES, STROKE_RADIUS = 5, 3, 16
CORRECTED = {
    "building": ("landcover", 1, ("east-asia-buildings", "guatemala-buildings", "vegas-buildings")),
    "water": ("landcover", 4, ("tropical-water",)),
    "road": ("roads", 2, ("south-asia-roads", "us-city-roads")),
}
"""The task, the value in the labels, and the sets of `abroad`."""
SCENES_OF_A_SET = 5

Mask = NDArray[np.bool_]


@dataclass(frozen=True)
class Scene:
    dataset: str
    stem: str
    split: str = "val"

    def __str__(self) -> str:
        return f"{Path(self.dataset).name} {self.stem}"

    @property
    def image(self) -> str:
        return str(next((DATA / self.dataset / self.split / "images").glob(f"{self.stem}.*")))

    @property
    def labels(self) -> NDArray[np.uint8]:
        return np.asarray(Image.open(next((DATA / self.dataset / self.split / "labels").glob(f"{self.stem}.*"))))


def teaching(folder: Path) -> None:
    if not (DATA / "abroad").is_dir():
        print(f"Not measured: there is no {DATA}.")
        return
    dubai = [Scene("dubai-landcover", f"tile{number}_part2") for number in (3, 4, 7, 8, 5)]
    three_classes(folder, dubai[:4])
    one_new_class(
        folder, [Scene("abroad/tropical-water", "0"), Scene("abroad/tropical-water", "1"), *dubai[:2], dubai[4]]
    )
    for name, (task, value, sets) in CORRECTED.items():
        scenes = [Scene(f"abroad/{each}", str(number)) for each in sets for number in range(SCENES_OF_A_SET)]
        corrections(folder, [each for each in scenes if _has(each, value)], task, name, value)


def teach_panel(folder: Path) -> None:
    laps = in_qgis(folder, [("teach", "", {"INPUT": mosaic(folder, 6000)})])
    views, strokes = laps[:-1][::2], laps[:-1][1::2]
    print(f"A new view of 1000 x 1000 px: {statistics.median(views):.2f} s, and at most {max(views):.2f} s")
    print(f"A stroke in it: {statistics.median(strokes):.2f} s, and at most {max(strokes):.2f} s")
    print(f"The longest that the window was busy: {laps[-1]:.2f} s")


def three_classes(folder: Path, scenes: Sequence[Scene], model: str = SHIPPED) -> None:
    shares = []
    for scene in scenes:
        truth = np.select([np.isin(scene.labels, values) for values in GROUPS.values()], [1, 2, 3])
        squares = [(each, name) for value, name in enumerate(GROUPS, 1) for each in _squares(scene, truth == value, 15)]
        drawn = rasterio.features.rasterize([each for each, _ in squares], truth.shape) > 0
        started = time.perf_counter()
        taught = _train(folder, scene, squares, start=model, only_drawn=True, minutes=0.5)
        took, scored, pixels = time.perf_counter() - started, (truth > 0) & ~drawn, np.asarray(Image.open(scene.image))
        shares.append((_map(folder, scene, taught) == truth)[scored].mean())
        forest = RandomForestClassifier(100, random_state=0).fit(pixels[drawn], truth[drawn])
        rival = forest.score(pixels[scored][::50], truth[scored][::50])
        print(f"Three classes, {scene}: {shares[-1]:.1%} right after {took:.0f} s (a random forest: {rival:.1%})")
    print(f"Three classes, mean: {np.mean(shares):.1%} right")


def one_new_class(folder: Path, scenes: Sequence[Scene], model: str = SHIPPED, value: int = 4) -> None:
    found = []
    for scene in scenes:
        truth, known = scene.labels == value, scene.labels != NODATA
        taught = _train(folder, scene, [(each, "new") for each in _squares(scene, truth, 10)], start=model)
        before, after = (_map(folder, scene, each) for each in (model, taught))
        new = after == model_file.load(Path(taught)).card.classes[-1].value
        found.append((_iou(new, truth, known), (after == before)[known & ~truth].mean()))
        print(f"One new class, {scene}: IoU {found[-1][0]:.2f}, and {found[-1][1]:.1%} of the rest unchanged")
    print("One new class, mean: IoU {:.2f}, and {:.1%} of the rest unchanged".format(*np.mean(found, 0)))


def corrections(folder: Path, scenes: Sequence[Scene], task: str, name: str, value: int, model: str = SHIPPED) -> None:
    start = model_file.load(catalogue.choose(model, task, Progress()).path)
    teacher = Teacher(start, model, Device(), Progress())
    means = np.mean([_rounds(folder, teacher, scene, name, value) for scene in scenes], 0)
    print(f"{name}, mean IoU of {len(scenes)} scenes, before and after each round:", *(f"{each:.3f}" for each in means))


def _rounds(folder: Path, teacher: Teacher, scene: Scene, name: str, value: int) -> list[float]:
    """A false alarm is painted as the class that the starting model gives the nearest other ground."""
    card, truth, known = teacher.start.card, scene.labels == value, scene.labels != NODATA
    names = {each.value: each.name for each in card.classes}
    strokes: list[tuple[shapely.Geometry, str]] = []
    with teacher.opened([(scene.image, ReadOptions())]) as (lattice,):
        head, scores, whole = None, [], lattice.imagery.grid.window
        while True:
            picture = draw(teacher.cache, lattice, whole, head, card.classes, Progress()).classes
            picture = np.asarray(Image.fromarray(picture).resize(truth.shape[::-1], Image.Resampling.NEAREST))
            found = np.isin(picture, [each for each in names if names[each] == name])
            if head is None:
                nearest = ndimage.distance_transform_edt(found | (picture == NODATA), return_indices=True)[1]
                other = picture[tuple(nearest)]
            scores.append(_iou(found, truth, known))
            if len(scores) > ROUNDS:
                return scores
            for shape, at in _on_largest_errors(truth & ~found, found & ~truth & known):
                strokes.append((shape, name if truth[at] else names[other[at]]))
            labels = read_labels(VectorLabels(_save(folder, scene, strokes), "name"), [lattice.imagery], card)
            fitted = teacher.teach(labels, [lattice], Progress())
            head = fitted.head if fitted else None


def _on_largest_errors(missed: Mask, false: Mask) -> list[tuple[shapely.Geometry, tuple[int, int]]]:
    """Each stroke is the part of one error around its thickest point."""
    thickness = np.maximum(*(ndimage.gaussian_filter(each.astype("f4"), 8) * each for each in (missed, false)))
    strokes: list[tuple[shapely.Geometry, tuple[int, int]]] = []
    rows, columns = np.ogrid[: len(missed), : missed.shape[1]]
    while len(strokes) < STROKES and thickness.any():
        row, column = divmod(int(thickness.argmax()), thickness.shape[1])
        distance = np.hypot(rows - row, columns - column)
        painted = (missed if missed[row, column] else false) & (distance <= STROKE_RADIUS)
        parts = (shapely.geometry.shape(each) for each, _ in rasterio.features.shapes(painted.view("u1"), painted))
        strokes.append((max(parts, key=shapely.area), (row, column)))
        thickness[distance <= 3 * STROKE_RADIUS] = 0
    return strokes


def _has(scene: Scene, value: int) -> bool:
    exists = any((DATA / scene.dataset / scene.split / "labels").glob(f"{scene.stem}.*"))
    return exists and bool((scene.labels == value).any())


def _iou(found: Mask, truth: Mask, known: Mask) -> float:
    return (found & truth).sum() / ((found | truth) & known).sum()


def _squares(scene: Scene, where: Mask, count: int) -> list[shapely.Geometry]:
    """At random places that are all of the class."""
    with Imagery(scene.image) as imagery:
        side = round(SQUARE_M / (imagery.pixel_size_m() or (1, 1))[0])
    free = np.argwhere(ndimage.minimum_filter(where, side, mode="constant"))
    tops, lefts = (np.random.default_rng(0).choice(free, count, replace=False) - side // 2).T
    return list(shapely.box(lefts, tops, lefts + side, tops + side))


def _save(folder: Path, scene: Scene, labels: Sequence[tuple[shapely.Geometry, str]]) -> str:
    with Imagery(scene.image) as imagery:
        grid, path = imagery.grid, folder / "labels.gpkg"
    shapes = shapely.to_wkb(shapely.transform([shape for shape, _ in labels], grid.to_map))
    path.unlink(missing_ok=True)
    crs = grid.crs.to_wkt() if grid.crs else "EPSG:3857"
    pyogrio.raw.write(
        path, shapes, [np.array([name for _, name in labels], object)], ["name"], geometry_type="Polygon", crs=crs
    )
    return str(path)


def _train(folder: Path, scene: Scene, labels: Sequence[tuple[shapely.Geometry, str]], **options: object) -> str:
    given = {"image": scene.image, "labels": _save(folder, scene, labels), "field": "name"}
    return str(job("train", model="gib-rss", out=tempfile.mkdtemp(dir=folder), **given, **options).model)


def _map(folder: Path, scene: Scene, model: str) -> NDArray[np.uint8]:
    job("predict", task="landcover", images=scene.image, model=model, out=folder / "map.tif")
    return np.asarray(Image.open(folder / "map.tif"))
