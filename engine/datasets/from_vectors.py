"""A dataset folder made from a user's rasters and vector labels, with whole polygons or blocks held out."""

import json
import math
from collections.abc import Sequence
from contextlib import closing
from dataclasses import asdict
from functools import partial
from pathlib import Path

import numpy as np
import rasterio
import shapely
from PIL import Image

from engine.datasets.drawn_labels import Drawn, Scene
from engine.datasets.holdout import SceneLabels
from engine.errors import DatasetError
from engine.inference.tile_reader import read_tile
from engine.inference.tiles import Tile, scales, spans
from engine.models.card import ModelCard
from engine.parallel import ordered_map
from engine.progress import Progress
from engine.rasters.features import Burner
from engine.rasters.levels import CHIP_TAG
from engine.rasters.placing import Geometries
from engine.rasters.result import NODATA

CHIP = 512
MAX_CHIPS = 400

_Chip = tuple[Scene, SceneLabels, Burner | None, Tile]


def write_dataset(
    labels: Drawn,
    card: ModelCard,
    pixel_size_m: float | None,
    folder: Path,
    progress: Progress,
    undrawn: Sequence[Burner] = (),
    max_chips: int = MAX_CHIPS,
) -> None:
    """`card` gives the bands and the default pixel size. `undrawn` has more labels for each scene's `train`."""
    # Finer imagery is reduced to what the starting model knows.
    native = min(math.sqrt(math.prod(scene.pixel_size_m)) for scene in labels.scenes)
    target = pixel_size_m or round(max(native, card.pixel_size_m[0]), 3)
    held_out = labels.held_out()
    for split, most in (("train", max_chips), ("val", max_chips // 8)):
        chips = [
            (scene, held, undrawn[number] if undrawn else None, tile)
            for number, (scene, held) in enumerate(zip(labels.scenes, held_out, strict=True))
            for tile in _tiles(scene, held.polygons(split), target)
        ]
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
    scheme = {"pixel_size_m": target, "ignore": NODATA, "classes": [asdict(each) for each in labels.classes.classes]}
    (folder / "classes.json").write_text(json.dumps(scheme, indent=2, ensure_ascii=False), encoding="utf-8")


def _tiles(scene: Scene, polygons: Geometries, target: float) -> list[Tile]:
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


def _write_chip(card: ModelCard, dataset: Path, split: str, numbered: tuple[int, _Chip]) -> bool:
    number, (scene, labelled, undrawn, tile) = numbered
    folder, stem = dataset / split, f"{number:04}"
    rows, columns = tile.rows, tile.columns
    image = read_tile(scene.imagery, tile, np.round(card.mean).astype(np.uint8))
    window = tile.extent
    # The margin is context. Its labels belong to the neighbouring chips.
    centre = np.zeros((len(rows.read), len(columns.read)), bool)
    centre[rows.keep_in_read, columns.keep_in_read] = image.valid
    labels = labelled.read(split, window, (rows.size, columns.size))
    if scene.roads:
        labels |= scene.roads.read(window, (rows.size, columns.size))  # no-data has every bit set already
    if undrawn and split == "train":
        labels = np.where(labels == NODATA, undrawn.read(window, (rows.size, columns.size)), labels)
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
