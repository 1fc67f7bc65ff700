"""Areas and accuracies from a sample that is stratified by the map's classes.

These are equations 1 to 11 of Olofsson et al. 2014, "Good practices for estimating area and assessing accuracy of
land change", Remote Sensing of Environment 148.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Z_95 = 1.96
MIN_POINTS = 20
"""With fewer in a mapped class, the normal approximation behind the margins is poor."""


@dataclass(frozen=True)
class ClassEstimate:
    """A margin is half of the 95% confidence interval. What cannot be known is None."""

    hectares: float | None
    hectares_margin: float | None
    mapped_hectares: float | None
    percent: float
    percent_margin: float
    users_accuracy: float | None
    users_accuracy_margin: float | None
    producers_accuracy: float | None
    producers_accuracy_margin: float | None
    points: int
    """Those that fell where the map has this class."""


@dataclass(frozen=True)
class AreaEstimates:
    overall_accuracy: float
    overall_accuracy_margin: float
    classes: dict[str, ClassEstimate]
    too_few_points: list[str]


def estimate_areas(
    counts: NDArray[np.int64],
    mapped: NDArray[np.float64],
    strata: Sequence[str],
    estimated_as: Sequence[str] | None = None,
    in_hectares: bool = True,
) -> AreaEstimates:
    """`counts` has a row for each stratum, and a column for each true class. `mapped` is each stratum's area.

    Each stratum is its own class, unless `estimated_as` joins several. Of a stratum with no points nothing is known:
    it is taken as mapped, and all of its area goes into each margin.
    """
    names = list(dict.fromkeys(estimated_as or strata))
    agrees = np.array(list(estimated_as or strata))[:, None] == np.array(names)
    weights, points = mapped / mapped.sum(), counts.sum(1, keepdims=True)
    shares = np.where(points > 0, counts / points.clip(1), agrees)
    # One point shows no spread, so it gets the largest that there can be.
    spread = np.where(points > 1, shares * (1 - shares) / (points - 1).clip(1), 0.25 * points)
    variances, unknown = weights[:, None] ** 2 * spread, weights * (points[:, 0] == 0)
    own, others = (variances * agrees).sum(0), (variances * ~agrees).sum(0)

    area, right, on_map = weights @ shares, weights @ (shares * agrees), weights @ agrees
    area_margin, sampled = Z_95 * np.sqrt(own + others) + unknown.sum(), points[:, 0] @ agrees
    with np.errstate(invalid="ignore", divide="ignore"):
        users = np.where(sampled, right / on_map, np.nan)
        users_margin = np.where(sampled, (Z_95 * np.sqrt(own) + unknown @ agrees) / on_map, np.nan)
        producers = np.where(counts.any(0), right / area, np.nan)
        producers_margin = (Z_95 * np.sqrt((1 - producers) ** 2 * own + producers**2 * others) + unknown.sum()) / area
    total = mapped.sum() if in_hectares else np.nan
    classes = {
        name: ClassEstimate(
            hectares=_known(area[n] * total),
            hectares_margin=_known(area_margin[n] * total),
            mapped_hectares=_known(on_map[n] * total),
            percent=float(100 * area[n]),
            percent_margin=float(100 * area_margin[n]),
            users_accuracy=_known(users[n]),
            users_accuracy_margin=_known(users_margin[n]),
            producers_accuracy=_known(producers[n]),
            producers_accuracy_margin=_known(producers_margin[n]),
            points=int(sampled[n]),
        )
        for n, name in enumerate(names)
    }
    too_few = [name for n, name in enumerate(strata) if mapped[n] and points[n, 0] < MIN_POINTS]
    return AreaEstimates(float(right.sum()), float(Z_95 * np.sqrt(own.sum()) + unknown.sum()), classes, too_few)


def _known(value: float) -> float | None:
    return None if np.isnan(value) else float(value)
