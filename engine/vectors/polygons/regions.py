"""The connected regions of a class raster, found strip by strip, with small ones absorbed by their neighbours."""

import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from rasterio.windows import Window
from scipy.sparse import csr_array

from engine.parallel import ordered_map
from engine.progress import Progress
from engine.rasters.grid import Grid
from engine.rasters.result import BLOCK, NODATA
from engine.vectors.chains import Indices, components

STRIP_PIXELS = 2 << 20
CORNER_LOSS = 1.5
"""In pixels: the area that a polygon may lose when its corners are cut."""
OUTSIDE = 0
"""The region of no-data, and of all that is off the raster."""


@dataclass(frozen=True)
class Strip:
    """Rows `top - 1` to `bottom - 1` as runs of equal pixels, with a column of no-data on each side."""

    top: int
    bottom: int
    width: int
    starts: Indices
    """Of each run, as an index into the flattened strip."""
    regions: Indices

    def overlaps(self) -> tuple[Indices, Indices, Indices, Indices]:
        """Where runs lie on each other: the start and length of each stretch, and the runs above and below."""
        last_row = (self.bottom - self.top) * self.width
        starts, first_below = self.starts, np.searchsorted(self.starts, self.width)
        upper = starts[: np.searchsorted(starts, last_row)]
        both = np.concatenate([upper, starts[first_below:] - self.width])
        order = np.argsort(both, kind="stable")
        both, above = both[order], np.cumsum(order < len(upper)) - 1
        last = np.flatnonzero(np.diff(both, append=last_row))
        return both[last], np.diff(both[last], append=last_row), above[last], last - above[last] - 1 + first_below


@dataclass(frozen=True)
class _Labelled:
    strip: Strip
    values: NDArray[np.uint8]
    areas: NDArray
    contacts: NDArray[np.int64]
    """[3, pairs]: two regions, one of which may be small, and the length of their common edge."""


class Regions:
    def __init__(
        self, read: Callable[[Window], NDArray[np.uint8]], grid: Grid, least_pixels: float, progress: Progress
    ) -> None:
        self._read, self._grid, self._least = read, grid, least_pixels and least_pixels + CORNER_LOSS
        self._rows = BLOCK * max(1, STRIP_PIXELS // grid.width // BLOCK)
        self.strip_count = len(self._tops())
        self._runs = tempfile.TemporaryFile()  # noqa: SIM115  # closed by `strips`
        values, areas, contacts, joins, sizes = [], [], [], [], [0]
        previous_row = np.empty(0, np.intp)
        for number, part in enumerate(ordered_map(self._label, self._tops()), 1):
            strip, offset = part.strip, sizes[-1]
            regions = strip.regions + offset
            # Strips share a row, whose runs tie their regions together.
            joins.append(np.stack([previous_row, regions[: len(previous_row)]]))
            previous_row = regions[strip.starts >= (strip.bottom - strip.top) * strip.width]
            np.save(self._runs, np.stack([strip.starts, regions]).astype(np.uint32))
            values.append(part.values)
            areas.append(part.areas)
            contacts.append((part.contacts + np.array([[offset], [offset], [0]])).astype(np.int32))
            sizes.append(offset + len(part.values))
            progress.advance(number / self.strip_count)

        self._final, self.values, final_areas = _absorb_small(
            np.concatenate(values), np.concatenate(areas), np.hstack(contacts), np.hstack(joins), self._least
        )
        strip_of_piece = np.repeat(np.arange(self.strip_count), np.diff(sizes))
        self.last_strip, first_strip = np.zeros(len(self.values), np.intp), np.full(len(self.values), self.strip_count)
        np.maximum.at(self.last_strip, self._final, strip_of_piece)
        np.minimum.at(first_strip, self._final, strip_of_piece)
        self.spare_area = (final_areas - self._least).clip(0) / (self.last_strip - first_strip + 1).clip(1)
        """What each region may lose to simplifying in one strip, and still be large enough."""
        self._first_strip = first_strip

    def top_of_unfinished(self, strip: int, wanted: NDArray[np.bool_]) -> int:
        """A row that no `wanted` region reaches above, if it ends below this strip."""
        return int(self._first_strip[wanted & (self.last_strip > strip)].min(initial=strip + 1)) * self._rows

    def strips(self) -> Iterator[Strip]:
        """Once, from top to bottom, with the final regions."""
        with self._runs:
            self._runs.seek(0)
            for top in self._tops():
                starts, regions = np.load(self._runs).astype(np.intp)
                yield Strip(top, self._bottom(top), self._grid.width + 2, starts, self._final[regions])

    def _tops(self) -> range:
        return range(0, self._grid.height, self._rows)

    def _bottom(self, top: int) -> int:
        """The last strip also takes in a row of no-data under the raster."""
        return top + self._rows if top + self._rows < self._grid.height else self._grid.height + 1

    def _label(self, top: int) -> _Labelled:
        bottom, width = self._bottom(top), self._grid.width + 2
        window = Window.from_slices((max(top - 1, 0), min(bottom, self._grid.height)), (0, self._grid.width))
        padding = ((int(top == 0), int(bottom > self._grid.height)), (1, 1))
        pixels = np.pad(self._read(window), padding, constant_values=NODATA).ravel()
        begins = np.concatenate([[True], pixels[1:] != pixels[:-1]])
        begins[::width] = True
        starts = np.flatnonzero(begins)
        run_values = pixels[starts]

        _, lengths, above, below = Strip(top, bottom, width, starts, starts).overlaps()
        same = run_values[above] == run_values[below]
        count, regions = components(len(starts), above[same], below[same])
        values = np.empty(count, np.uint8)
        values[regions] = run_values
        areas = np.bincount(regions, np.diff(starts, append=len(pixels)) * (starts >= width), count)

        first = np.concatenate([regions[:-1], regions[above[~same]]])
        second = np.concatenate([regions[1:], regions[below[~same]]])
        lengths = np.concatenate([np.ones(len(starts) - 1, np.intp), lengths[~same]])
        small, real = areas < self._least, values != NODATA
        wanted = (small[first] | small[second]) & real[first] & real[second]
        contacts = _summed(count, first[wanted], second[wanted], lengths[wanted])
        return _Labelled(Strip(top, bottom, width, starts, regions), values, areas, contacts)


def _summed(count: int, first: Indices, second: Indices, lengths: Indices) -> NDArray[np.int64]:
    pairs = csr_array((lengths, (np.minimum(first, second), np.maximum(first, second))), (count, count)).tocoo()
    return np.stack([pairs.row, pairs.col, pairs.data])


def _absorb_small(
    values: NDArray[np.uint8], areas: NDArray, contacts: NDArray, joins: NDArray, least: float
) -> tuple[Indices, NDArray[np.uint8], NDArray[np.float64]]:
    """Each piece's region, and each region's value and area. A small one joins the larger one that it touches most."""
    final = np.arange(len(values))
    while joins.size or contacts.size:
        count, merged = components(len(values), *joins)
        largest_last = np.argsort(areas, kind="stable")
        merged_values = np.empty(count, np.uint8)
        merged_values[merged[largest_last]] = values[largest_last]
        final, values, areas = merged[final], merged_values, np.bincount(merged, areas, count)
        first, second = merged[contacts[:2]]
        apart = first != second
        first, second, lengths = contacts = _summed(count, first[apart], second[apart], contacts[2, apart])

        alike = values[first] == values[second]
        if alike.any():
            joins = contacts[:2, alike]
            continue
        smaller, larger = np.where(areas[first] <= areas[second], (first, second), (second, first))
        choices = np.flatnonzero(areas[smaller] < least)
        if not len(choices):
            break
        choices = choices[np.lexsort((-lengths[choices], smaller[choices]))]
        choices = choices[np.diff(smaller[choices], prepend=-1) > 0]
        joins = np.stack([smaller[choices], larger[choices]])
    numbers = np.where(values == NODATA, OUTSIDE, np.arange(1, len(values) + 1))
    return numbers[final], np.concatenate([[NODATA], values]).astype(np.uint8), np.concatenate([[np.inf], areas])
