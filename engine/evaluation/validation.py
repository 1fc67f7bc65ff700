"""The quick scoring that picks a run's best model, and calibrates a road model's threshold."""

import copy
from collections.abc import Sequence
from dataclasses import asdict, replace

import numpy as np
from numpy.typing import NDArray

from engine.datasets.folder import Split
from engine.inference.segmenter import Segmenter
from engine.inference.stream import Stream
from engine.metrics.counts import Scores, confusion_matrix, score
from engine.models.card import ModelCard
from engine.models.file import Model
from engine.runtimes.device import Device
from engine.runtimes.torch_runtime import TorchRuntime


def validate(model: Model, splits: Sequence[Split], shares: Sequence[float], device: Device) -> tuple[ModelCard, float]:
    """The card with its scores, and their mean by `shares`: of the task's headline score."""
    card = replace(model.card, threshold=0.5)
    segmenter = Segmenter(TorchRuntime(Model(card, copy.deepcopy(model.network)), device))
    task = segmenter.task
    matrices = [_confusion_matrix(split, segmenter) for split in splits]

    def scored(percent: int) -> list[Scores]:
        return [_scores(counts, segmenter, split, percent) for counts, split in zip(matrices, splits, strict=True)]

    def overall(scores: list[Scores]) -> float:
        pairs = [(task.headline(each), share) for each, share in zip(scores, shares, strict=True)]
        known = [(value, share) for value, share in pairs if value is not None]
        return sum(value * share for value, share in known) / (sum(share for _, share in known) or 1)

    percent = max(task.thresholds, key=lambda each: overall(scored(each)))
    scores = scored(percent)
    by_name = {split.name: asdict(each) for split, each in zip(splits, scores, strict=True)}
    return replace(card, threshold=percent / 100, scores=by_name), overall(scores)


def scores_of(segmenter: Segmenter, split: Split) -> Scores:
    """At the model's own threshold, and without the outlines and networks that a full evaluation takes long over."""
    return _scores(_confusion_matrix(split, segmenter), segmenter, split, 50)


def _scores(counts: NDArray[np.int64], segmenter: Segmenter, split: Split, percent: int) -> Scores:
    card, scheme = segmenter.card, split.scheme
    by_class = counts @ segmenter.task.class_table(card, percent)
    return score(by_class, scheme.allowed(card.classes), scheme.scored(card.classes), scheme.unscored)


def _confusion_matrix(split: Split, segmenter: Segmenter) -> NDArray[np.int64]:
    counts, layer = np.zeros((256, 256), np.int64), segmenter.task.scored_layer
    for sample in split.samples:
        with sample.open() as imagery:
            for blocks, _ in Stream(imagery, segmenter).blocks([layer]):
                for block in blocks:
                    counts += confusion_matrix(sample.read_labels(block.window), block.layers[layer])
    return counts
