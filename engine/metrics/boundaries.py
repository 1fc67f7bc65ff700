"""The boundary F-score: how much of each outline lies within a few pixels of the other."""

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import KDTree

TOLERANCES = (1, 2, 3, 4, 5)


def boundary_counts(truth: NDArray[np.bool_], found: NDArray[np.bool_], known: NDArray[np.bool_]) -> NDArray[np.int64]:
    """[found, true] by [all, then matched at each tolerance]: counts of boundary pixels, which add over images."""
    outlines = [_outline(mask, known) for mask in (found, truth)]
    counts = []
    for own, other in (outlines, outlines[::-1]):
        distance = KDTree(other).query(own, distance_upper_bound=TOLERANCES[-1] + 1)[0]
        counts.append([len(own), *((distance <= each).sum() for each in TOLERANCES)])
    return np.array(counts)


def boundary_f(counts: NDArray[np.int64]) -> dict[int, float]:
    precision, recall = counts[:, 1:] / counts[:, :1].clip(1)
    return dict(zip(TOLERANCES, (2 * precision * recall / (precision + recall).clip(1e-12)).tolist(), strict=True))


def _outline(mask: NDArray[np.bool_], known: NDArray[np.bool_]) -> NDArray[np.intp]:
    """The mask's pixels that have a side on a pixel known to be outside it."""
    outside = np.pad(known & ~mask, 1)
    return np.argwhere(mask & known & (outside[:-2, 1:-1] | outside[2:, 1:-1] | outside[1:-1, :-2] | outside[1:-1, 2:]))
