"""A dataset folder for each group of sources, with seven classes and every set of them as a partial label."""

import json
from pathlib import Path

import numpy as np
from PIL import Image

from recipes.labels import ANYTHING, Sets
from recipes.sources import CLASSES, COLOURS, PIXEL_SIZES, Source

VALUES = np.arange(128, dtype=np.uint8) + 128
"""Each set's label value."""
VALUES[1 << np.arange(len(CLASSES))] = range(1, len(CLASSES) + 1)


def add_image(source: Source, sets: Sets, out: Path) -> None:
    add_sample(out / source.group, source.name + source.image.suffix, source.image.read_bytes(), sets)
    if source.dataset in PIXEL_SIZES or not (out / source.group / "classes.json").exists():
        describe(out / source.group, PIXEL_SIZES.get(source.dataset))


def add_sample(folder: Path, name: str, image: bytes, sets: Sets) -> None:
    images, labels = (folder / "train" / part for part in ("images", "labels"))
    for each in (images, labels):
        each.mkdir(parents=True, exist_ok=True)
    (images / name).write_bytes(image)
    Image.fromarray(VALUES[sets]).save((labels / name).with_suffix(".png"), compress_level=1)


def describe(folder: Path, pixel_size_m: float | None) -> None:
    (folder / "classes.json").write_text(json.dumps(_scheme(pixel_size_m)), encoding="utf-8")


def read_sets(source: Source, folder: Path) -> Sets:
    sets = np.zeros(256, np.uint8)
    sets[VALUES] = range(len(VALUES))
    return sets[np.asarray(Image.open(folder / source.group / "train" / "labels" / f"{source.name}.png"))]


def _scheme(pixel_size_m: float | None) -> dict[str, object]:
    sets = {each: [name for index, name in enumerate(CLASSES) if each >> index & 1] for each in range(1, ANYTHING)}
    return {
        "pixel_size_m": pixel_size_m,
        "ignore": int(VALUES[ANYTHING]),
        "classes": [{"value": n + 1, "name": name, "colour": COLOURS[n]} for n, name in enumerate(CLASSES)],
        "partial": [{"value": int(VALUES[each]), "any_of": names} for each, names in sets.items() if len(names) > 1],
    }
