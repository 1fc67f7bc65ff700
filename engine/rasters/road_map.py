"""Reading a finished road map, whether it is a mask, probabilities or land cover with a road class."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from rasterio.enums import ColorInterp
from rasterio.windows import Window

from engine.errors import InputError
from engine.models.card import ROAD_NAMES
from engine.rasters.options import ReadOptions
from engine.rasters.result import NODATA
from engine.rasters.saved_map import SavedMap

GRADED_LEVELS = 48
"""More values than the legends of WorldCover, NLCD, CORINE or the Climate Change Initiative have."""
RAMP_STEP = 30
"""From one value to the next, a colour ramp moves less than this. A legend's colours jump."""
BACKGROUND = 0.08
"""A share of certainty. It is under 10, with which many legends begin."""
WIDEST_ROAD_M = 30
OVERSHOOT = 0.25
"""How far cubic resampling may take a probability below 0 or above 1."""
MAX_MEDIAN = 0.35
"""A share of certainty. Most ground is not road, so a raster that is mostly above this measures something else."""


class RoadMap(SavedMap):
    """A road mask or probability raster, read as percent. Road is 50 and above."""

    def __init__(self, source: str | Path, options: ReadOptions | None = None) -> None:
        super().__init__(source, options)
        self._clear_background = (0, 0) in map(tuple, self.nodata)
        """Background is stored as no-data, which is the usual way to make it clear."""
        self.is_mask = False
        """It says only road or not, and so holds no faint trace of a road in a gap."""
        try:
            self._to_percent = self._interpret()
        except BaseException:
            self.close()
            raise

    def read(self, window: Window, shape: tuple[int, int] | None = None) -> NDArray[np.uint8]:
        return self.decode(*self.read_values(window, shape))

    def decode(self, values: NDArray, valid: NDArray[np.bool_]) -> NDArray[np.uint8]:
        if valid.all():
            return self._to_percent(values).astype(np.uint8, copy=False)
        percent = self._to_percent(np.where(valid, values, 0)).astype(np.uint8, copy=False)
        return np.where(valid, percent, np.uint8(0 if self._clear_background else NODATA))

    def read_classes(self, window: Window) -> NDArray[np.uint8]:
        return to_mask(self.read(window))

    def _interpret(self) -> Callable[[NDArray], NDArray]:
        name, title = self.dataset.name, self.dataset.descriptions[0]
        wanted = "Choose a road mask or a road confidence raster."
        if title == "road probability":
            return lambda values: values
        if title == "confidence":
            raise InputError(f"{name} is the confidence of a land-cover map. {wanted}")
        if classes := self.classes:
            roads = [each.value for each in classes if each.name.casefold() in ROAD_NAMES]
            if not roads:
                raise InputError(f"{name} has no class named road. {wanted}")
            self.is_mask = True
            return lambda values: (values == roads[0]) * np.uint8(100)
        if self.is_colour_picture():
            raise InputError(f"{name} is a colour picture. {wanted}")
        levels: set[float] = set()
        highest, has_zero = 0.0, False
        for window in self.windows():
            values, valid = self.read_values(window)
            has_zero = has_zero or bool((valid & (values == 0)).any())
            values = values[valid & (values != 0)]
            highest = max(highest, float(values.max(initial=0)))
            if len(levels) < GRADED_LEVELS:
                levels.update(np.unique(values)[:GRADED_LEVELS].tolist())
        if len(levels) <= 1:
            self.is_mask = True
            self._clear_background |= not has_zero
            # Not equality: a reduced read may come from smoothed overviews.
            return lambda values: (values > highest / 2) * np.uint8(100)
        certain = 1 if highest <= 1 + OVERSHOOT else 100 if highest <= 100 else 255
        out_of_range = min(levels) < -OVERSHOOT or highest > 255 or levels == {1, 255} or 1 + OVERSHOOT < highest < 50
        if out_of_range or (certain > 1 and self._holds_class_codes(levels, certain)):
            shown = ", ".join(f"{level:g}" for level in sorted(levels)[:6])
            raise InputError(
                f"{name} holds the values {shown}, which look like classes, so it is unclear which is road. "
                "Make a mask that is 1 on roads and 0 elsewhere, or choose a road confidence raster."
            )
        if self._is_mostly_above(MAX_MEDIAN * certain):
            raise InputError(f"{name} is high almost everywhere, as a photo or an elevation model is. {wanted}")
        return lambda values: values.clip(0, certain) * (100 / certain)

    def _is_mostly_above(self, level: float) -> bool:
        height, width = self.dataset.shape
        if min(height, width) * min(self.pixel_size_m) < 4 * WIDEST_ROAD_M:
            return False  # one junction can fill it
        values, valid = self.read_values(self.grid.window, (min(height, 256), min(width, 256)))
        return bool((valid & (values > level)).mean() > 0.5)

    def _holds_class_codes(self, levels: set[float], certain: int) -> bool:
        """Probabilities come in many levels. Those in a few steps are still next to nothing off narrow strips."""
        if self.dataset.colorinterp[0] == ColorInterp.palette:
            palette = self.dataset.colormap(1)
            colours = np.array([palette.get(int(level), (0,) * 4)[:3] for level in sorted(levels)])
            if np.median(np.abs(np.diff(colours, axis=0)).max(1)) > RAMP_STEP and len(levels) >= GRADED_LEVELS:
                return True
        if len(levels) >= GRADED_LEVELS or not all(float(level).is_integer() for level in levels):
            return False
        known = marked = outline = 0
        for window in self.windows():
            values, valid = self.read_values(window)
            mark = valid & (values > BACKGROUND * certain)
            known += mark.size if self._clear_background else int(valid.sum())
            marked += int(mark.sum())
            outline += int(np.diff(mark, axis=0).sum() + np.diff(mark, axis=1).sum())
        return marked > known / 2 or 2 * marked > outline * max(3, WIDEST_ROAD_M / min(self.pixel_size_m))


def to_mask(percent: NDArray[np.uint8]) -> NDArray[np.uint8]:
    return (percent >= 50).view(np.uint8) | (percent == NODATA) * np.uint8(NODATA)
