"""Every score comes from one table: pixels by label value and predicted class."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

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
    """Rows are true classes and columns predicted ones, in the order of `names`. Partial labels are left out."""
    names: list[str] = field(default_factory=list)


def confusion_matrix(labels: NDArray[np.uint8], predicted: NDArray[np.uint8]) -> NDArray[np.int64]:
    """[256, 256]: how many pixels have each label value and each predicted value."""
    pairs = labels.astype(np.uint16) << 8 | predicted
    return np.bincount(pairs.ravel(), minlength=1 << 16).reshape(256, 256)


def score(
    counts: NDArray[np.int64],
    allowed: NDArray[np.bool_],
    names: Sequence[str] | Mapping[str, Sequence[int]],
    unscored: Collection[str] = (),
) -> Scores:
    """Score [label values, classes] counts. A class is judged where the label says whether it is that class.

    `names` has one for each class or, to score several classes as one, gives each name's classes.
    """
    groups = names if isinstance(names, Mapping) else {name: [index] for index, name in enumerate(names)}
    members = np.array([np.isin(np.arange(allowed.shape[1]), each) for each in groups.values()])
    exact = (allowed[:, None] == members).all(2)
    by_truth = exact.T.astype(np.int64) @ counts
    hits, truths = (by_truth * members).sum(1), by_truth.sum(1)
    false_alarms = ((counts @ members.T) * ~(allowed @ members.T)).sum(0)
    # A mistake goes to the narrowest group that has the predicted class.
    narrowest = np.where(members, members.sum(1, keepdims=True), np.inf).argmin(0)
    confusion = (by_truth * ~members) @ np.eye(len(groups), dtype=np.int64)[narrowest] + np.diag(hits)
    classes = {
        name: ClassScores(
            iou=hit / (truth + false),
            f1=2 * hit / (truth + hit + false),
            precision=hit / max(hit + false, 1),
            recall=hit / truth,
            pixels=truth,
        )
        for name, hit, truth, false in zip(groups, hits.tolist(), truths.tolist(), false_alarms.tolist(), strict=True)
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
        names=list(groups),
    )
