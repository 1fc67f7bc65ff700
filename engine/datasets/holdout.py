"""Setting labels aside for an honest score: whole polygons, or blocks of large ones."""

import math
from collections.abc import Sequence

import numpy as np
import shapely
from numpy.typing import NDArray
from rasterio.windows import Window
from scipy.ndimage import maximum_filter

from engine.rasters.features import Burner, Geometries
from engine.rasters.result import NODATA

FOLDS = 5
GUARD_PIXELS = 3
"""The two splits are kept this far apart, as neighbouring pixels are nearly the same pixel."""


class SceneLabels:
    """One scene's polygons, each in a fold. The first is `val`. Where they meet, the later keeps its ground."""

    def __init__(self, polygons: Geometries, values: NDArray[np.uint8], folds: NDArray[np.intp]) -> None:
        self._polygons, self._folds = polygons, folds
        self._ranks = Burner(polygons, np.arange(1, len(polygons) + 1, dtype=np.int32), 0)
        self._values, self._held = np.append(np.uint8(NODATA), values), np.append(False, folds == 0)

    def polygons(self, split: str) -> Geometries:
        return self._polygons[self._held[1:] == (split == "val")]

    def folds_at(self, points: NDArray[np.floating]) -> NDArray[np.intp]:
        """For [points, 2] in pixel coordinates. A point that is in no polygon gets -1."""
        found, polygons = self._ranks.tree.query(shapely.points(points), "intersects")
        top = np.full(len(points), -1)
        np.maximum.at(top, found, polygons)
        return np.append(self._folds, -1)[top]

    def read(self, split: str, window: Window, shape: tuple[int, int]) -> NDArray[np.uint8]:
        # In pixels, because cutting each neighbour out of a large polygon takes the square of the time.
        ranks = self._ranks.read(window, shape)
        rivals = np.where(self._held[ranks] == (split == "val"), 0, ranks)
        return self._values[np.where(ranks > maximum_filter(rivals, 2 * GUARD_PIXELS + 1), ranks, 0)]


def hold_out(
    shapes: Sequence[Geometries], values: Sequence[NDArray[np.uint8]], blocks: int = FOLDS
) -> list[SceneLabels]:
    """Takes each scene's polygons and their values. A polygon that has much of its class is cut up."""
    scenes = np.repeat(np.arange(len(shapes)), [len(each) for each in shapes])
    every_shape, every_value = np.concatenate(shapes), np.concatenate(values)
    rng, parts = np.random.default_rng(0), []
    for value in np.unique(every_value):
        sources = np.flatnonzero((every_value == value) & (shapely.area(every_shape) > 0))
        pieces, owners = _cut(every_shape[sources], blocks)
        parts.append((pieces, sources[owners], (2 * rng.permutation(len(pieces)) + 1) * FOLDS // (2 * len(pieces))))
    pieces, sources, folds = (np.concatenate(each) for each in zip(*parts, strict=True))
    # By the polygon as it was drawn: a small piece of a field must not cover a house.
    order = np.argsort(-shapely.area(every_shape)[sources], kind="stable")
    in_scenes = (order[scenes[sources[order]] == scene] for scene in range(len(shapes)))
    return [SceneLabels(pieces[own], every_value[sources[own]], folds[own]) for own in in_scenes]


def _cut(shapes: Geometries, least: int) -> tuple[Geometries, NDArray[np.intp]]:
    share = shapely.area(shapes).sum() / least
    side, whole = math.sqrt(share), shapely.area(shapes) <= 1.5 * share
    pieces, owners = [shapes[whole]], [np.flatnonzero(whole)]
    for owner in np.flatnonzero(~whole):
        shape = shapes[owner]
        left, top, right, bottom = shape.bounds
        step = max(side, (right - left) / 64, (bottom - top) / 64)
        x, y = np.meshgrid(np.arange(left, right, step), np.arange(top, bottom, step))
        cut = shapely.box(x, y, x + step, y + step).ravel() & shape
        pieces.append(cut[shapely.area(cut) > 0])
        owners.append(np.full(len(pieces[-1]), owner))
    return np.concatenate(pieces), np.concatenate(owners)
