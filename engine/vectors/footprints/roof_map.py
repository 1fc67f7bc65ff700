"""Which pixels of a saved map or a mask are roof."""

from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from rasterio.windows import Window

from engine.errors import InputError
from engine.models.card import MapClass, name_key
from engine.rasters.class_map import ClassMap
from engine.rasters.options import ReadOptions
from engine.rasters.result import NODATA
from engine.rasters.saved_map import SavedMap

BUILDING_NAMES = {"building", "buildings", "roof", "roofs"}
ROOF_CLASSES = (MapClass(0, "other", "#000000"), MapClass(1, "building", "#c4281b"))


def building_class(classes: Sequence[MapClass]) -> MapClass | None:
    return next((each for each in classes if name_key(each.name) in BUILDING_NAMES), None)


class RoofMap(ClassMap):
    def __init__(self, source: str | Path, chosen: str | int | None = None, options: ReadOptions | None = None) -> None:
        """`chosen` is the name or value of the class to outline."""
        super().__init__(source, options)
        try:
            self._value = self._building_value() if chosen is None else self.class_named(chosen).value
        except BaseException:
            self.close()
            raise

    def read_roofs(self, window: Window, shape: tuple[int, int] | None = None) -> NDArray[np.bool_]:
        return self.read(window, shape) == self._value

    def read_classes(self, window: Window) -> NDArray[np.uint8]:
        """As `ROOF_CLASSES`."""
        return self.decode(*self.read_values(window))

    def decode(self, values: NDArray, valid: NDArray[np.bool_]) -> NDArray[np.uint8]:
        """Where 0 is stored as no-data, as is usual to make a mask's background clear, it is still background."""
        is_roof = self.as_classes(values, valid) == self._value
        return np.where(valid | (values == 0), is_roof, np.uint8(NODATA))

    def _building_value(self) -> int:
        if found := building_class(self.classes):
            return found.value
        marked = [each.value for each in self.classes if each.value]
        if self.is_named or len(marked) > 1:
            raise InputError(
                f"{self.dataset.name} has no class named building. Choose the class to outline: {self.class_list}."
            )
        return marked[0] if marked else 1


@contextmanager
def opened_confidence(source: str | Path | None, roofs: SavedMap) -> Iterator[SavedMap | None]:
    if not source:
        yield None
        return
    with closing(SavedMap(source)) as confidence:
        own, other = confidence.dataset, roofs.dataset
        if own.descriptions[0] != "confidence" or (own.shape, own.transform) != (other.shape, other.transform):
            raise InputError(f"{source} is not the confidence of {other.name}. Choose that of the same run, or none.")
        yield confidence
