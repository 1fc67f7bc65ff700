"""A dataset folder made from a user's rasters and vector labels, with whole polygons or blocks held out."""

import colorsys
import json
import math
import unicodedata
from collections.abc import Sequence
from contextlib import ExitStack, closing
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path

import numpy as np
import rasterio
import shapely
from PIL import Image
from rasterio.windows import Window

from engine.datasets.holdout import SceneLabels, hold_out
from engine.errors import DatasetError
from engine.inference.tile_reader import read_tile
from engine.inference.tiles import Tile, scales, spans
from engine.models.card import ROAD_CLASSES, MapClass, ModelCard, name_key
from engine.parallel import ordered_map
from engine.progress import Progress
from engine.rasters.area import read_area
from engine.rasters.features import Burner, Features, as_surfaces, buffered, frame_of, read_features
from engine.rasters.imagery import Imagery
from engine.rasters.levels import CHIP_TAG
from engine.rasters.options import ReadOptions
from engine.rasters.placing import Geometries, clipped
from engine.rasters.result import NODATA

CHIP = 512
MAX_CHIPS = 400
CORRIDOR_M = 25
"""With no area, the ground this near a road line is taken to have no other road."""


@dataclass(frozen=True)
class VectorLabels:
    images: Sequence[tuple[str, ReadOptions]]
    labels: str
    field: str | None
    width_m: float
    area: str | None


@dataclass(frozen=True)
class _Scene:
    imagery: Imagery
    features: Features
    pixel_size_m: tuple[float, float]
    roads: Burner | None
    """For a road model. Its labels then say only where the roads are known."""


def write_dataset(
    given: VectorLabels, card: ModelCard, pixel_size_m: float | None, folder: Path, progress: Progress
) -> None:
    """`card` gives the task, the bands, the default pixel size and the colours of classes that it knows."""
    roads = card.task == "roads"
    with ExitStack() as stack:
        scenes = []
        for source, options in given.images:
            # All stay open, and a process may have as few as 256 files.
            imagery = stack.enter_context(Imagery(source, options, card.bands, one_handle=True))
            size = imagery.pixel_size_m() or (pixel_size_m or card.pixel_size_m[1],) * 2
            features = _labels_on(imagery, given, roads)
            scenes.append(_Scene(imagery, features, size, _surfaces(features, given.width_m, size) if roads else None))
        scenes = [scene for scene in scenes if len(scene.features.geometries)]
        if not scenes:
            raise DatasetError("None of the labels lies on the imagery. Check both, and their coordinate systems.")
        # Finer imagery is reduced to what the starting model knows.
        native = min(math.sqrt(math.prod(scene.pixel_size_m)) for scene in scenes)
        target = pixel_size_m or round(max(native, card.pixel_size_m[0]), 3)
        classes = ROAD_CLASSES if roads else _classes(scenes, card)
        if roads and not given.area:
            progress.note(f"With no area, ground within {CORRIDOR_M} m of the lines is taken to have no other road.")
        labelled = _road_areas(scenes, given.area) if roads else _cover_labels(scenes, classes)

        for split in ("train", "val"):
            chips = [
                (scene, labels, tile)
                for scene, labels in zip(scenes, labelled, strict=True)
                for tile in _tiles(scene, labels.polygons(split), target)
            ]
            most = MAX_CHIPS if split == "train" else MAX_CHIPS // 8
            if len(chips) > most:
                progress.note(f"Using {most} of the {len(chips):,} labelled squares for {split}.")
                chips = [chips[index] for index in sorted(np.random.default_rng(0).choice(len(chips), most, False))]
            written, write = 0, partial(_write_chip, card, folder, split)
            with closing(ordered_map(write, enumerate(chips))) as outcomes:
                for outcome in outcomes:
                    written += outcome
                    progress.advance(0)
            if not written:
                raise DatasetError(
                    "The labels cover too little imagery to train on and to score. Draw more, or larger ones."
                )
    scheme = {"pixel_size_m": target, "ignore": NODATA, "classes": [asdict(each) for each in classes]}
    (folder / "classes.json").write_text(json.dumps(scheme, indent=2, ensure_ascii=False), encoding="utf-8")
    progress.note(f"Classes: {', '.join(f'{each.value} {each.name}' for each in classes)}. Pixels of {target:g} m.")


def _labels_on(imagery: Imagery, given: VectorLabels, roads: bool) -> Features:
    features = read_features(given.labels, imagery.grid, None if roads else given.field)
    if 0 <= features.dimension < (1 if roads else 2):
        raise DatasetError(f"{given.labels} has no {'lines' if roads else 'polygons'}. Choose another layer of labels.")
    if not roads and features.labels is None:
        raise DatasetError(f"Name the field that holds each polygon's class: one of {features.field_names}.")
    wanted = shapely.intersects(features.geometries, frame_of(imagery.grid))
    wanted &= shapely.get_dimensions(features.geometries) >= (1 if roads else 2)
    return features.where(wanted if features.labels is None else wanted & (features.labels != ""))


def _labels(scene: _Scene) -> list[str]:
    return [] if scene.features.labels is None else scene.features.labels.tolist()


def _classes(scenes: Sequence[_Scene], card: ModelCard) -> tuple[MapClass, ...]:
    """Numbers keep their values. Names are numbered from 1, in alphabetical order."""
    spelled = {name_key(label): label for scene in reversed(scenes) for label in reversed(_labels(scene))}
    if not 2 <= len(spelled) <= 64:
        shown = ", ".join(sorted(spelled.values())[:5])
        raise DatasetError(
            f"Training needs 2 to 64 classes, and the labels have {len(spelled)} ({shown}). Check the field."
        )
    if all(key.isdecimal() and key == str(int(key)) and int(key) < NODATA for key in spelled):
        values = {key: int(key) for key in sorted(spelled, key=int)}
    else:
        values = {key: number for number, key in enumerate(sorted(spelled, key=alphabetical), 1)}
    known = {name_key(each.name): each.colour for each in card.classes}
    return tuple(MapClass(value, spelled[key], known.get(key) or _colour(value)) for key, value in values.items())


def alphabetical(key: str) -> tuple[str, str]:
    """Accented letters go with their plain ones, not after z."""
    return "".join(letter for letter in unicodedata.normalize("NFD", key) if not unicodedata.combining(letter)), key


def _colour(number: int) -> str:
    """Hues a golden angle apart stay distinct however many there are."""
    return "#" + bytes(round(255 * each) for each in colorsys.hsv_to_rgb((number * 0.382 - 0.4) % 1, 0.7, 0.9)).hex()


def _cover_labels(scenes: Sequence[_Scene], classes: Sequence[MapClass]) -> list[SceneLabels]:
    value_of = {name_key(each.name): each.value for each in classes}
    shapes = [clipped(scene.features.geometries, frame_of(scene.imagery.grid)) for scene in scenes]
    values = [np.array([value_of[name_key(label)] for label in _labels(scene)], np.uint8) for scene in scenes]
    return hold_out(shapes, values)


def _surfaces(features: Features, width_m: float, pixel_size_m: tuple[float, float]) -> Burner:
    surfaces = as_surfaces(features.geometries, width_m, pixel_size_m)
    return Burner(surfaces, np.ones(len(surfaces), np.uint8), 0)


def _road_areas(scenes: Sequence[_Scene], area: str | None) -> list[SceneLabels]:
    areas = [
        read_area(area, scene.imagery.grid)
        if area
        else shapely.union_all(buffered(scene.features.geometries, CORRIDOR_M, scene.pixel_size_m))
        & frame_of(scene.imagery.grid)
        for scene in scenes
    ]
    return hold_out([np.array([each]) for each in areas], [np.zeros(1, np.uint8)] * len(areas), blocks=20)


def _tiles(scene: _Scene, polygons: Geometries, target: float) -> list[Tile]:
    if not len(polygons):
        return []
    grid, (down, across) = scene.imagery.grid, scales(scene.pixel_size_m, (target, target))
    rows = spans(range(grid.height), grid.height, down, centre=CHIP)
    columns = spans(range(grid.width), grid.width, across, centre=CHIP)
    # Only near the labels: a mosaic may have millions of squares.
    left, top, right, bottom = shapely.total_bounds(polygons)
    rows = [span for span in rows if span.keep.stop > top and span.keep.start < bottom]
    columns = [span for span in columns if span.keep.stop > left and span.keep.start < right]
    (tops, bottoms), (lefts, rights) = (
        np.transpose([(span.keep.start, span.keep.stop) for span in each]) for each in (rows, columns)
    )
    squares = shapely.box(lefts, tops[:, None], rights, bottoms[:, None]).ravel()
    touched = np.unique(shapely.STRtree(squares).query(polygons, "intersects")[1])
    return [Tile(rows[each // len(columns)], columns[each % len(columns)]) for each in touched]


def _write_chip(card: ModelCard, dataset: Path, split: str, chip: tuple[int, tuple[_Scene, SceneLabels, Tile]]) -> bool:
    number, (scene, labelled, tile) = chip
    folder, stem = dataset / split, f"{number:04}"
    rows, columns = tile.rows, tile.columns
    image = read_tile(scene.imagery, tile, np.round(card.mean).astype(np.uint8))
    window = Window(columns.read.start, rows.read.start, len(columns.read), len(rows.read))
    # The margin is context. Its labels belong to the neighbouring chips.
    centre = np.zeros((window.height, window.width), bool)
    centre[rows.keep_in_read, columns.keep_in_read] = image.valid
    labels = labelled.read(split, window, (rows.size, columns.size))
    if scene.roads:
        labels |= scene.roads.read(window, (rows.size, columns.size))  # no-data has every bit set already
    labels[~np.asarray(Image.fromarray(centre).resize(labels.shape[::-1]))] = NODATA
    if (labels == NODATA).all():
        return False
    for part in ("images", "labels"):
        (folder / part).mkdir(parents=True, exist_ok=True)
    Image.fromarray(labels).save(folder / "labels" / f"{stem}.png", compress_level=1)
    with rasterio.open(
        folder / "images" / f"{stem}.tif", "w", "GTiff", columns.size, rows.size, len(card.bands), dtype="uint8",
        photometric="minisblack",
    ) as file:  # fmt: skip
        file.write(image.pixels)
        file.descriptions = card.bands
        file.update_tags(**{CHIP_TAG: "YES"})
    return True
