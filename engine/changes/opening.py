"""Opening the two dates. An image is mapped first, and a map is taken as it is."""

import colorsys
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from rasterio.windows import Window, intersect

from engine.changes.dates import Cells, Date
from engine.errors import InputError, TooLargeError
from engine.models.card import MapClass, name_key
from engine.progress import Progress, Stage
from engine.rasters.area import Area
from engine.rasters.class_map import ClassMap
from engine.rasters.grid import Grid
from engine.rasters.imagery import Imagery
from engine.rasters.options import ReadOptions
from engine.rasters.overlay import shared_window
from engine.rasters.road_map import GRADED_LEVELS
from engine.rasters.saved_map import SavedMap
from engine.rasters.source import files_of

MAX_PIXELS = 200e9
CONTEXT_PIXELS = 32
"""The earlier date is taken this far past the later one's edges, since it may have to be moved."""


@dataclass(frozen=True)
class Input:
    source: str
    reading: ReadOptions
    grid: Grid
    is_map: bool
    files: list[str]

    @staticmethod
    def of(source: str, reading: ReadOptions) -> "Input":
        with closing(SavedMap(source, reading)) as raster:
            dataset, grid = raster.dataset, raster.grid
            is_map = dataset.count < 3
            if is_map and "LANDGRAPH_VERSION" not in dataset.tags():
                values, valid = raster.read_values(grid.window, (min(grid.height, 512), min(grid.width, 512)))
                is_map = len(np.unique(values[valid])) < GRADED_LEVELS
            return Input(source, reading, grid, is_map, list(files_of(dataset)))


@dataclass(frozen=True)
class Dates:
    before: Date
    after: Date
    cells: Cells
    classes: list[MapClass]
    model: str | None


class Pair:
    """Two rasters that can be laid over each other."""

    def __init__(self, before: Input, after: Input, area: str | None) -> None:
        self.before, self.after, self._area_source = before, after, area
        self.has_images = not (before.is_map and after.is_map)
        self.files = [*before.files, *after.files, (area or "").partition("|")[0]]
        shared = shared_window(after.grid, before.grid, after.source, before.source)
        self.area = Area(area, after.grid) if area else None
        self.extent = (self.area or after.grid).window
        """Of the change map, on the later grid."""
        if not intersect(shared, self.extent):
            raise InputError(f"{before.source} does not overlap the area. Check both, and their coordinate systems.")
        self.window = _widened(shared, 4, self.extent)
        """The part of that which is compared."""
        if self.window.width * self.window.height > MAX_PIXELS:
            raise TooLargeError(f"The dates share over {MAX_PIXELS / 1e9:.0f} gigapixels. Limit the work to an area.")

    @contextmanager
    def opened(self, model: str, device: str, scratch: Path, progress: Progress) -> Iterator[Dates]:
        """`scratch` is a file name that may be added to. Whatever can be refused is, before any image is mapped."""
        mapper = None
        if self.has_images:
            from engine.changes.mapping import Mapper  # two maps are compared without torch

            mapper = Mapper(model, device, progress)
        with ExitStack() as stack:
            rasters: list[ClassMap | Imagery] = [
                stack.enter_context(Imagery(each.source, each.reading, mapper.card.bands))
                if mapper and not each.is_map
                else stack.enter_context(closing(ClassMap(each.source, each.reading)))
                for each in (self.before, self.after)
            ]
            classes = _shared_classes(rasters, list(mapper.card.classes) if mapper else [])
            dates = []
            for number, (raster, window) in enumerate(zip(rasters, (self._earlier_window(), self.window), strict=True)):
                if isinstance(raster, ClassMap):
                    dates.append(Date(raster.grid, raster.grid.window, raster))
                elif mapper:
                    area = Area(self._area_source, raster.grid) if self._area_source else None
                    stage = Stage(progress, number / 2, (number + 1) / 2)
                    dates.append(stack.enter_context(mapper.mapped(raster, window, area, f"{scratch}.{number}", stage)))
            before, after = dates
            yield Dates(
                before,
                after,
                Cells.for_dates(before, after, self.window),
                classes,
                mapper.model.name if mapper else None,
            )

    def _earlier_window(self) -> Window:
        before, after, window = self.before, self.after, self.window
        if after.grid.is_placed:
            window = shared_window(before.grid, after.grid.cropped(window), before.source, after.source)
        return _widened(window, CONTEXT_PIXELS, before.grid.window)


def _widened(window: Window, pixels: int, limit: Window) -> Window:
    left, top, width, height = window.flatten()
    return Window(left - pixels, top - pixels, width + 2 * pixels, height + 2 * pixels).intersection(limit)


def _shared_classes(rasters: list[ClassMap | Imagery], of_model: list[MapClass]) -> list[MapClass]:
    """A map with no names goes by its values. A class that only one date could have would be a false change."""
    lists = [(each.classes, each.is_named) if isinstance(each, ClassMap) else (of_model, True) for each in rasters]
    named = next((classes for classes, is_named in lists if is_named), None)
    if named is None:
        values = sorted({each.value for classes, _ in lists for each in classes})
        return [MapClass(value, str(value), _colour(number)) for number, value in enumerate(values)]
    legend = {each.value: name_key(each.name) for each in named}
    for classes, is_named in lists:
        own = {each.value: name_key(each.name) for each in classes}
        if own != legend if is_named else not own.keys() <= legend.keys():
            earlier, later = (", ".join(each.name for each in classes[:12]) for classes, _ in lists)
            raise InputError(
                f"The earlier date has the classes {earlier}, and the later has {later}. "
                "Give the two images, or two maps by one model."
            )
    return named


def _colour(number: int) -> str:
    """Hues a golden angle apart, so that any few differ well."""
    return "#" + bytes(round(255 * part) for part in colorsys.hsv_to_rgb(number * 0.382 % 1, 0.8, 0.95)).hex()
