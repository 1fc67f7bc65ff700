"""Random points, stratified by a map's classes."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import shapely
from numpy.typing import NDArray

from engine.errors import OptionError
from engine.progress import Progress, Stage
from engine.rasters.grid import Grid
from engine.rasters.saved_map import SavedMap
from engine.vectors import geopackage, styles
from engine.vectors.measures import pixel_areas_m2

LAYER, FIELD = "sample", "class"

Counts = NDArray[np.int64]


def mapped_hectares(cover: SavedMap, progress: Progress) -> NDArray[np.float64]:
    """[256]: the size of each stratum, by its value."""
    centres = shapely.points(
        [(each.col_off + each.width / 2, each.row_off + each.height / 2) for each in cover.windows()]
    )
    return pixel_areas_m2(centres, cover) @ _pixels_in_windows(cover, progress) / 1e4


def _pixels_in_windows(cover: SavedMap, progress: Progress) -> Counts:
    """[windows, 256]"""
    windows = list(cover.windows())
    counts = np.zeros((len(windows), 256), np.int64)
    for number, window in enumerate(windows):
        counts[number] = np.bincount(cover.read_classes(window).ravel(), minlength=256)
        progress.advance((number + 1) / len(windows))
    return counts


def allocate(pixels: Counts, points: int, min_per_class: int) -> Counts:
    """Points for each class: by its area, but at least the minimum, or an equal share if that is less.

    No pixel is drawn twice, so a class gets no more points than it has pixels.
    """
    classes = int(np.count_nonzero(pixels))
    if points >= pixels.sum():
        return pixels
    if points < classes:
        raise OptionError(f"The map has {classes} classes, and each needs a point. Ask for more than {points}.")
    least = np.minimum(pixels, min(min_per_class, points // classes))
    # Those that fall short of the minimum are raised to it, which leaves less for the rest.
    raised = pixels == 0
    while True:
        wanted = np.where(raised, least, pixels * (points - least[raised].sum()) / max(pixels[~raised].sum(), 1))
        if not (short := wanted < least - 1e-9).any():
            break
        raised |= short
    given = np.floor(wanted + 1e-9).astype(np.int64)
    given[np.argsort(given - wanted, kind="stable")[: points - given.sum()]] += 1
    return given


def draw_points(
    cover: SavedMap, values: list[int], points: int, min_per_class: int, seed: int, progress: Progress
) -> tuple[NDArray[np.object_], Counts]:
    """Pixel centres, shuffled so that their order tells nothing of the map, and how many fell on each of `values`."""
    windows, rng = list(cover.windows()), np.random.default_rng(seed)
    in_windows = _pixels_in_windows(cover, Stage(progress, 0, 0.5))[:, values]
    given, before = allocate(in_windows.sum(0), points, min_per_class), np.cumsum(in_windows, 0) - in_windows
    # Number each class's pixels through the windows, and draw from those numbers.
    drawn = [rng.choice(total, count, replace=False) for total, count in zip(in_windows.sum(0), given, strict=True)]
    centres = [np.empty((0, 2))]
    for number, window in enumerate(windows):
        ranks = [each - first for each, first in zip(drawn, before[number], strict=True)]
        ranks = [each[(each >= 0) & (each < count)] for each, count in zip(ranks, in_windows[number], strict=True)]
        if any(map(len, ranks)):
            classes = cover.read_classes(window)
            found = [np.flatnonzero(classes == value)[each] for value, each in zip(values, ranks, strict=True)]
            rows, columns = np.divmod(np.concatenate(found), window.width)
            centres.append(np.column_stack([columns + window.col_off, rows + window.row_off]) + 0.5)
        progress.advance(0.5 + 0.5 * (number + 1) / len(windows))
    return shapely.points(rng.permutation(np.concatenate(centres))), given


def write_sample(points: NDArray[np.object_], names: Sequence[str], out: Path, grid: Grid) -> None:
    """Without the map's own classes, which would sway whoever labels the points."""
    empty = np.full(len(points), None, object)
    columns = {"point": np.arange(1, len(points) + 1), FIELD: empty, "note": empty}
    with geopackage.updating(out, grid) as package:
        package.write(LAYER, "Point", package.encode(points), columns)
        package.set_styles({LAYER: styles.sample_style(FIELD, names)})
