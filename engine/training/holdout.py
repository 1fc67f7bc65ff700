"""Setting labels aside for an honest score: whole polygons, or blocks of large ones."""

import math
from collections.abc import Sequence

import numpy as np
import shapely
from numpy.typing import NDArray

from engine.rasters.features import Geometries

ONE_IN = 5
GUARD_PIXELS = 3
"""Training labels this near held-out ones are dropped, as neighbouring pixels are nearly the same pixel."""

Labelled = tuple[Geometries, NDArray[np.uint8]]


def hold_out(
    shapes: Sequence[Geometries], values: Sequence[NDArray[np.uint8]], blocks: int = ONE_IN
) -> dict[str, list[Labelled]]:
    """For `train` and `val`, each scene's polygons and their values. A polygon that has much of its class is cut up."""
    scenes = np.repeat(np.arange(len(shapes)), [len(each) for each in shapes])
    every_shape, every_value = np.concatenate(shapes), np.concatenate(values)
    rng, parts = np.random.default_rng(0), []
    for value in np.unique(every_value):
        sources = np.flatnonzero((every_value == value) & (shapely.area(every_shape) > 0))
        pieces, owners = _cut(every_shape[sources], blocks)
        parts.append((pieces, sources[owners], rng.permutation(len(pieces)) < round(len(pieces) / ONE_IN)))
    pieces, sources, held = (np.concatenate(each) for each in zip(*parts, strict=True))

    splits: dict[str, list[Labelled]] = {"train": [], "val": []}
    for scene in range(len(shapes)):
        train, val = (np.flatnonzero((scenes[sources] == scene) & (held == wanted)) for wanted in (False, True))
        kept, guards = pieces[train], shapely.buffer(pieces[val], GUARD_PIXELS, quad_segs=2)
        scored = pieces[val]
        for near, guard in shapely.STRtree(guards).query(kept, "intersects").T:
            # The smaller polygon is on top, and keeps its ground.
            if shapely.area(pieces[train[near]]) < shapely.area(pieces[val[guard]]):
                scored[guard] -= shapely.buffer(pieces[train[near]], GUARD_PIXELS, quad_segs=2)
            else:
                kept[near] -= guards[guard]
        for split, polygons, index in (("train", kept, train), ("val", scored, val)):
            left = shapely.area(polygons) > 0
            splits[split].append((polygons[left], every_value[sources[index]][left]))
    return splits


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
