"""Finding what changed in one window. The maps say where to look, and the images, if there are any, decide."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from rasterio.features import sieve
from scipy import ndimage
from skimage.measure import label

from engine.changes import alignment, evidence
from engine.changes.dates import Cells, ImageView, View
from engine.changes.evidence import Regions, Values
from engine.models.card import MapClass, name_key
from engine.rasters.result import NODATA

DISTINCTNESS = {
    "bare": 0,
    "land": 0,
    "low vegetation": 1,
    "vegetation": 1,
    "tree": 2,
    "paved": 3,
    "road": 4,
    "water": 5,
}
"""A change is about the more distinct of its two classes: a road was built, or a wood felled. Others rank higher."""
SEASONAL, BUILDING = 2, 7
"""Classes up to the first rank pass into each other with the seasons."""
SLIVER_METRES, SLIVER_PIXELS = 2.5, 3
"""A narrower difference is the same outline, drawn twice."""
BLANK = 0.2
"""Edges this weak on both dates are noise, as on still water."""

LIKENESS = (0.6, 0.25)
SURPRISE, BLANK_SURPRISE = (1.5, 3.5), (4.0, 8.0)
MODEL_PERCENT = (20, 70)
"""Each runs from the value that says nothing changed to the one that leaves no doubt."""


@dataclass(frozen=True)
class Changes:
    """The classes are 0 where the confidence is, and all are no-data where either date is."""

    before: NDArray[np.uint8]
    after: NDArray[np.uint8]
    confidence: NDArray[np.uint8]
    shift_m: float


class Detector:
    def __init__(self, cells: Cells, classes: Sequence[MapClass], min_area: float, min_confidence: float) -> None:
        self.cells, self.min_confidence = cells, max(min_confidence, 1)
        self.min_cells = max(1, round(min_area / cells.size_m**2))
        self.sliver = round(max(SLIVER_METRES, SLIVER_PIXELS * cells.resolution_m) / cells.size_m) // 2 * 2 + 1
        self.ranks = np.full(256, BUILDING - 1, np.int16)
        for each in classes:
            self.ranks[each.value] = (DISTINCTNESS | {"building": BUILDING}).get(name_key(each.name), BUILDING - 1)

    def detect(self, before: View, after: View) -> Changes:
        covered = before.classes != NODATA
        if not isinstance(before, ImageView) or not isinstance(after, ImageView):
            shift = alignment.find_shift(alignment.map_edges(before), alignment.map_edges(after))
            before = before.moved(shift)
            regions, _ = self._regions(before.classes, after.classes)
            sureness = np.ones(regions.count + 1)
        else:
            blur = self.cells.resolution_m / self.cells.size_m
            slopes = [alignment.slopes(each, blur) for each in (before, after)]
            edges = [alignment.image_edges(each) for each in slopes]
            shift = alignment.find_shift(*edges)
            before = before.moved(shift)
            slopes[0], edges[0] = (np.roll(each[0], shift, (0, 1)) for each in (slopes, edges))
            regions, came = self._regions(before.classes, after.classes)
            sureness = self._sureness(regions, came, (before, after), slopes, edges)
        percent = (100 * sureness).round().astype(np.uint8)
        percent[0] = 0
        confidence = np.where(percent >= self.min_confidence, percent, 0)[regions.labels]
        earlier, later = self._tidied(regions, before.classes, after.classes, confidence > 0)
        unknown = (after.classes == NODATA) | ~(covered | (before.classes != NODATA))
        for layer in (earlier, later, confidence):
            layer[unknown] = NODATA
        return Changes(earlier, later, confidence, float(np.hypot(*shift)) * self.cells.size_m)

    def _regions(self, before: NDArray[np.uint8], after: NDArray[np.uint8]) -> tuple[Regions, NDArray[np.bool_]]:
        """Where one class came or went, less slivers and specks, and for each cell whether it came."""
        order = self.ranks * 256 + np.arange(256, dtype=np.int16)
        came = order[after] > order[before]
        kinds = np.where(came, after + np.int16(257), before + np.int16(1))
        kinds[(before == after) | (before == NODATA) | (after == NODATA)] = 0
        even = ndimage.minimum_filter(kinds, self.sliver) == ndimage.maximum_filter(kinds, self.sliver)
        # Grown back a little further than it was worn down, for the corners of what lies askew.
        labels = label(kinds * ndimage.maximum_filter(even & (kinds > 0), 2 * self.sliver - 1), connectivity=1)
        kept = (np.bincount(labels.ravel()) >= self.min_cells) & (np.bincount(labels.ravel(), even.ravel()) > 0)
        kept[0] = False
        return Regions((np.cumsum(kept, dtype=np.int32) * kept)[labels], int(kept.sum())), came

    def _sureness(
        self,
        regions: Regions,
        came: NDArray[np.bool_],
        views: tuple[ImageView, ImageView],
        slopes: list[NDArray],
        edges: list[NDArray],
    ) -> Values:
        """From 0 to 1. The edges must differ, and so must colour or texture, and the model must know what it sees."""
        before, after = views
        if not regions.count:
            return np.zeros(regions.count + 1)
        likeness, strength = evidence.compare_edges(regions, *edges)
        model = regions.mean(np.where(came, after.confidence, before.confidence))
        sureness = _between(likeness, LIKENESS) * _between(model, MODEL_PERCENT)
        if 100 * sureness.max() < self.min_confidence - 0.5:  # most tiles need no more
            return sureness
        rank = self.ranks[regions.commonest(np.where(came, after.classes, before.classes))]
        difference = evidence.appearance_change(before, after, slopes)
        surprise = evidence.surprise(regions, difference, before, after, rank <= SEASONAL)
        # A roof may have the very colour of the ground that it replaced. Blank surfaces have only colour to go by.
        looks = np.select(
            [strength < BLANK, rank == BUILDING],
            [_between(surprise, BLANK_SURPRISE), 1],
            _between(surprise, SURPRISE),
        )
        return sureness * looks

    def _tidied(
        self, regions: Regions, before: NDArray[np.uint8], after: NDArray[np.uint8], changed: NDArray[np.bool_]
    ) -> tuple[NDArray[np.uint8], NDArray[np.uint8]]:
        """A building that came or went is one change, whatever lay there. Elsewhere specks join their neighbours."""
        is_building = self.ranks == BUILDING
        building = is_building[before] | is_building[after]
        earlier, later = (np.where(building, regions.commonest(each)[regions.labels], each) for each in (before, after))
        pairs = (earlier.astype(np.int32) * 256 + later) * changed
        if changed.any() and 1 < self.min_cells < pairs.size:
            pairs = sieve(pairs, self.min_cells, mask=changed)
        return (pairs // 256).astype(np.uint8), (pairs % 256).astype(np.uint8)


def _between(values: Values, ends: tuple[float, float]) -> Values:
    return ((values - ends[0]) / (ends[1] - ends[0])).clip(0, 1)
