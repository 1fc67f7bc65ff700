"""Telling red, green and blue from blue, green and red, where a file does not say."""

import numpy as np
from numpy.typing import NDArray

WEIGHTS = (17, 9, 12, 12, 7, 7, -15)
"""Of the cues, from a logistic regression on the training imagery and its reverse."""
MIN_LOG_ODDS = 1


def is_red_first(sample: NDArray) -> bool:
    """Of [4, pixels]. Satellites begin with blue, so only clear evidence counts."""
    if not sample.size or sample[3].min() == sample[3].max():
        return True  # the fourth is alpha, so this is a picture
    colours = sample[:3, :: max(1, sample.shape[1] // 65536)].astype(float)
    colours = colours[:, ((colours > 0) & (colours < colours.max())).all(0)]
    return colours.size > 0 and bool(cues(colours) @ WEIGHTS > MIN_LOG_ODDS)


def cues(colours: NDArray) -> NDArray:
    """Each changes sign if the first band and the third are swapped. Red is the more varied, and shadows are blue."""
    first, green, third = logs = np.log(colours + colours.mean() / 100)
    warmth, brightness, greenness = first - third, logs.mean(0), green - (first + third) / 2

    def warmth_where(values: NDArray, low: int, high: int) -> float:
        limits = np.percentile(values, (low, high), method="nearest")
        return warmth[(limits[0] <= values) & (values <= limits[1])].mean()

    spreads, peaks = colours.std(1) + 1e-9, np.percentile(colours, 99, 1)
    found = (
        warmth.mean(),
        np.log(spreads[0] / spreads[2]),
        warmth_where(brightness, 40, 90) - warmth_where(brightness, 0, 10),
        warmth_where(greenness, 75, 100) - warmth.mean(),
        warmth_where(brightness, 90, 100) - warmth.mean(),
        warmth_where(greenness, 0, 10) - warmth.mean(),
        np.log(peaks[0] / peaks[2]),
    )
    return np.clip(found, -0.25, 0.25)
