"""Area estimates from reference points, with a map's classes as the strata."""

import numpy as np
from numpy.typing import NDArray

from engine.evaluation.matching import Matcher
from engine.metrics.area_estimates import AreaEstimates, estimate_areas
from engine.models.broad_classes import scored_classes
from engine.progress import Progress
from engine.rasters.saved_map import SavedMap
from engine.vectors.sampling import mapped_hectares


def estimate_from_points(
    counts: NDArray[np.int64], matcher: Matcher, result: SavedMap, progress: Progress
) -> AreaEstimates:
    """`counts` is [256 values of the reference, 256 of the map]. A broad class stands in for all of its members."""
    values, names = [each.value for each in matcher.classes], [each.name for each in matcher.classes]
    estimated_as = list(names)
    for name, members in scored_classes(matcher.classes, matcher.used.values()).items():
        for index in members if name not in names else ():
            estimated_as[index] = name
    labelled = list(matcher.used)
    columns = np.array(list(dict.fromkeys(estimated_as)))
    is_label = np.array(estimated_as)[matcher.allowed()[labelled].argmax(1), None] == columns
    in_strata = counts[np.ix_(labelled, values)].T @ is_label
    return estimate_areas(in_strata, mapped_hectares(result, progress)[values], names, estimated_as, result.is_measured)
