"""The map of a view, from features that are kept: its classes, and where the model is least sure."""

import itertools
import math
from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import NDArray
from rasterio.windows import Window
from scipy.ndimage import maximum_filter, uniform_filter

from engine import defaults
from engine.errors import InputError, TooLargeError
from engine.models.card import MapClass
from engine.networks.taught import CELL, Head
from engine.progress import Progress
from engine.rasters.bilinear import largest
from engine.rasters.result import NODATA
from engine.training.teaching.blocks import FeatureCache
from engine.training.teaching.lattice import Lattice

PLACE_CELLS, PLACES = 8, 24
"""The side of a place whose doubt is averaged, so that mere edges do not count, and the most that are listed."""


@dataclass(frozen=True)
class Picture:
    window: Window
    """What it covers, which is whole blocks."""
    classes: NDArray[np.uint8]
    """On the raster's grid, or on a coarser one if the model's pixels are larger."""
    doubt: NDArray[np.uint8]
    """For cells of those pixels: 100 less the best class's lead in percent."""

    def least_sure(self) -> NDArray[np.float64]:
        """Columns and rows of the raster, the worst first."""
        doubt = uniform_filter(np.where(self.doubt == NODATA, 0, self.doubt / 100), PLACE_CELLS, mode="constant")
        peaks = np.argwhere((doubt == maximum_filter(doubt, 3 * PLACE_CELLS)) & (doubt > 0.1))
        peaks = peaks[np.argsort(-doubt[tuple(peaks.T)], kind="stable")[:PLACES]]
        size, corner = (self.window.width, self.window.height), (self.window.col_off, self.window.row_off)
        return (peaks[:, ::-1] + 0.5) / doubt.shape[::-1] * size + corner


def check_view(lattice: Lattice, view: Window) -> None:
    if view.width * view.height * math.prod(lattice.stream.scales) > defaults.MAX_VIEW_PIXELS:
        raise TooLargeError("Zoom in to see the map. This view is too wide.")
    if not view.width * view.height:
        raise InputError("The image is not in this view. Zoom to its layer.")


@torch.no_grad()
def draw(
    cache: FeatureCache,
    lattice: Lattice,
    view: Window,
    head: Head | None,
    classes: tuple[MapClass, ...],
    progress: Progress,
) -> Picture:
    """With no head, it is the starting model's."""
    places = list(itertools.product(*lattice.within(view)))
    window = lattice.window(places[0], places[-1])
    rows, columns = (
        np.linspace(first, last, 2 * max(1, round((last - first) * min(scale, 1))) + 1)[1::2]
        for (first, last), scale in zip(window.toranges(), lattice.stream.scales, strict=True)
    )
    values = np.full((len(rows), len(columns)), NODATA, np.uint8)
    doubt = values[::CELL, ::CELL].copy()
    codes = np.array([each.value for each in (classes if head else cache.card.classes)], np.uint8)
    for _, block in cache.blocks(lattice, places, progress):
        (top, bottom), (left, right) = (
            np.searchsorted(centres, ends)
            for centres, ends in zip((rows, columns), block.window.toranges(), strict=True)
        )
        if top == bottom or left == right:
            continue
        points = np.stack(np.meshgrid(columns[left:right], rows[top:bottom]), -1)
        logits = block.read(head(block.evidence) if head else block.evidence.probability.clamp_min(1e-9).log(), points)
        found = torch.from_numpy(largest(logits.numpy(), codes))
        valid = F.interpolate(torch.from_numpy(block.valid)[None, None].byte(), found.shape)[0, 0].bool()
        values[top:bottom, left:right] = found.where(valid, NODATA)
        best = logits[:, -top % CELL :: CELL, -left % CELL :: CELL].softmax(0).topk(2, 0).values
        doubt[-(-top // CELL) : -(-bottom // CELL), -(-left // CELL) : -(-right // CELL)] = 100 * (
            1 - best[0] + best[1]
        )
    doubt[values[::CELL, ::CELL] == NODATA] = NODATA
    return Picture(window, values, doubt)
