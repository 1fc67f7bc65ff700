"""Cutting a raster into overlapping tiles, at the pixel size that a model knows."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass

from rasterio.windows import Window

from engine.errors import InputError
from engine.rasters.result import BLOCK

CENTRE = 1536
"""The most of a tile's side that is kept, in the model's pixels."""
MARGIN = 64
"""Context on each side of the centre, in the model's pixels."""
MAX_SOURCE_CENTRE = 6144
"""The most of a tile's side that is kept, in the raster's pixels. It bounds memory on very fine imagery."""
TOLERANCE = 1.12
"""Pixels within this factor of what the model knows are taken as they are."""
MAX_ENLARGEMENT = 4
MAX_REDUCTION = 200


@dataclass(frozen=True)
class Span:
    """A tile along one axis. `keep` and `read` are in the raster's pixels."""

    keep: range
    read: range
    size: int
    """What `read` is resampled to."""
    flipped: bool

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
    return pixel_size_m[0] / target, pixel_size_m[1] / target


def spans(wanted: range, length: int, scale: float, flipped: bool = False, centre: int = CENTRE) -> list[Span]:
    """Cover `wanted`, a part of an axis `length` long, with centres of even size that end on the output's blocks."""
    most = max(1, min(int(centre / scale), MAX_SOURCE_CENTRE) // BLOCK) * BLOCK
    side = BLOCK * math.ceil(len(wanted) / math.ceil(len(wanted) / most) / BLOCK)
    margin = math.ceil(MARGIN / scale)
    found = []
    for start in wanted[::side]:
        keep = range(start, min(start + side, wanted.stop))
        read = range(max(keep.start - margin, 0), min(keep.stop + margin, length))
        found.append(Span(keep, read, max(1, round(len(read) * scale)), flipped))
    return found
