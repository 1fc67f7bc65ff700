"""Buildings counted one by one, as in the SpaceNet challenges."""

from dataclasses import dataclass

import numpy as np
import shapely
from numpy.typing import NDArray
from scipy.sparse import csr_array
from scipy.sparse.csgraph import maximum_bipartite_matching

MIN_IOU = 0.5


@dataclass(frozen=True)
class BuildingCount:
    reference: int
    found: int
    matched: int
    precision: float
    recall: float
    f1: float

    @staticmethod
    def of(reference: int, found: int, matched: int) -> "BuildingCount":
        rates = matched / max(found, 1), matched / max(reference, 1), 2 * matched / max(reference + found, 1)
        return BuildingCount(reference, found, matched, *rates)


def match_buildings(truth: NDArray[np.object_], found: NDArray[np.object_]) -> NDArray[np.intp]:
    """For each true building, the found one with an IoU of 0.5 or more, or -1. None is used twice."""
    one, other = shapely.STRtree(found).query(truth)
    shared = shapely.area(truth[one] & found[other])
    close = shared >= MIN_IOU * (shapely.area(truth[one]) + shapely.area(found[other]) - shared)
    pairs = one[close].astype(np.int32), other[close].astype(np.int32)
    return maximum_bipartite_matching(csr_array((np.ones(close.sum()), pairs), (len(truth), len(found))), "column")
