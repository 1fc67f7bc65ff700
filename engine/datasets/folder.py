"""A dataset folder: DIR/SPLIT/{images,labels}/STEM.* and DIR/classes.json."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from rasterio.io import DatasetReader
from rasterio.windows import Window, subdivide

from engine.datasets.scheme import LabelScheme
from engine.errors import Refusal
from engine.rasters.bands import COLOURS
from engine.rasters.imagery import Imagery, Levels, Patch
from engine.rasters.options import ReadOptions
from engine.rasters.source import open_raster, reading

RASTER_SUFFIXES = {".tif", ".tiff", ".png", ".jpg", ".jpeg", ".jp2", ".vrt", ".img", ".bmp", ".webp"}
CENSUS_CELL = 128
"""Side of the squares in which labels are counted, so that a crop can be aimed at a class."""


@dataclass(frozen=True)
class Sample:
    image: Path
    label: Path
    options: ReadOptions
    bands: Sequence[str]
    levels: Levels
    shape: tuple[int, int]
    pixel_size_m: float | None
    census: NDArray[np.int32]
    """[cell rows, cell columns, the scheme's label values in order]: pixel counts."""

    def open(self) -> Imagery:
        return Imagery(str(self.image), self.options, self.bands, self.levels)

    def read_labels(self, window: Window | None = None) -> NDArray[np.uint8]:
        with open_raster(self.label) as label:
            return _label_values(label, window).astype(np.uint8)

    def read(self, window: Window | None = None) -> tuple[Patch, NDArray[np.uint8]]:
        with self.open() as imagery:
            return imagery.read(window), self.read_labels(window)


@dataclass(frozen=True)
class Split:
    name: str
    """The dataset folder's name."""
    scheme: LabelScheme
    samples: list[Sample]


def read_split(folder: Path, split: str, bands: Sequence[str] = COLOURS) -> Split:
    """Check every file of the split, and refuse at the first that is wrong."""
    scheme = LabelScheme.read(folder / "classes.json")
    images, labels = (rasters_by_stem(folder / split / part) for part in ("images", "labels"))
    if not images:
        raise Refusal(f"There are no images in {folder / split / 'images'}. Add some, or name another folder.")
    for stem, image in images.items():
        if stem not in labels:
            raise Refusal(f"{image} has no label. Add {stem}.png or {stem}.tif to {folder / split / 'labels'}.")
    samples = [_sample(image, labels[stem], scheme, bands) for stem, image in images.items()]
    return Split(folder.resolve().name, scheme, samples)


def rasters_by_stem(folder: Path) -> dict[str, Path]:
    found: dict[str, Path] = {}
    for path in sorted(folder.glob("[!.]*")):
        if path.suffix.lower() in RASTER_SUFFIXES and found.setdefault(path.stem, path) != path:
            raise Refusal(f"{found[path.stem]} and {path.name} have the same name. Remove one.")
    return found


def _label_values(label: DatasetReader, window: Window | None) -> NDArray:
    with reading(label):
        values = label.read(window=window)[:3]
    if len(values) == 3 and (values != values[0]).any():
        raise Refusal(f"{label.name} is a colour picture. Save labels as one band of class values.")
    return values[0]


def _sample(image: Path, label_path: Path, scheme: LabelScheme, bands: Sequence[str]) -> Sample:
    with Imagery(str(image), wanted=bands) as imagery, open_raster(label_path) as label:
        grid = imagery.grid
        if label.shape != (grid.height, grid.width):
            raise Refusal(
                f"{label_path} is {label.width} x {label.height} pixels, but its image is "
                f"{grid.width} x {grid.height}. Save both at one size."
            )
        # A file that was cut short fails at its end.
        imagery.read(Window(grid.width - 1, grid.height - 1, 1, 1))
        measured = imagery.pixel_size_m()
        size = math.sqrt(math.prod(measured)) if measured else scheme.pixel_size_m
        options = ReadOptions(pixel_size_m=None if measured else size)
        return Sample(image, label_path, options, bands, imagery.levels, label.shape, size, _census(label, scheme))


def _census(label: DatasetReader, scheme: LabelScheme) -> NDArray[np.int32]:
    known = list(scheme.meanings)
    census = np.zeros((*(-(-side // CENSUS_CELL) for side in label.shape), len(known)), np.int32)
    strips = subdivide(Window(0, 0, label.width, label.height), CENSUS_CELL, label.width)
    for strip, row in zip(strips, census, strict=True):
        values = _label_values(label, strip)
        for index, value in enumerate(known):
            row[:, index] = np.add.reduceat((values == value).sum(0, np.int32), range(0, label.width, CENSUS_CELL))
        if row.sum() != values.size:
            unknown = np.setdiff1d(values, known)[0]
            raise Refusal(f"{label.name} holds the value {unknown}, which classes.json does not list. Add it there.")
    return census
