"""A user's corrections to a raster."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True)
class ReadOptions:
    """What the user says of a raster, over what it says of itself."""

    bands: Sequence[int] | None = None
    pixel_size_m: float | None = None
    crs: str | None = None
    nodata: Sequence[Sequence[float]] | None = None
    """Inclusive ranges of values, in place of the file's no-data value."""

    def nodata_ranges(self, own: float | None) -> Sequence[Sequence[float]]:
        if self.nodata is not None:
            return self.nodata
        return [] if own is None else [(own, own)]


def in_range(values: NDArray, low: float, high: float) -> NDArray[np.bool_]:
    if low == high and values.dtype.kind != "f" and float(low).is_integer():
        return values == int(low)  # a float would have every value converted first
    with np.errstate(over="ignore"):
        return (values >= low) & (values <= high)
