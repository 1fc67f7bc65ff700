"""Telling an elevation model, or another measurement, from a panchromatic photo."""

import re

import numpy as np
from numpy.typing import NDArray
from rasterio.io import DatasetReader

from engine.rasters.names import words_in

ELEVATION_DRIVERS = {"SRTMHGT", "USGSDEM", "DTED", "BT", "Terragen", "HF2", "BAG"}
LAG = 4
"""Pixels. Texture is measured this far apart, so that an enlarged photo still has some."""
MIN_TEXTURE = 0.01
"""A share of the range. The smoothest of 177 aerial photos has 0.019."""
MIN_LEVEL_SHARE = 0.22
"""Of pixels, that equal their neighbour. A photo's grain leaves few that do."""
MAX_OBJECT = 64
"""Pixels. Houses and trees on level ground are narrower on average, and a photo within a black collar is wider."""


def is_elevation(dataset: DatasetReader, sample: NDArray) -> bool:
    """`sample` has the first band's valid values, in the order of their rows."""
    words = words_in(dataset.descriptions[0] or "")
    if (
        dataset.driver in ELEVATION_DRIVERS
        or words & {"elevation", "height", "altitude", "dem", "dsm", "dtm", "ndsm", "chm"}
        or re.fullmatch(r"(?i)[cd]?m|met(re|er)s?|ft|(us survey )?f(oo|ee)t", dataset.units[0] or "")
    ):
        return True
    filled = sample != 0
    values = sample[filled].astype(np.float64)
    if sample.size >= 32 * 32 and 0 < values.size < min(0.75 * sample.size, MAX_OBJECT * np.diff(filled).sum() / 2):
        return True  # heights above the ground
    if values.size < 32 * 32:
        return False
    low, tenth, quartile, high = np.percentile(values, (1, 10, 25, 99))
    level = (np.diff(values) == 0).mean() > MIN_LEVEL_SHARE
    if level and low <= max(1, 0.03 * high) and tenth < 0.1 * high:
        return True  # the same, where the ground is a few steps above zero
    bends = np.abs(values[: -2 * LAG] - 2 * values[LAG:-LAG] + values[2 * LAG :])
    if sample.dtype == np.uint8:
        # A photo that fills 8 bits has edges, even if most of it is calm water.
        return bool(
            high - low > 100 and np.percentile(bends, 90) <= 2 and np.median(np.abs(np.diff(values[::LAG]))) > 0
        )
    if sample.dtype.kind != "f":
        return bool(high > low and (low > 0.85 * high or np.median(bends) - 1 < MIN_TEXTURE * (high - low)))
    # Brightness runs from near zero to 1, or to a sensor's counts. Heights above ground are mostly near zero.
    like_brightness = -0.05 * high <= low <= 0.7 * high and quartile > 0.02 * high and not 1.5 < high < 100
    return bool(high > low and (not like_brightness or np.median(bends) < 1.5 * MIN_TEXTURE * (high - low)))
