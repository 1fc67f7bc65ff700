"""Cutting a raster into overlapping tiles, at the pixel size that a model knows.

A raster has one lattice of model pixels and one set of tiles, both counted from its own corner. A part of it is mapped
from pieces of those same tiles, cut at multiples of the network's alignment, so that it maps as the whole does.
"""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from rasterio.windows import Window

from engine.errors import InputError

CENTRE = 1536
"""About the most of a tile's side that is kept, in the model's pixels."""
MARGIN = 64
"""Context on each side of the centre, in the model's pixels."""
PART_MARGIN = 256
"""Context around a part of the raster. It needs more than a seam does, to agree with the whole."""
MAX_SOURCE_CENTRE = 6144
"""About the most of a tile's side that is kept, in the raster's pixels. It bounds memory on very fine imagery."""
TOLERANCE = 1.12
"""Pixels within this factor of what the model knows are taken as they are."""
MAX_ENLARGEMENT = 4
MAX_REDUCTION = 200


@dataclass(frozen=True)
class Span:
    """A tile along one axis. `keep` and `extent` are in the raster's pixels."""

    keep: range
    extent: tuple[float, float]
    size: int
    """The model's pixels that `extent` is resampled to."""
    flipped: bool = False

    @property
    def step(self) -> float:
        """The raster's pixels to one of the model's."""
        return (self.extent[1] - self.extent[0]) / self.size

    @property
    def read(self) -> range:
        """The whole pixels that `extent` lies on."""
        return range(math.floor(self.extent[0]), math.ceil(self.extent[1]))

    def moved(self, by: int) -> "Span":
        keep, extent = range(self.keep.start + by, self.keep.stop + by), (self.extent[0] + by, self.extent[1] + by)
        return replace(self, keep=keep, extent=extent)

    @property
    def keep_in_read(self) -> slice:
        return slice(self.keep.start - self.read.start, self.keep.stop - self.read.start)


@dataclass(frozen=True)
class Tile:
    rows: Span
    columns: Span

    @property
    def keep(self) -> Window:
        return Window(self.columns.keep.start, self.rows.keep.start, len(self.columns.keep), len(self.rows.keep))

    @property
    def extent(self) -> Window:
        """What the tile's pixels cover. It may have fractions."""
        (top, bottom), (left, right) = self.rows.extent, self.columns.extent
        return Window(left, top, right - left, bottom - top)

    @staticmethod
    def of(window: Window, shape: tuple[int, ...]) -> "Tile":
        """A window, only to be read at another size."""
        return Tile(*(Span(range(0), extent, size) for extent, size in zip(window.toranges(), shape, strict=True)))


@dataclass(frozen=True)
class Tiling:
    rows: list[Span]
    columns: list[Span]

    def __iter__(self) -> Iterator[Tile]:
        return itertools.starmap(Tile, itertools.product(self.rows, self.columns))

    def __len__(self) -> int:
        return len(self.rows) * len(self.columns)


def scales(pixel_size_m: tuple[float, float] | None, known: tuple[float, float]) -> tuple[float, float]:
    """Model pixels to one raster pixel, down and across."""
    if pixel_size_m is None:
        return 1.0, 1.0
    finest, coarsest = known
    size = math.sqrt(math.prod(pixel_size_m))
    if not finest / MAX_REDUCTION <= size <= coarsest * MAX_ENLARGEMENT * 1.01:
        raise InputError(
            f"The raster's pixels are {size:.3g} m on the ground, and the model was made for {coarsest:.3g} m. "
            f"Use imagery from {finest / MAX_REDUCTION:.3g} to {coarsest * MAX_ENLARGEMENT:.3g} m or, "
            "if that size is wrong, give the true pixel size."
        )
    square = max(pixel_size_m) / min(pixel_size_m) <= TOLERANCE
    if square and finest / TOLERANCE <= size <= coarsest * TOLERANCE:
        return 1.0, 1.0
    target = min(max(size, finest), coarsest)
    # Rounded, so that parts of a layer that are measured apart share one lattice.
    down, across = (float(f"{each / target:.3g}") for each in pixel_size_m)
    return down, across


def spans(
    wanted: range, length: int, scale: float, flipped: bool = False, centre: int = CENTRE, alignment: int = 32
) -> list[Span]:
    """Cover `wanted`, a part of an axis `length` long. A flipped axis is counted from its far end."""
    total, centre = max(1, round(length * scale)), max(1, min(centre, int(MAX_SOURCE_CENTRE * scale)))
    starts, stops = _overlapping(total, centre, alignment if centre >= alignment else 1)
    seams = np.round(np.r_[0, np.minimum(starts[1:] + MARGIN, total), total] * (length / total)).astype(int)
    first, last = (length - wanted.stop, length - wanted.start) if flipped else (wanted.start, wanted.stop)
    seams, found = seams.clip(first, last), []
    for index in np.flatnonzero(np.diff(seams)):
        (low, high), start, stop = seams[index : index + 2].tolist(), int(starts[index]), int(stops[index])
        before, after = low * total / length - PART_MARGIN - start, high * total / length + PART_MARGIN - start
        stop = min(stop, start + alignment * math.ceil(after / alignment))
        start += alignment * max(0, math.floor(before / alignment))
        if flipped:
            low, high, start, stop = length - high, length - low, total - stop, total - start
        found.append(Span(range(low, high), (start * length / total, stop * length / total), stop - start, flipped))
    return found[::-1] if flipped else found


def spans_in_layer(wanted: range, held: range, length: int, *how: Any) -> list[Span]:
    """`spans`, where the raster holds only a part of a layer's axis: the layer's own, if it holds enough for them."""
    found = [
        each.moved(-held.start)
        for each in spans(range(wanted.start + held.start, wanted.stop + held.start), length, *how)
    ]
    fits = all(each.read.start >= 0 and each.read.stop <= len(held) for each in found)
    return found if fits else spans(wanted, len(held), *how)


def _overlapping(total: int, centre: int, unit: int) -> tuple[np.ndarray, np.ndarray]:
    """The starts and stops of the fewest even tiles. All but the last are whole units, which need no padding."""
    overlap = 2 * MARGIN
    count = max(1, math.ceil((total - overlap) / (unit * math.ceil((centre + overlap) / unit) - overlap)))
    each, more = divmod(math.ceil((total + (count - 1) * overlap) / unit), count)
    sizes = unit * (each + (np.arange(count) < more))
    starts = np.r_[0, np.cumsum(sizes[:-1] - overlap)]
    return starts, np.minimum(starts + sizes, total)
