"""The black or white border around an image whose file marks no no-data.

A white roof has the collar's colour, and differs only in not being joined to the raster's edge. That cannot be
told within a tile, so an area is followed from block to block until it reaches the edge or ends. Only the blocks
on the way are read, and the answer does not depend on the window that was asked for.
"""

import functools
import heapq
import itertools
import threading
from collections.abc import Callable, Iterator

import numpy as np
from numpy.typing import NDArray
from rasterio.windows import Window

BLOCK = 512
_Part = tuple[int, int, int]
"""A block's row and column, and the number of an area within it."""


class Collar:
    """`read` may be called from several threads."""

    def __init__(self, has_colour: Callable[[Window], NDArray[np.bool_]], height: int, width: int) -> None:
        self._whole = Window(0, 0, width, height)
        self._last_row, self._last_column = (height - 1) // BLOCK, (width - 1) // BLOCK
        self._areas = functools.lru_cache(maxsize=32)(functools.partial(_number_areas, has_colour, self._whole))
        self._reaches_edge: dict[_Part, bool] = {}
        self._lock = threading.Lock()

    def read(self, window: Window, has_colour: NDArray[np.bool_]) -> NDArray[np.bool_]:
        """`has_colour` is for the window, and saves reading the blocks that have none."""
        collar = np.zeros_like(has_colour)
        spans = (range(start // BLOCK, (stop - 1) // BLOCK + 1) for start, stop in window.toranges())
        for row, column in itertools.product(*spans):
            block = _block(self._whole, row, column)
            shared = block.intersection(window)
            in_window = _within(shared, window)
            if not has_colour[in_window].any():
                continue
            with self._lock:
                areas = self._areas(row, column)
                joined = np.zeros(int(areas.max()) + 1, bool)
                for number in _numbers(areas[0], areas[-1], areas[:, 0], areas[:, -1]):
                    joined[number] = self._follow((row, column, number))
            collar[in_window] = joined.take(areas[_within(shared, block)])
        return collar

    def _follow(self, start: _Part) -> bool:
        """Nearest to the edge first."""
        seen, waiting, verdict = {start}, [(0, start)], False
        while waiting:
            _, part = heapq.heappop(waiting)
            if part in self._reaches_edge:
                verdict = self._reaches_edge[part]
                break
            beyond = list(self._beyond(part))
            if verdict := None in beyond:
                break
            for other in set(filter(None, beyond)) - seen:
                seen.add(other)
                distance = min(other[0], other[1], self._last_row - other[0], self._last_column - other[1])
                heapq.heappush(waiting, (-1 if other in self._reaches_edge else distance, other))
        self._reaches_edge |= dict.fromkeys(seen, verdict)
        return verdict

    def _beyond(self, part: _Part) -> Iterator[_Part | None]:
        """The areas of neighbouring blocks that this one touches, or only None if it touches the raster's edge."""
        row, column, number = part
        sides = [
            (row + down, column + across, touching, facing)
            for down, across, own, facing in (
                (-1, 0, np.s_[0], np.s_[-1]),
                (1, 0, np.s_[-1], np.s_[0]),
                (0, -1, np.s_[:, 0], np.s_[:, -1]),
                (0, 1, np.s_[:, -1], np.s_[:, 0]),
            )
            if (touching := self._areas(row, column)[own] == number).any()
        ]
        if not all(0 <= each[0] <= self._last_row and 0 <= each[1] <= self._last_column for each in sides):
            yield None
            return
        for next_row, next_column, touching, facing in sides:
            for other in _numbers(self._areas(next_row, next_column)[facing][touching]):
                yield next_row, next_column, other


def _block(whole: Window, row: int, column: int, margin: int = 0) -> Window:
    side = BLOCK + 2 * margin
    return Window(column * BLOCK - margin, row * BLOCK - margin, side, side).intersection(whole)


def _number_areas(
    has_colour: Callable[[Window], NDArray[np.bool_]], whole: Window, row: int, column: int
) -> NDArray[np.uint16]:
    from scipy import ndimage  # slow to import, and most rasters have no collar

    around = _block(whole, row, column, 2)
    solid = _solid(has_colour(around))[_within(_block(whole, row, column), around)]
    return solid.astype(np.uint16) if solid.all() else ndimage.label(solid, output=np.uint16)[0]


def _numbers(*lines: NDArray[np.uint16]) -> list[int]:
    return [number for number in np.unique(np.concatenate(lines)).tolist() if number]


def _within(part: Window, whole: Window) -> tuple[slice, slice]:
    return Window(part.col_off - whole.col_off, part.row_off - whole.row_off, part.width, part.height).toslices()


def _solid(mask: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """Without the specks that deep shadow or glare leave: an opening by three pixels square."""
    # SciPy's binary_opening takes 13 times as long.
    for combine in (np.logical_and, np.logical_or) if mask.any() else ():
        mask = np.pad(mask, 1, "edge")
        mask = combine(combine(mask[:-2], mask[1:-1]), mask[2:])
        mask = combine(combine(mask[:, :-2], mask[:, 1:-1]), mask[:, 2:])
    return mask
