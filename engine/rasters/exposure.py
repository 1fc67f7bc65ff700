"""Undoing haze, darkness and colour casts, with one decision for the whole raster.

The models are trained on mild faults, so an ordinary photo is left alone. Each correction fades in, so that two
similar rasters are never treated very differently, and asks for contrast, which open water or one field lacks.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

BLACK, WHITE = 12, 230
"""The darkest and brightest of a typical aerial photo, outliers aside."""
DARKEST_MEDIAN = 0.18
"""Of the way from black to white, after haze is taken off."""
MAX_GAIN = 12
MIN_PIXELS = 64 * 64


@dataclass(frozen=True)
class Exposure:
    gains: tuple[float, ...]
    offsets: tuple[float, ...]
    """For red, green and blue."""

    def apply(self, pixels: NDArray[np.uint8]) -> None:
        for band, gain, offset in zip(pixels, self.gains, self.offsets, strict=False):
            band[:] = (np.arange(256) * gain + offset).round().clip(0, 255).astype(np.uint8).take(band)

    def __str__(self) -> str:
        return f"exposure corrected, with {max(self.gains):.1f} times the contrast"


def decide_exposure(sample: NDArray[np.uint8]) -> Exposure | None:
    """`sample` is [3, pixels] of valid colours."""
    # Pure black and white are as often a collar, a label or a cloud as a part of the scene.
    sample = sample[:, (sample.max(0, initial=0) > 0) & (sample.min(0, initial=255) < 255)]
    if sample.shape[1] < MIN_PIXELS:
        return None
    shares = [np.bincount(band, minlength=256).cumsum() / len(band) for band in sample]
    low, median, high, peak = np.array([each.searchsorted((0.003, 0.5, 0.995, 0.999)) for each in shares], float).T
    span = (high - low).max()

    # Where highlights stand out from the bulk, a narrow range is the light's doing and not the ground's.
    skewed = _fade((high - median).sum() / max((median - low).sum(), 1), 1.2, 1.8)
    veiled = max(_fade(low.min(), 55, 85), _fade(span, 175, 135) * skewed) * _fade(span, 25, 45)
    haze = max(veiled, _fade(low[2] - low[0], 35, 55) * _fade(span, 90, 130))
    darkness = _fade(peak.max(), 160, 110) * _fade(span / max(high.max(), 1), 0.45, 0.65) * _fade(span, 10, 18)
    # Faint haze is grey or blue, and any other tint is the ground's. Clipped highlights mean a washed-out photo.
    bluish = np.array([0, min(low[1:]) - low[0], low[2] - low[0]]).clip(0)
    tint = bluish + (low - low.min() - bluish) * _fade(low.min(), 85, 105)
    floor = low.min() + tint * max(_fade(high.max(), 252, 240), _fade(low.min(), 85, 55))
    # One bright roof in a plain field must not turn the field black.
    floor -= max(0, (DARKEST_MEDIAN * (high - floor).mean() - (median - floor).mean()) / (1 - DARKEST_MEDIAN))
    floor = haze * floor.clip(0)
    white = (high - floor).clip(1)
    # Only highlights, such as roofs and roads, tell the light's colour from the ground's.
    highlights = _fade((white / (median - floor).clip(1)).max(), 1.4, 1.8) * _fade(span / white.max(), 0.6, 0.8)
    cast = _fade(white.max() / white.min(), 1.2, 1.35) * highlights
    if not (haze or darkness or cast):
        return None
    gain = np.clip((WHITE - haze * BLACK) / white.max(), 1, MAX_GAIN) ** max(haze, darkness)
    gains = gain * (white.max() / white).clip(max=2) ** cast
    return Exposure(tuple(gains.tolist()), tuple((haze * BLACK - floor * gains).tolist()))


def _fade(value: float, none: float, full: float) -> float:
    return float(np.clip((value - none) / (full - none), 0, 1))
