"""Telling a raster that was enlarged from a coarser one, such as a web map past its last zoom level."""

import itertools

import numpy as np
from numpy.typing import NDArray
from rasterio.windows import Window

from engine.rasters.imagery import Imagery

SQUARES, SIDE = 4, 48
"""It is judged from this many squares each way, of this many of the coarse pixels a side."""
ENLARGEMENTS = (1.8, 7)
"""The factors that can be told. Less leaves no room for finer detail, and more takes long to read."""
MAX_FINE_POWER = 0.026
"""Cubic enlargements of the training images have 0.023 at most, and the softest real ones 0.029."""


def is_enlarged(imagery: Imagery, factor: float) -> bool:
    """Whether it shows nothing that pixels `factor` times as large would not."""
    side, (height, width) = round(SIDE * factor), imagery.dataset.shape
    if not ENLARGEMENTS[0] <= factor <= ENLARGEMENTS[1] or side > min(height, width):
        return False
    rows, columns = (np.linspace(0, each - side, SQUARES + 2, dtype=int)[1:-1].tolist() for each in (height, width))
    patches = (imagery.read(Window(column, row, side, side)) for row, column in itertools.product(rows, columns))
    squares = np.array([patch.pixels[:3].mean(0) for patch in patches if patch.valid.all() and np.ptp(patch.pixels)])
    return len(squares) > 0 and (_repeats_rows(squares, factor) or _lacks_fine_detail(squares, factor))


def _repeats_rows(squares: NDArray, factor: float) -> bool:
    """As enlarging by the nearest neighbour does."""
    return bool((~np.diff(squares, axis=1).any(2)).mean() > 0.9 * (1 - 1 / factor))


def _lacks_fine_detail(squares: NDArray, factor: float) -> bool:
    """Compares the power of what is too fine for the coarse pixels with that of the finest that they can show."""
    side = squares.shape[1]
    tapered = (squares - squares.mean((1, 2), keepdims=True)) * np.outer(*[np.hanning(side)] * 2)
    power = np.square(np.abs(np.fft.rfft2(tapered))).sum(0)
    cycles = np.maximum(np.abs(np.fft.fftfreq(side))[:, None], np.fft.rfftfreq(side)) * factor
    fine, shown = (power[(low < cycles) & (cycles < high)].mean() for low, high in ((0.62, 0.9), (0.3, 0.5)))
    return bool(fine < MAX_FINE_POWER * shown)
