"""What two images say of the regions in which their maps differ. A model's second thoughts leave no trace in them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from engine.changes.alignment import FAINTEST_SLOPE, Edges
from engine.changes.dates import ImageView, View
from engine.rasters.result import NODATA

Values = NDArray[np.float64]

SLACK = ((0, 0), *((2 * row, 2 * column) for row in (-1, 0, 1) for column in (-1, 0, 1) if row or column))
"""In cells: roofs and trees lean differently in each image."""
MIN_SPREAD = np.array([0.06, 0.06, 0.06, 0.2])
"""Of the log of red, green, blue and texture: what is put down to chance even where all else is the same."""
SAMPLED, MIN_SAMPLES = np.s_[..., ::4, ::4], 40
HAZE = 20
"""In grey levels. It is added before a ratio is taken, or the darkest colours would differ most."""


@dataclass(frozen=True)
class Regions:
    labels: NDArray[np.int32]
    """From 1. Arrays with a value for each region have a spare one at 0."""
    count: int

    def mean(self, values: NDArray) -> Values:
        inside = self.labels > 0
        labels = self.labels[inside]
        return np.bincount(labels, values[inside], self.count + 1) / np.bincount(labels, None, self.count + 1).clip(1)

    def commonest(self, classes: NDArray[np.uint8]) -> NDArray[np.uint8]:
        inside = self.labels > 0
        counts = np.bincount(self.labels[inside] * 256 + classes[inside], minlength=(self.count + 1) * 256)
        return counts.reshape(-1, 256).argmax(1).astype(np.uint8)


def compare_edges(regions: Regions, before: Edges, after: Edges) -> tuple[Values, Values]:
    """In and round each region: how alike the dates' edges are, and how strong they are on the date that has more.

    Likeness is a correlation: 1 for one picture, and about 0 for two.
    """
    labels = np.where(regions.labels, regions.labels, ndimage.maximum_filter(regions.labels, 5))
    rows, columns = np.nonzero(labels)
    labels, later = labels[rows, columns], after[rows, columns]
    sizes = np.bincount(labels, None, regions.count + 1).clip(1)

    def mean(one: NDArray, other: NDArray) -> Values:
        return np.bincount(labels, (one * other.conj()).real, regions.count + 1) / sizes

    likeness, later_energy = np.zeros(regions.count + 1), mean(later, later)
    energy = later_energy
    for down, across in SLACK:
        earlier = before[(rows + down).clip(0, len(before) - 1), (columns + across).clip(0, before.shape[1] - 1)]
        earlier_energy = mean(earlier, earlier)
        likeness = np.maximum(likeness, mean(earlier, later) / np.sqrt(earlier_energy * later_energy).clip(1e-9))
        energy = np.maximum(energy, earlier_energy)
    return likeness, np.sqrt(energy)


def appearance_change(before: ImageView, after: ImageView, slopes: Sequence[NDArray]) -> NDArray[np.float32]:
    """[4, height, width]: the change in the logs of red, green, blue and texture, under the later date's light."""
    earlier, later = (
        ndimage.uniform_filter(np.concatenate([colours, [np.abs(slope)]], dtype=np.float32), (1, 5, 5))
        for colours, slope in zip((before.colours, after.colours), slopes, strict=True)
    )
    stayed = ((before.classes == after.classes) & (after.classes != NODATA))[SAMPLED]
    if stayed.sum() >= MIN_SAMPLES:
        for old, new in zip(earlier[:3], later[:3], strict=True):
            (low, high), (new_low, new_high) = (np.percentile(each[SAMPLED][stayed], (5, 95)) for each in (old, new))
            gain = (new_high - new_low + HAZE) / (high - low + HAZE)
            old[:] = ((old - (low + high) / 2) * gain + (new_low + new_high) / 2).clip(0, 255)
    floor = np.array([HAZE, HAZE, HAZE, FAINTEST_SLOPE], np.float32)[:, None, None]
    return np.log((later + floor) / (earlier + floor))


def surprise(regions: Regions, difference: NDArray, before: View, after: View, seasonal: NDArray[np.bool_]) -> Values:
    """How unusual each region's change of colour or texture is for its earlier class, in standard deviations.

    What is usual is learned where the class stayed. But a season may turn most of a class into another,
    so the colour of a `seasonal` region is held against all of its class.
    """
    earlier, later, samples = before.classes[SAMPLED], after.classes[SAMPLED], difference[SAMPLED]
    known = (earlier != NODATA) & (later != NODATA)
    stayed = known & (earlier == later)
    found = np.column_stack([regions.mean(layer) for layer in difference])
    classes, deviations = regions.commonest(before.classes), np.zeros(found.shape)

    def judged(rows: NDArray[np.bool_], *choices: NDArray[np.bool_]) -> Values:
        usual = samples[:, next((each for each in choices if each.sum() >= MIN_SAMPLES), known)]
        middle = np.median(usual, axis=1)
        spread = np.hypot(1.48 * np.median(np.abs(usual.T - middle), axis=0), MIN_SPREAD)
        return np.abs(found[rows] - middle) / spread

    for value in np.unique(classes[1:]):
        rows, alike = classes == value, known & (earlier == value)
        deviations[rows] = judged(rows, alike & stayed, stayed)
        deviations[rows & seasonal, :3] = judged(rows & seasonal, alike)[:, :3]
    return deviations.max(1)
