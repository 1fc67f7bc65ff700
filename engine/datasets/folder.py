"""A split of a dataset, with every file checked and its labels counted."""

import math
import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from affine import Affine
from numpy.typing import NDArray
from rasterio.windows import Window, subdivide

from engine.datasets.label_rasters import open_labels
from engine.datasets.layouts import Layout, find_split
from engine.datasets.scheme import LabelScheme
from engine.errors import DatasetError
from engine.rasters.bands import COLOURS
from engine.rasters.grid import Grid
from engine.rasters.imagery import Imagery, Patch
from engine.rasters.levels import Levels
from engine.rasters.options import ReadOptions

COUNTING_CELL = 128
"""Side of the squares in which labels are counted, so that a crop can be aimed at a class."""


@dataclass(frozen=True)
class Sample:
    name: str
    """The image's stem, after its folders if the split has several."""
    image: Path
    label: Path | None
    scheme: LabelScheme
    options: ReadOptions
    bands: Sequence[str]
    levels: Levels
    shape: tuple[int, int]
    pixel_size_m: float | None
    label_counts: NDArray[np.int32]
    """[cell rows, cell columns, the scheme's label values in order]: pixel counts."""
    grid: Grid | None = None
    """The image's, to which the label is aligned. With None, their pixels correspond."""

    def open(self) -> Imagery:
        return Imagery(str(self.image), self.options, self.bands, self.levels)

    def read_labels(self, window: Window | None = None) -> NDArray[np.uint8]:
        with open_labels(Path(str(self.label)), self.grid or _unplaced(self.shape), self.scheme) as label:
            return label.read(window)[0].astype(np.uint8)

    def read(self, window: Window | None = None) -> tuple[Patch, NDArray[np.uint8]]:
        with self.open() as imagery:
            return imagery.read(window), self.read_labels(window)


@dataclass(frozen=True)
class Split:
    name: str
    """The dataset folder's name."""
    scheme: LabelScheme
    samples: list[Sample]
    is_benchmark: bool = False

    @property
    def pixels(self) -> int:
        return sum(math.prod(sample.shape) for sample in self.samples)

    def pixels_by_value(self) -> dict[int, int]:
        """Of the label values that are there."""
        totals = np.sum([sample.label_counts.sum((0, 1), np.int64) for sample in self.samples], 0).tolist()
        return {value: total for value, total in zip(self.scheme.meanings, totals, strict=False) if total}


def read_split(folder: Path, split: str, bands: Sequence[str] = COLOURS, *, may_lack_labels: bool = False) -> Split:
    """Refuse at the first file that is wrong. A split has labels for all its images or, if it may, for none."""
    layout = find_split(folder, split)
    pairs = layout.pairs
    missing = [image for image, label in pairs.items() if not label]
    if missing and not (may_lack_labels and len(missing) == len(pairs)):
        where = f"as in {layout.benchmark.example}" if layout.benchmark else f"of the same name in {split}/labels"
        raise DatasetError(f"{missing[0]} has no label. Add one, {where}.")
    options = ReadOptions(bands=layout.scheme.bands)
    if layout.benchmark:
        # Blank parts are only in the training tiles, and a white roof elsewhere must be scored.
        blank = [(255, 255)] * (layout.benchmark.white_is_blank and split == "train")
        options = ReadOptions(pixel_size_m=layout.scheme.pixel_size_m, nodata=blank)
    common = os.path.commonpath([image.parent for image in pairs])
    samples = [
        _sample(image.relative_to(common).with_suffix("").as_posix(), image, layout, options, bands) for image in pairs
    ]
    return Split(folder.resolve().name, layout.scheme, samples, bool(layout.benchmark))


def images_in(folders: Sequence[str], split: str) -> list[tuple[str, ReadOptions]]:
    layouts = [find_split(Path(folder), split) for folder in folders]
    return [(str(image), ReadOptions(bands=layout.scheme.bands)) for layout in layouts for image in layout.pairs]


def _unplaced(shape: tuple[int, int]) -> Grid:
    return Grid(*shape, None, Affine.identity())


def _sample(name: str, image: Path, layout: Layout, options: ReadOptions, bands: Sequence[str]) -> Sample:
    scheme, label = layout.scheme, layout.pairs[image]
    with Imagery(str(image), options, bands) as imagery:
        height, width = shape = imagery.dataset.shape
        imagery.read(Window(width - 1, height - 1, 1, 1))  # a file that was cut short fails at its end
        measured = imagery.pixel_size_m()
    size = math.sqrt(math.prod(measured)) if measured else scheme.pixel_size_m
    options = options if measured else replace(options, pixel_size_m=size)
    grid = _unplaced(shape) if layout.benchmark else imagery.grid
    label_counts = _count_labels(label, grid, layout) if label else np.zeros((0, 0, 0), np.int32)
    return Sample(name, image, label, scheme, options, bands, imagery.levels, shape, size, label_counts, grid)


def _listed(values: NDArray, known: list[int]) -> list[tuple[int, int]]:
    """Those that occur, with their places: a scheme may list a hundred partial values."""
    starts_a_run = np.diff(values, prepend=values[:, :1] + 1) != 0
    occurring = set(np.unique(values[starts_a_run]).tolist())
    return [(index, value) for index, value in enumerate(known) if value in occurring]


def _count_labels(path: Path, grid: Grid, layout: Layout) -> NDArray[np.int32]:
    known, overlaps = list(layout.scheme.meanings), False
    label_counts = np.zeros((-(-grid.height // COUNTING_CELL), -(-grid.width // COUNTING_CELL), len(known)), np.int32)
    with open_labels(path, grid, layout.scheme) as label:
        for strip, row in zip(subdivide(grid.window, COUNTING_CELL, grid.width), label_counts, strict=True):
            values, present = label.read(strip)
            for index, value in _listed(values, known):
                row[:, index] = np.add.reduceat((values == value).sum(0, np.int32), range(0, grid.width, COUNTING_CELL))
            if row.sum() != values.size and len(unknown := np.setdiff1d(values[present], known)):
                found, listed = (", ".join(f"{each:g}" for each in group[:8]) for group in (unknown, known))
                owner = layout.benchmark.name if layout.benchmark else "classes.json"
                raise DatasetError(
                    f"{path} holds the value {found}, which {owner} does not list. It has {listed}. "
                    "Correct the label, or list its values in a classes.json."
                )
            overlaps = overlaps or not label.is_warped or bool(present.any())
    if not overlaps:
        raise DatasetError(
            f"{path} is on another grid, and has no labels on its image. Check the georeference of both."
        )
    return label_counts
