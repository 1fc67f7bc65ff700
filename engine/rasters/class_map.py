"""A finished map read as classes: one of LandGraph's, which names them, or any other, whose values stand for names."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from rasterio.windows import Window

from engine.errors import InputError, OptionError
from engine.models.card import MapClass, name_key
from engine.rasters.options import ReadOptions
from engine.rasters.result import NODATA
from engine.rasters.saved_map import SavedMap

MAX_CLASSES = 100
"""More unnamed values than this are a grey photo or a measurement."""


class ClassMap(SavedMap):
    """A mask of 0 and 255 is read as 0 and 1."""

    def __init__(self, source: str | Path, options: ReadOptions | None = None) -> None:
        super().__init__(source, options)
        try:
            self._classes = super().classes
            self.is_named = bool(self._classes)
            self._classes = self._classes or unnamed_classes(self)
        except BaseException:
            self.close()
            raise
        self._is_white_mask = not self.is_named and str(NODATA) in (each.name for each in self._classes)

    @property
    def classes(self) -> list[MapClass]:
        return self._classes

    @property
    def class_list(self) -> str:
        return ", ".join(each.name for each in self.classes) or "it has none"

    def class_named(self, label: str | int) -> MapClass:
        """By its name, or else its value."""
        known = {str(each.value): each for each in self.classes} | {name_key(each.name): each for each in self.classes}
        if name_key(str(label)) not in known:
            raise OptionError(f"{self.dataset.name} has no class '{label}'. Choose from: {self.class_list}.")
        return known[name_key(str(label))]

    def read(self, window: Window, shape: tuple[int, int] | None = None) -> NDArray[np.uint8]:
        return self.as_classes(*self.read_values(window, shape))

    def as_classes(self, values: NDArray, valid: NDArray[np.bool_]) -> NDArray[np.uint8]:
        return np.where(valid, values > 0 if self._is_white_mask else values, np.uint8(NODATA)).astype(np.uint8)


def unnamed_classes(raster: SavedMap) -> list[MapClass]:
    """The values that a map holds, each as its own name. A mask's 255 gets the value 1, and any other is no-data."""
    name = raster.dataset.name
    if raster.is_colour_picture():
        raise InputError(f"{name} is a colour picture. Map its land cover first, and choose that.")
    if raster.dataset.units[0] == "percent":
        raise InputError(f"{name} holds confidence, and is not a map of classes. Choose the map of the same run.")
    present: set[float] = set()
    for window in raster.windows():
        values, valid = raster.read_values(window)
        present.update(np.unique(values[valid])[:300].tolist())
        if not present <= set(range(256)) or len(present) > MAX_CLASSES:
            raise InputError(f"{name} is not a map of classes: up to {MAX_CLASSES}, from 0 to 254. Choose one that is.")
    if present <= {0, NODATA}:
        return [MapClass(int(value > 0), f"{value:g}", "#808080") for value in sorted(present)]
    return [MapClass(int(value), f"{value:g}", "#808080") for value in sorted(present - {NODATA})]
