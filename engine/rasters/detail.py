"""Telling a raster that was enlarged from a coarser one, such as a web map past its last zoom level."""

import itertools
import math

import numpy as np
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
    return ENLARGEMENTS[0] <= factor <= ENLARGEMENTS[1] and fine_power(imagery, factor) < MAX_FINE_POWER


def fine_power(imagery: Imagery, factor: float) -> float:
    """The power of detail that is too fine for the coarse pixels, against that of the finest that they can show."""
    side, (height, width) = round(SIDE * factor), imagery.dataset.shape
    if side > min(height, width):
        return math.inf
    taper, power = np.outer(*[np.hanning(side)] * 2), np.zeros((side, side // 2 + 1))
    rows, columns = (np.linspace(0, each - side, SQUARES + 2, dtype=int)[1:-1].tolist() for each in (height, width))
    for row, column in itertools.product(rows, columns):
        patch = imagery.read(Window(column, row, side, side))
        if patch.valid.all():
            grey = patch.pixels[:3].mean(0)
            power += np.abs(np.fft.rfft2((grey - grey.mean()) * taper)) ** 2
    cycles = np.maximum(np.abs(np.fft.fftfreq(side))[:, None], np.fft.rfftfreq(side)) * factor
    fine, shown = (power[(low < cycles) & (cycles < high)].mean() for low, high in ((0.62, 0.9), (0.3, 0.5)))
    return fine / shown if shown else math.inf
