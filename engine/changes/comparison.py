"""Comparing two dates a tile at a time, and the change map that comes of it."""

import statistics
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from rasterio.windows import Window, intersect, subdivide
from scipy import ndimage

from engine.changes.dates import Cells, Date
from engine.changes.detection import Changes, Detector
from engine.errors import InputError
from engine.models.card import MapClass
from engine.parallel import ordered_map
from engine.progress import Progress
from engine.rasters.area import Area
from engine.rasters.result import NODATA, Legend, ResultWriter
from engine.rasters.saved_map import SavedMap

TILE, MARGIN = 768, 64
"""In cells. A region that a tile's edge cuts is judged with this much of its other part."""
LAYERS = ("before", "after", "confidence")


@dataclass(frozen=True)
class Comparison:
    """The layers of `Changes`, as rasters of cells."""

    cells: Cells
    before: SavedMap
    after: SavedMap
    confidence: SavedMap
    square_metres: NDArray[np.float64]
    """[256, 256]: what went from each class to each other."""
    compared_square_metres: float
    shift_m: float


@contextmanager
def compared(
    before: Date, detector: Detector, area: Area | None, scratch: Path, progress: Progress
) -> Iterator[Comparison]:
    cells, paths = detector.cells, [Path(f"{scratch}.{name}.tif") for name in LAYERS]

    def detect(window: Window) -> Changes:
        wide = Window(
            window.col_off - MARGIN, window.row_off - MARGIN, window.width + 2 * MARGIN, window.height + 2 * MARGIN
        )
        later = cells.read(cells.after, wide)
        if area:
            inside = area.read(cells.in_pixels(wide), later.classes.shape) > 0
            later = replace(later, classes=np.where(inside, later.classes, NODATA))
        return detector.detect(cells.read(before, wide), later)

    windows = subdivide(cells.grid.window, TILE, TILE)
    totals, compared_m2, shifts = np.zeros(256 * 256), 0.0, []
    with ExitStack() as stack:
        writers = [
            stack.enter_context(closing(ResultWriter(path, path, cells.grid, Legend(name), {}, kept=False)))
            for name, path in zip(LAYERS, paths, strict=True)
        ]
        results = stack.enter_context(closing(ordered_map(detect, windows)))
        for number, (window, found) in enumerate(zip(windows, results, strict=True), 1):
            earlier, later, _ = layers = [getattr(found, name)[MARGIN:-MARGIN, MARGIN:-MARGIN] for name in LAYERS]
            for writer, values in zip(writers, layers, strict=True):
                writer.write(window, values)
            if known := int((later != NODATA).sum()):
                changed, cell_m2 = earlier != later, cells.area_m2(window)
                totals += cell_m2 * np.bincount(earlier[changed].astype(int) * 256 + later[changed], None, totals.size)
                compared_m2 += cell_m2 * known
                shifts.append(found.shift_m)
            progress.advance(number / len(windows))
        for writer in writers:
            writer.finish()
    if not shifts:
        raise InputError("The two dates have no data in the same place. Check both, and their coordinate systems.")
    with ExitStack() as stack:
        first, second, third = (stack.enter_context(closing(SavedMap(path))) for path in paths)
        yield Comparison(cells, first, second, third, totals.reshape(256, 256), compared_m2, statistics.median(shifts))


def write_change_map(
    comparison: Comparison,
    classes: Sequence[MapClass],
    extent: Window,
    paths: tuple[Path, Path],
    tags: Mapping[str, str],
    progress: Progress,
) -> None:
    """On `extent` of the later date's grid. `paths` are the file to write, and the name that the user knows it by."""
    cells, values = comparison.cells, {each.value for each in classes}
    # Zero says that nothing changed, so a class of that value takes another.
    spare = max(set(range(1, NODATA)) - values)
    shown = [
        MapClass(0, "unchanged", "#000000"),
        *(MapClass(each.value or spare, each.name, each.colour) for each in classes),
    ]
    grid = cells.after.grid.cropped(extent)
    windows = subdivide(grid.window, 2048, 2048)
    with closing(ResultWriter(*paths, grid, Legend("change", shown, clear_zero=True), tags)) as writer:
        for number, window in enumerate(windows):
            left, top = window.col_off + extent.col_off, window.row_off + extent.row_off
            wanted = Window(left, top, window.width, window.height)
            if intersect(wanted, cells.window):
                part = wanted.intersection(cells.window)
                place = Window(part.col_off - extent.col_off, part.row_off - extent.row_off, part.width, part.height)
                writer.write(place, _new_classes(comparison, part, spare))
            progress.advance(number / len(windows))
        writer.finish()


def _new_classes(comparison: Comparison, pixels: Window, for_zero: int) -> NDArray[np.uint8]:
    cells = comparison.cells
    low = (np.array(pixels.flatten()[:2]) - cells.window.flatten()[:2]) / cells.pixels
    high = np.minimum(low + pixels.flatten()[2:] / cells.pixels, (cells.width, cells.height))
    first, last = np.maximum(low.astype(int) - 2, 0), np.minimum(high.astype(int) + 2, (cells.width, cells.height))
    window = Window(*first.tolist(), *(last - first).tolist())
    before, after = comparison.before.read(window), comparison.after.read(window)
    changed = before != after
    values = np.where(changed & (after == 0), np.uint8(for_zero), after)

    def enlarged(layer: NDArray[np.uint8], method: Image.Resampling = Image.Resampling.NEAREST) -> NDArray[np.uint8]:
        box = (*(low - first).tolist(), *(high - first).tolist())
        return np.asarray(Image.fromarray(layer).resize((pixels.width, pixels.height), method, box))

    if (cells.pixels == 1).all() or not changed.any():
        return enlarged(values)
    # Outlines are interpolated, or fine imagery would show the cells as steps.
    inside = enlarged(changed * np.uint8(255), Image.Resampling.BILINEAR) > 127
    nearby = enlarged(np.where(changed, values, ndimage.maximum_filter(values * changed, 3)))
    return np.where(enlarged(values) == NODATA, np.uint8(NODATA), nearby * inside)
