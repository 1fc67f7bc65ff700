"""From a network's cells to a raster's pixels."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Planes = NDArray[np.float32]

_MIXED = 255


@dataclass(frozen=True)
class Taps:
    """For each pixel along an axis, the two cells around its centre and the second's weight."""

    before: NDArray[np.intp]
    after: NDArray[np.intp]
    weight: Planes

    @staticmethod
    def at(positions: NDArray[np.floating], cells: int) -> "Taps":
        positions = positions.clip(0, cells - 1)
        before = positions.astype(np.intp)
        return Taps(before, np.minimum(before + 1, cells - 1), (positions - before).astype(np.float32))

    def part(self, pixels: slice) -> tuple[slice, "Taps"]:
        """The cells that some pixels need, and their taps within those."""
        before, after = self.before[pixels], self.after[pixels]
        first = before.min()
        return slice(first, after.max() + 1), Taps(before - first, after - first, self.weight[pixels])


@dataclass(frozen=True)
class Bilinear:
    rows: Taps
    columns: Taps

    def values(self, planes: Planes) -> Planes:
        rows, columns = self.rows, self.columns
        wide = _between(planes.take(columns.before, -1), planes.take(columns.after, -1), columns.weight)
        return _between(wide.take(rows.before, -2), wide.take(rows.after, -2), rows.weight[:, None])

    def largest(self, planes: Planes, codes: NDArray[np.uint8]) -> NDArray[np.uint8]:
        """The code of the plane that is largest at each pixel. Only where four cells disagree is it worked out."""
        rows, columns, width = self.rows, self.columns, planes.shape[2]
        winners = largest(planes, codes)
        winners[:, :-1] |= _marked(winners[:, :-1] != winners[:, 1:])
        winners[:-1] |= _marked(winners[:-1] != winners[1:])
        found = winners.take(columns.before, 1)[rows.before]
        mixed = np.flatnonzero(found == _MIXED)
        row = mixed // found.shape[1]
        column, flat = mixed - row * found.shape[1], planes.reshape(len(planes), -1)
        left, right, across = columns.before[column], columns.after[column], columns.weight[column]
        above, below = (
            _between(flat.take(start + left, 1), flat.take(start + right, 1), across)
            for start in ((rows.before * width)[row], (rows.after * width)[row])
        )
        found.ravel()[mixed] = largest(_between(above, below, rows.weight[row]), codes)
        return found


def largest(planes: Planes, codes: NDArray[np.uint8]) -> NDArray[np.uint8]:
    """numpy's argmax over the first axis is ten times slower."""
    return ((planes == planes.max(0)).view(np.uint8) * codes.reshape(-1, *[1] * (planes.ndim - 1))).max(0)


def _marked(where: NDArray[np.bool_]) -> NDArray[np.uint8]:
    return where.view(np.uint8) * np.uint8(_MIXED)


def _between(first: Planes, second: Planes, weight: Planes) -> Planes:
    """It overwrites `second`."""
    second -= first
    second *= weight
    second += first
    return second
