"""The quick scoring that picks a run's best model, and calibrates a road model's threshold."""

import copy
from collections.abc import Sequence
from dataclasses import asdict, replace

import numpy as np
from numpy.typing import NDArray

from engine.datasets.folder import Split
from engine.inference.segmenter import Layer, Segmenter
from engine.inference.stream import Stream
from engine.metrics.counts import Scores, confusion_matrix, score
from engine.models.card import ModelCard
from engine.models.file import Model
from engine.runtimes.device import Device


def validate(model: Model, splits: Sequence[Split], shares: Sequence[float], device: Device) -> tuple[ModelCard, float]:
    """The card with its scores, and their mean by `shares`: of road IoU, or of mean IoU."""
    card = replace(model.card, threshold=0.5)
    segmenter, roads = Segmenter(Model(card, copy.deepcopy(model.network)), device), card.task == "roads"
    matrices = [_confusion_matrix(split, segmenter, "confidence" if roads else "classes") for split in splits]
    tables = [split.scheme.allowed(card.classes) for split in splits]
    names = [each.name for each in card.classes]

    def scored(percent: int) -> list[Scores]:
        if roads:
            counts = [np.add.reduceat(each[:, :101], [0, percent], axis=1) for each in matrices]
        else:
            counts = [each[:, [known.value for known in card.classes]] for each in matrices]
        return [
            score(each, allowed, names, split.scheme.unscored)
            for each, allowed, split in zip(counts, tables, splits, strict=True)
        ]

    def overall(scores: list[Scores]) -> float:
        pairs = [(headline(each, card), share) for each, share in zip(scores, shares, strict=True)]
        known = [(value, share) for value, share in pairs if value is not None]
        return sum(value * share for value, share in known) / (sum(share for _, share in known) or 1)

    # Nearest to even odds first, so that it wins a tie.
    percents = sorted(range(5, 96), key=lambda each: abs(each - 50)) if roads else [50]
    percent = max(percents, key=lambda each: overall(scored(each)))
    scores = scored(percent)
    by_name = {split.name: asdict(each) for split, each in zip(splits, scores, strict=True)}
    return replace(card, threshold=percent / 100, scores=by_name), overall(scores)


def headline(scores: Scores, card: ModelCard) -> float | None:
    if card.task == "roads":
        return scores.classes["road"].iou if "road" in scores.classes else None
    return scores.mean_iou if scores.classes else None


def _confusion_matrix(split: Split, segmenter: Segmenter, layer: Layer) -> NDArray[np.int64]:
    counts = np.zeros((256, 256), np.int64)
    for sample in split.samples:
        with sample.open() as imagery:
            for blocks, _ in Stream(imagery, segmenter).blocks([layer]):
                for block in blocks:
                    counts += confusion_matrix(sample.read_labels(block.window), block.layers[layer])
    return counts
