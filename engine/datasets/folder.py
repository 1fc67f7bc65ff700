"""A split of a dataset, with every file checked and its labels counted."""

import math
import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from rasterio.io import DatasetReader
from rasterio.windows import Window, subdivide

from engine.datasets.layouts import Layout, layout_of
from engine.datasets.scheme import LabelScheme
from engine.errors import DatasetError
from engine.rasters.bands import COLOURS
from engine.rasters.imagery import Imagery, Levels, Patch
from engine.rasters.options import ReadOptions
from engine.rasters.source import open_raster, reading

CENSUS_CELL = 128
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
    census: NDArray[np.int32]
    """[cell rows, cell columns, the scheme's label values in order]: pixel counts."""

    def open(self) -> Imagery:
        return Imagery(str(self.image), self.options, self.bands, self.levels)

    def read_labels(self, window: Window | None = None) -> NDArray[np.uint8]:
        with open_raster(str(self.label)) as label:
            return _label_values(label, window, self.scheme).astype(np.uint8)

    def read(self, window: Window | None = None) -> tuple[Patch, NDArray[np.uint8]]:
        with self.open() as imagery:
            return imagery.read(window), self.read_labels(window)


@dataclass(frozen=True)
class Split:
    name: str
    """The dataset folder's name."""
    scheme: LabelScheme
    samples: list[Sample]

    @property
    def pixels(self) -> int:
        return sum(math.prod(sample.shape) for sample in self.samples)


def read_split(folder: Path, split: str, bands: Sequence[str] = COLOURS, *, may_lack_labels: bool = False) -> Split:
    """Refuse at the first file that is wrong. A split has labels for all its images or, if it may, for none."""
    layout = layout_of(folder)
    pairs = layout.find(folder, split)
    if not pairs:
        where = f"{folder} for {split}" if layout.is_benchmark else folder / split / "images"
        raise DatasetError(f"There are no images in {where}. Add some, or name another folder.")
    missing = [image for image, label in pairs.items() if not label]
    if missing and not (may_lack_labels and len(missing) == len(pairs)):
        raise DatasetError(f"{missing[0]} has no label. Add one of the same name beside the other labels.")
    # Blank parts are only in the training tiles, and a white roof elsewhere must be scored.
    layout = replace(layout, white_is_blank=layout.white_is_blank and split == "train")
    common = os.path.commonpath([image.parent for image in pairs])
    samples = [
        _sample(image.relative_to(common).with_suffix("").as_posix(), image, label, layout, bands)
        for image, label in pairs.items()
    ]
    return Split(folder.resolve().name, layout.scheme, samples)


def _label_values(label: DatasetReader, window: Window | None, scheme: LabelScheme) -> NDArray:
    with reading(label):
        values = label.read(window=window)[:3]
    if len(values) == 3 and scheme.by_colour:
        return scheme.decode_colours(values)
    if len(values) == 3 and (values != values[0]).any():
        raise DatasetError(f"{label.name} is a colour picture. Save labels as one band of class values.")
    return values[0]


def _sample(name: str, image: Path, label: Path | None, layout: Layout, bands: Sequence[str]) -> Sample:
    scheme, options = layout.scheme, ReadOptions()
    if layout.is_benchmark:
        options = ReadOptions(pixel_size_m=scheme.pixel_size_m, nodata=[(255, 255)] * layout.white_is_blank)
    with Imagery(str(image), options, bands) as imagery:
        height, width = shape = imagery.dataset.shape
        imagery.read(Window(width - 1, height - 1, 1, 1))  # a file that was cut short fails at its end
        measured = imagery.pixel_size_m()
    size = math.sqrt(math.prod(measured)) if measured else scheme.pixel_size_m
    options = options if measured else replace(options, pixel_size_m=size)
    census = _census(label, shape, scheme) if label else np.zeros((0, 0, 0), np.int32)
    return Sample(name, image, label, scheme, options, bands, imagery.levels, shape, size, census)


def _census(path: Path, shape: tuple[int, int], scheme: LabelScheme) -> NDArray[np.int32]:
    known, (height, width) = list(scheme.meanings), shape
    census = np.zeros((*(-(-side // CENSUS_CELL) for side in shape), len(known)), np.int32)
    with open_raster(path) as label:
        if label.shape != shape:
            raise DatasetError(
                f"{path} is {label.width} x {label.height} pixels, but its image is {width} x {height}. "
                "Save both at one size."
            )
        for strip, row in zip(subdivide(Window(0, 0, width, height), CENSUS_CELL, width), census, strict=True):
            values = _label_values(label, strip, scheme)
            for index, value in enumerate(known):
                row[:, index] = np.add.reduceat((values == value).sum(0, np.int32), range(0, width, CENSUS_CELL))
            if row.sum() != values.size:
                unknown = np.setdiff1d(values, known)[0]
                raise DatasetError(f"{path} holds the value {unknown}, which classes.json does not list. Add it there.")
    return census
