"""Laying two dates over each other by their edges, which light and season leave where they are."""

import numpy as np
from numpy.typing import NDArray
from scipy import fft, ndimage

from engine.changes.dates import ImageView, View
from engine.rasters.result import NODATA

Edges = NDArray[np.complex64]
"""Each cell's edge, with its angle doubled so that dark on light equals light on dark. Strengths run from 0 to 1."""

MAX_SHIFT = 12
"""In cells."""
PEAK_DEVIATIONS = 5
"""A shift counts only if it fits this many standard deviations better than the others do."""
FAINTEST_SLOPE = 0.3
"""In grey levels a cell. Anything less is the noise of a blank surface."""


def slopes(view: ImageView, blur: float) -> NDArray[np.complex64]:
    """The gradient of the brightness, as x + iy. It is zero beside no-data, whose edge is none on the ground."""
    down, across = np.gradient(ndimage.gaussian_filter(view.colours.mean(0, dtype=np.float32), blur))
    return (across + 1j * down) * _clear_of_nodata(view, round(3 * blur))


def image_edges(slope: NDArray[np.complex64]) -> Edges:
    """Strong edges count no more than a few times the usual texture, so that contrast does not matter."""
    strength = np.abs(slope)
    some = strength[::3, ::3]
    usual = max(float(np.median(some[some > 0])) if some.any() else 0, FAINTEST_SLOPE)
    return slope**2 / (strength**2 + np.float32(2 * usual**2))


def map_edges(view: View) -> Edges:
    classes = view.classes
    across, down = (np.diff(classes, axis=axis, append=classes.take([-1], axis)) != 0 for axis in (1, 0))
    clear = _clear_of_nodata(view, 1)
    return (across & clear) + np.complex64(1j) * (down & clear)


def find_shift(before: Edges, after: Edges) -> tuple[int, int]:
    """The rows and columns by which to move `before` onto `after`. Nothing, where no shift stands out."""
    shape = [fft.next_fast_len(side) for side in after.shape]
    spectra = [fft.fft2(each, shape) for each in (before, after)]
    steps = np.arange(-MAX_SHIFT, MAX_SHIFT + 1)
    fit = fft.ifft2(spectra[1] * spectra[0].conj(), overwrite_x=True).real[np.ix_(steps, steps)]
    fit = ndimage.gaussian_filter(fit - np.median(fit), 0.7)
    # Along a straight road all shifts fit alike, and the least is the likeliest.
    row, column = np.unravel_index((fit * (1 - 0.01 * np.hypot(steps, steps[:, None]))).argmax(), fit.shape)
    deviation = 1.48 * np.median(np.abs(fit))
    stands_out = fit[row, column] > PEAK_DEVIATIONS * deviation and max(abs(steps[[row, column]])) < MAX_SHIFT
    return (int(steps[row]), int(steps[column])) if stands_out else (0, 0)


def _clear_of_nodata(view: View, cells: int) -> NDArray[np.bool_]:
    return ndimage.minimum_filter(view.classes != NODATA, 2 * cells + 1)
