"""A dataset folder made from a user's rasters and vector labels, with whole polygons or blocks held out."""

import colorsys
import json
import math
import unicodedata
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np
import rasterio
import shapely
from numpy.typing import NDArray
from PIL import Image
from rasterio.windows import Window

from engine.errors import Refusal
from engine.inference.tile_reader import read_tile
from engine.inference.tiles import Tile, Tiling, scales, spans
from engine.models.card import ROAD_CLASSES, MapClass, ModelCard, name_key
from engine.progress import Progress
from engine.rasters.area import read_area
from engine.rasters.features import Burner, Features, Geometries, buffered, frame_of, read_features
from engine.rasters.imagery import Imagery
from engine.rasters.options import ReadOptions
from engine.rasters.result import NODATA
from engine.training.holdout import hold_out

CHIP = 512
MOST_CHIPS = 400
CORRIDOR_M = 25
"""With no area, the ground this near a road line is taken to have no other road."""


@dataclass(frozen=True)
class OwnLabels:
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


def write_dataset(
    given: OwnLabels, card: ModelCard, pixel_size_m: float | None, folder: Path, progress: Progress
) -> None:
    """`card` gives the task, the bands, the default pixel size and the colours of classes that it knows."""
    roads = card.task == "roads"
    with ExitStack() as stack:
        scenes = []
        for source, options in given.images:
            imagery = stack.enter_context(Imagery(source, options, card.bands))
            size = imagery.pixel_size_m() or (pixel_size_m or card.pixel_size_m[1],) * 2
            scenes.append(_Scene(imagery, _labels_on(imagery, given, roads), size))
        scenes = [scene for scene in scenes if len(scene.features.geometries)]
        if not scenes:
            raise Refusal("None of the labels lies on the imagery. Check both, and their coordinate systems.")
        # Finer imagery is reduced to what the starting model knows.
        native = min(math.sqrt(math.prod(scene.pixel_size_m)) for scene in scenes)
        target = pixel_size_m or round(max(native, card.pixel_size_m[0]), 3)
        classes = ROAD_CLASSES if roads else _classes(scenes, card)
        if roads and not given.area:
            progress.note(f"With no area, ground within {CORRIDOR_M} m of the lines is taken to have no other road.")
        burners = _road_burners(scenes, given) if roads else _cover_burners(scenes, classes)

        for split in ("train", "val"):
            chips = [
                (scene, burner, tile)
                for scene, burner in zip(scenes, burners[split], strict=True)
                for tile in _tiles(scene, burner, target)
            ]
            most = MOST_CHIPS if split == "train" else MOST_CHIPS // 8
            if len(chips) > most:
                progress.note(f"Using {most} of the {len(chips):,} labelled squares for {split}.")
                chips = [chips[index] for index in sorted(np.random.default_rng(0).choice(len(chips), most, False))]
            written = 0
            for number, chip in enumerate(chips):
                written += _write_chip(*chip, card, folder / split, f"{number:04}")
                progress.advance(0)
            if not written:
                raise Refusal(
                    "The labels cover too little imagery to train on and to score. Draw more, or larger ones."
                )
    scheme = {"pixel_size_m": target, "ignore": NODATA, "classes": [asdict(each) for each in classes]}
    (folder / "classes.json").write_text(json.dumps(scheme, indent=2, ensure_ascii=False), encoding="utf-8")
    progress.note(f"Classes: {', '.join(f'{each.value} {each.name}' for each in classes)}. Pixels of {target:g} m.")


def _labels_on(imagery: Imagery, given: OwnLabels, roads: bool) -> Features:
    features = read_features(given.labels, imagery.grid, None if roads else given.field)
    if 0 <= features.dimension < (1 if roads else 2):
        raise Refusal(f"{given.labels} has no {'lines' if roads else 'polygons'}. Choose another layer of labels.")
    if not roads and features.labels is None:
        raise Refusal(f"Name the field that holds each polygon's class: one of {features.field_names}.")
    wanted = shapely.intersects(features.geometries, frame_of(imagery.grid))
    return features.where(wanted if features.labels is None else wanted & (features.labels != ""))


def _labels(scene: _Scene) -> list[str]:
    return [] if scene.features.labels is None else scene.features.labels.tolist()


def _classes(scenes: Sequence[_Scene], card: ModelCard) -> tuple[MapClass, ...]:
    """Numbers keep their values. Names are numbered from 1, in alphabetical order."""
    spelled = {name_key(label): label for scene in reversed(scenes) for label in reversed(_labels(scene))}
    if not 2 <= len(spelled) <= 64:
        shown = ", ".join(sorted(spelled.values())[:5])
        raise Refusal(f"Training needs 2 to 64 classes, and the labels have {len(spelled)} ({shown}). Check the field.")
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


def _cover_burners(scenes: Sequence[_Scene], classes: Sequence[MapClass]) -> dict[str, list[Burner]]:
    value_of = {name_key(each.name): each.value for each in classes}
    shapes = [scene.features.geometries & frame_of(scene.imagery.grid) for scene in scenes]
    values = [np.array([value_of[name_key(label)] for label in _labels(scene)], np.uint8) for scene in scenes]
    return {
        split: [Burner.small_on_top(*part, NODATA) for part in parts]
        for split, parts in hold_out(shapes, values).items()
    }


def _road_burners(scenes: Sequence[_Scene], given: OwnLabels) -> dict[str, list[Burner]]:
    surfaces: list[Geometries] = []
    areas: list[Geometries] = []
    for scene in scenes:
        shapes, size = scene.features.geometries, scene.pixel_size_m
        surfaces.append(shapes if scene.features.dimension == 2 else buffered(shapes, given.width_m / 2, size))
        if given.area:
            areas.append(np.array([read_area(given.area, scene.imagery.grid)]))
        else:
            areas.append(
                np.array([shapely.union_all(buffered(shapes, CORRIDOR_M, size)) & frame_of(scene.imagery.grid)])
            )
    burners: dict[str, list[Burner]] = {}
    for split, parts in hold_out(areas, [np.zeros(1, np.uint8)] * len(areas), blocks=20).items():
        for surface, (blocks, zeros) in zip(surfaces, parts, strict=True):
            road, block = shapely.STRtree(blocks).query(surface, "intersects")
            roads = surface[road] & blocks[block]
            roads = roads[shapely.area(roads) > 0]
            values = np.append(zeros, np.ones(len(roads), np.uint8))
            burners.setdefault(split, []).append(Burner(np.append(blocks, roads), values, NODATA))
    return burners


def _tiles(scene: _Scene, burner: Burner, target: float) -> list[Tile]:
    if not len(burner.values):
        return []
    grid, (down, across) = scene.imagery.grid, scales(scene.pixel_size_m, (target, target))
    rows = spans(range(grid.height), grid.height, down, core=CHIP)
    columns = spans(range(grid.width), grid.width, across, core=CHIP)
    # Only near the labels: a mosaic may have millions of squares.
    left, top, right, bottom = shapely.total_bounds(burner.tree.geometries)
    rows = [span for span in rows if span.keep.stop > top and span.keep.start < bottom]
    columns = [span for span in columns if span.keep.stop > left and span.keep.start < right]
    return [tile for tile in Tiling(rows, columns) if burner.touches(tile.keep)]


def _write_chip(scene: _Scene, burner: Burner, tile: Tile, card: ModelCard, folder: Path, stem: str) -> bool:
    rows, columns = tile.rows, tile.columns
    image = read_tile(scene.imagery, tile, np.round(card.mean).astype(np.uint8))
    window = Window(columns.read.start, rows.read.start, len(columns.read), len(rows.read))
    # The margin is context. Its labels belong to the neighbouring chips.
    core = np.zeros((window.height, window.width), bool)
    core[rows.keep_in_read, columns.keep_in_read] = image.valid
    labels: NDArray[np.uint8] = burner.read(window, (rows.size, columns.size))
    labels[~np.asarray(Image.fromarray(core).resize(labels.shape[::-1]))] = NODATA
    if (labels == NODATA).all():
        return False
    for part in ("images", "labels"):
        (folder / part).mkdir(parents=True, exist_ok=True)
    Image.fromarray(labels).save(folder / "labels" / f"{stem}.png", compress_level=1)
    with rasterio.open(
        folder / "images" / f"{stem}.tif", "w", "GTiff", columns.size, rows.size, len(card.bands), dtype="uint8",
        photometric="minisblack",
    ) as chip:  # fmt: skip
        chip.write(image.pixels)
        chip.descriptions = card.bands
    return True
