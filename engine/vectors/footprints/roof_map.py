"""Which pixels of a saved map or a mask are roof."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from rasterio.windows import Window

from engine.errors import InputError
from engine.models.card import MapClass, name_key
from engine.rasters.class_map import ClassMap
from engine.rasters.options import ReadOptions

BUILDING_NAMES = {"building", "buildings", "roof", "roofs"}


def building_class(classes: list[MapClass] | tuple[MapClass, ...]) -> MapClass | None:
    return next((each for each in classes if name_key(each.name) in BUILDING_NAMES), None)


class RoofMap(ClassMap):
    def __init__(self, source: str | Path, chosen: str | None = None, options: ReadOptions | None = None) -> None:
        """`chosen` is the name or value of the class to outline."""
        super().__init__(source, options)
        try:
            self._value = self.class_named(chosen).value if chosen else self._building_value()
        except BaseException:
            self.close()
            raise

    def read_roofs(self, window: Window, shape: tuple[int, int] | None = None) -> NDArray[np.bool_]:
        return self.read(window, shape) == self._value

    def _building_value(self) -> int:
        if found := building_class(self.classes):
            return found.value
        marked = [each.value for each in self.classes if each.value]
        if self.is_named or len(marked) > 1:
            raise InputError(
                f"{self.dataset.name} has no class named building. Choose the class to outline: {self.class_list}."
            )
        return marked[0] if marked else 1
