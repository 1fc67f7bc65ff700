"""Parting neighbours whose roofs touch on the map."""

import math
from collections.abc import Iterator

import numpy as np
import shapely
from affine import Affine
from numpy.typing import NDArray
from rasterio.features import shapes
from rasterio.windows import Window
from scipy import ndimage

from engine.rasters.saved_map import SavedMap
from engine.vectors.footprints.regularise import Polygons
from engine.vectors.footprints.roof_map import RoofMap

Outline = tuple[shapely.Polygon, float]
"""In pixel coordinates, with its mean confidence."""

MAX_PIXELS = 4 << 20
"""Read at once. A patch in a larger box than this is taken whole, which keeps memory flat."""
HALF_NECKS_M = (1.5, 1.0, 0.5, 0.0)
"""Half of each width of neck that is looked for. A wider link is a part of the building."""
MAX_NECK_SHARE = 0.5
"""Of the width of the narrower building."""
MIN_HALF_WIDTH_M = 1.5
SURE_SHARE = 0.8
"""Of a roof's usual confidence. Less is a seam, where the model half saw a gap."""


def parted_patches(patches: Polygons, roofs: RoofMap, confidence: SavedMap | None) -> Iterator[Outline]:
    """Each building in some connected patches of roof. Patches that are near each other share one read."""
    left, top, right, bottom = map(int, shapely.total_bounds(patches))
    window = Window(left, top, right - left, bottom - top)
    if window.width * window.height <= MAX_PIXELS:
        is_roof, sure = roofs.read_roofs(window), confidence.read(window) if confidence else None
        for patch in patches:
            yield from _parted(patch, is_roof, sure, window, roofs.pixel_size_m)
    elif len(patches) > 1:
        for half in np.array_split(patches[np.argsort(shapely.bounds(patches)[:, 0], kind="stable")], 2):
            yield from parted_patches(half, roofs, confidence)
    else:
        shape = (min(window.height, 2048), min(window.width, 2048))
        overview = confidence.read(window, shape)[roofs.read_roofs(window, shape)] if confidence else np.empty(0)
        yield patches[0], overview.mean() if overview.size else math.nan


def _parted(
    patch: shapely.Polygon,
    is_roof: NDArray[np.bool_],
    confidence: NDArray[np.uint8] | None,
    window: Window,
    pixel_size_m: tuple[float, float],
) -> list[Outline]:
    """The two arrays are of `window`, which holds the patch."""
    # A staircase that is longer than the box round it has a notch.
    if confidence is None and patch.length <= patch.envelope.length + 4 and patch.area > 0.9 * patch.convex_hull.area:
        return [(patch, math.nan)]
    left, top, right, bottom = map(int, patch.bounds)
    box = np.s_[top - window.row_off : bottom - window.row_off, left - window.col_off : right - window.col_off]
    roof, sure = is_roof[box], None if confidence is None else confidence[box]
    if np.count_nonzero(roof) > patch.area:
        patches, inside = ndimage.label(roof)[0], patch.point_on_surface()
        roof = patches == patches[int(inside.y) - top, int(inside.x) - left]
    numbers = _numbered(roof, sure, pixel_size_m)
    sizes = np.bincount(numbers[roof])
    means = np.full(len(sizes), np.nan) if sure is None else np.bincount(numbers[roof], sure[roof]) / sizes.clip(1)
    if len(sizes) <= 2:
        return [(patch, means[1])]
    traced = shapes(numbers, roof, transform=Affine.translation(left, top))
    return [(shapely.geometry.shape(outline), means[int(number)]) for outline, number in traced]


def _numbered(
    roof: NDArray[np.bool_], confidence: NDArray[np.uint8] | None, pixel_size_m: tuple[float, float]
) -> NDArray[np.int32]:
    """Number the buildings, from 1, in one connected patch of roof."""
    confidence = None if confidence is None else ndimage.uniform_filter(confidence, 3)
    sure = roof if confidence is None else roof & (confidence >= SURE_SHARE * np.median(confidence[roof]))
    # From each pixel's centre to the edge, not to the centre of the pixel beyond it.
    depth = ndimage.distance_transform_edt(np.pad(sure, 1), pixel_size_m)[1:-1, 1:-1] - min(pixel_size_m) / 2
    seeds, count = np.zeros(roof.shape, np.int32), 0
    for half_neck in HALF_NECKS_M:
        cores, total = ndimage.label(depth > half_neck)
        is_new = np.zeros(total + 1, bool)
        is_new[cores[depth >= max(half_neck / MAX_NECK_SHARE, MIN_HALF_WIDTH_M)]] = True
        is_new[cores[seeds > 0]] = False
        if is_new.any():
            seeds += (is_new * (count + np.cumsum(is_new)))[cores].astype(np.int32)
            count += is_new.sum()
    if count < 2:
        return roof.astype(np.int32)
    from skimage.segmentation import watershed  # slow to import

    height = depth if confidence is None else depth + confidence / 100
    return watershed(-height, seeds, mask=roof)
