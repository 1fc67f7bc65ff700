"""From a raster's values to the 0 to 255 of a photograph. One decision serves the whole raster."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

DISPLAY_WHITES = (1, 255, 65535)
"""White in images that were made for display. Such an image is trusted even if it is rather dark."""
SENSOR_WHITES = (1023, 2047, 4095, 16383, 32767)
DARKEST_MEDIAN = 0.2
"""Linear data, such as reflectance, is darker than any photograph, and is lifted to this."""


@dataclass(frozen=True)
class Scaling:
    gains: tuple[float, ...]
    offsets: tuple[float, ...]
    """The file's own scale and offset for each band. `black` and `white` are in the units that they give."""
    black: float
    white: float
    gamma: float = 1.0

    def apply(self, values: NDArray) -> NDArray[np.uint8]:
        span = self.white - self.black
        pixels = np.empty(values.shape, np.uint8)
        for band, gain, offset, out in zip(values, self.gains, self.offsets, pixels, strict=True):
            with np.errstate(over="ignore", invalid="ignore"):
                level = band.astype(np.float32) * np.float32(gain / span) + np.float32((offset - self.black) / span)
            level = np.fmin(np.fmax(level, 0, out=level), 1, out=level)  # these also clear NaN
            out[:] = (level if self.gamma == 1 else level**self.gamma) * 255 + 0.5
        return pixels

    def __str__(self) -> str:
        return f"{self.black:.6g} to {self.white:.6g}" + (f", gamma {self.gamma:.2f}" if self.gamma != 1 else "")


def decide_scaling(sample: NDArray, gains: tuple[float, ...], offsets: tuple[float, ...]) -> Scaling:
    """`sample` is [bands, pixels] of valid values. All bands share one stretch, which keeps the colours."""
    if len(set(gains)) == len(set(offsets)) == 1 and gains[0] > 0:
        gains, offsets = (1.0,) * len(gains), (0.0,) * len(gains)  # a stretch undoes these anyway
    if sample.dtype.kind != "f" and (below := (sample < np.iinfo(sample.dtype).max).all(0)).any():
        sample = sample[:, below]  # clouds and fill, of which there may be a great deal
    values = (sample * np.array(gains)[:, None] + np.array(offsets)[:, None]).ravel()
    if not values.size:
        return Scaling(gains, offsets, 0, 255)

    # Saturated and dead pixels lie far outside the bulk, and must not set the range.
    lower, upper = np.percentile(values, (5, 95))
    margin = 6 * max(upper - lower, abs(upper) / 4)
    values = values[(values >= lower - margin) & (values <= upper + margin)]
    low, median, high = np.percentile(values, (0.1, 50, 99.9))

    if low >= 0 and high <= 255 and (sample.dtype.kind in "iu" or high > 100) and set(gains) == {1}:
        return Scaling(gains, offsets, 0, 255)
    black, white = _range(low, high)
    level = max((median - black) / (white - black), 1e-3)
    gamma = max(0.5, math.log(DARKEST_MEDIAN) / math.log(level)) if level < DARKEST_MEDIAN else 1.0
    return Scaling(gains, offsets, float(black), float(white), gamma)


def _range(low: float, high: float) -> tuple[float, float]:
    if low >= -0.02 * high:
        for white in DISPLAY_WHITES:
            if 0.5 * white <= high <= white:
                return 0, white
        if low < 0.2 * high:
            return 0, next((white for white in SENSOR_WHITES if 0.8 * white <= high <= white), high * 1.05)
    # An offset or haze lifts black. The least span keeps a plain scene's noise from filling the range.
    span = max(high - low, abs(high) / 4, 1e-12)
    middle = (low + high) / 2
    return middle - 0.55 * span, middle + 0.55 * span
