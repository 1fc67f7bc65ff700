"""Every score comes from one table: pixels by label value and predicted class."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True)
class ClassScores:
    iou: float
    f1: float
    precision: float
    recall: float
    pixels: int


@dataclass(frozen=True)
class Scores:
    overall_accuracy: float
    mean_iou: float
    mean_f1: float
    classes: dict[str, ClassScores]
    """Only those with labelled pixels."""
    confusion: list[list[int]]
    """Rows are true classes and columns predicted ones, in the model's order. Partial labels are left out."""


def confusion_matrix(labels: NDArray[np.uint8], predicted: NDArray[np.uint8]) -> NDArray[np.int64]:
    """[256, 256]: how many pixels have each label value and each predicted value."""
    pairs = labels.astype(np.uint16) << 8 | predicted
    return np.bincount(pairs.ravel(), minlength=1 << 16).reshape(256, 256)


def score(
    counts: NDArray[np.int64], allowed: NDArray[np.bool_], names: Sequence[str], unscored: Collection[str] = ()
) -> Scores:
    """Score [label values, classes] counts. A class is judged where the label says whether it is that class."""
    exact = allowed & (allowed.sum(1, keepdims=True) == 1)
    confusion = exact.T.astype(np.int64) @ counts
    hits, truths, false_alarms = confusion.diagonal(), confusion.sum(1), (counts * ~allowed).sum(0)
    classes = {
        name: ClassScores(
            iou=hit / (truth + false),
            f1=2 * hit / (truth + hit + false),
            precision=hit / max(hit + false, 1),
            recall=hit / truth,
            pixels=truth,
        )
        for name, hit, truth, false in zip(names, hits.tolist(), truths.tolist(), false_alarms.tolist(), strict=True)
        if truth
    }
    averaged = [each for name, each in classes.items() if name not in unscored]
    present = max(len(averaged), 1)
    return Scores(
        overall_accuracy=float(hits.sum() / max(truths.sum(), 1)),
        mean_iou=sum(each.iou for each in averaged) / present,
        mean_f1=sum(each.f1 for each in averaged) / present,
        classes=classes,
        confusion=confusion.tolist(),
    )
