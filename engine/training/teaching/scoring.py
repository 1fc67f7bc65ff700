"""How good teaching was, by cross-validation: each label is judged by a head that was fitted without it."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np
import torch
from scipy.spatial import KDTree
from torch import Tensor

from engine.datasets.drawn_labels import Drawn
from engine.datasets.holdout import FOLDS
from engine.metrics.counts import score
from engine.metrics.held_out import ENOUGH_POLYGONS, ENOUGH_WEIGHT, HeldOutScore
from engine.models.card import ROAD_CLASSES
from engine.networks.taught import Head
from engine.progress import Progress
from engine.rasters.result import NODATA
from engine.training.teaching.examples import Cells, Examples
from engine.training.teaching.fitting import class_indices, classify, fit, mixture

GUARD_PIXELS = 8
"""Examples this near a held-out one are left out too, as their features are nearly its own."""
ENOUGH_ROAD_PIXELS = 3000


class Folds:
    def __init__(self, examples: Examples, labels: Drawn) -> None:
        self.examples, self.scenes, drawn = examples, labels.held_out(), examples.drawn
        self.folds, self._on_map = torch.full((len(drawn),), -1), np.zeros((len(drawn), 2))
        for number, (scene, held) in enumerate(zip(labels.scenes, self.scenes, strict=True)):
            own, grid = drawn.scenes == number, scene.imagery.grid
            self.folds[own] = torch.from_numpy(held.folds_at(drawn.points[own].numpy()))
            # On the map, as two images may show one place.
            self._on_map[own.numpy()] = grid.to_map(drawn.points[own].numpy())
        self._guard = float(np.linalg.norm(np.diff(grid.to_map(np.array([[0.0, 0], [GUARD_PIXELS, 0]])), axis=0)))

    def without(self, fold: int) -> Examples:
        held = self._on_map[(self.folds == fold).numpy()]
        distances = KDTree(held).query(self._on_map, distance_upper_bound=self._guard)[0]
        return replace(self.examples, drawn=self.examples.drawn[torch.from_numpy(np.isinf(distances))])


def cross_validate(
    examples: Examples, labels: Drawn, head: Head, seen: Collection[int], progress: Progress
) -> HeldOutScore:
    """`head` was fitted to all the labels. `seen` has the polygons that the starting model was taught with."""
    drawn, classes = examples.drawn, labels.classes
    names, truth = [each.name for each in classes.classes], class_indices(drawn, classes)
    fresh = ~torch.isin(drawn.polygons, torch.tensor(list(seen), dtype=torch.long))
    enough = {index: _is_enough(drawn[fresh & (truth == index)], labels) for index in truth.unique().tolist()}
    scored = fresh & torch.tensor([enough.get(index, False) for index in range(len(names))])[truth]
    counts = np.zeros((2, len(names), len(names)))
    folds = Folds(examples, labels) if scored.any() else None
    for fold in range(FOLDS):
        progress.advance(fold / FOLDS)
        if folds and (held := scored & (folds.folds == fold)).any() and len((rest := folds.without(fold)).drawn):
            cells = drawn[held]
            before = mixture(rest.drawn, classes).argmax(0)[cells.probability.argmax(1)]
            for table, found in zip(counts, (classify(fit(rest, classes), cells), before), strict=True):
                np.add.at(table, (truth[held].numpy(), found.numpy()), cells.pixels.numpy())
    exact = np.eye(len(names), dtype=bool)
    taught, start = (score(each.round().astype(np.int64), exact, names) if each.any() else None for each in counts)
    too_few = [
        "not road" if classes.classes[index] == ROAD_CLASSES[0] else names[index]
        for index, has_enough in enough.items()
        if not has_enough
    ]
    return HeldOutScore(taught, start, too_few, None if classes.only_drawn else _changed(head, examples.ground))


def _is_enough(cells: Cells, labels: Drawn) -> bool:
    if labels.has_road_lines:  # whose whole area is one polygon
        return float(cells.pixels.sum()) >= ENOUGH_ROAD_PIXELS
    return len(cells.polygons.unique()) >= ENOUGH_POLYGONS or float(cells.weights.sum()) >= ENOUGH_WEIGHT


def _changed(head: Head, ground: Cells) -> float | None:
    undrawn = ground[ground.values == NODATA]
    changed: Tensor = classify(head, undrawn) != undrawn.probability.argmax(1)
    return float(changed.float().mean()) if len(undrawn) else None
