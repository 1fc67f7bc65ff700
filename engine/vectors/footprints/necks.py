"""Parting neighbours whose roofs touch on the map."""

import numpy as np
import shapely
from affine import Affine
from numpy.typing import NDArray
from rasterio.features import shapes
from rasterio.windows import Window
from scipy import ndimage

HALF_NECKS_M = (1.5, 1.0, 0.5, 0.0)
"""Half of each width of neck that is looked for. A wider link is a part of the building."""
MAX_NECK_SHARE = 0.5
"""Of the width of the narrower building."""
MIN_HALF_WIDTH_M = 1.2
SURE_SHARE = 0.8
"""Of a roof's usual confidence. Less is a seam, where the model half saw a gap."""


def part_roofs(
    roof: NDArray[np.bool_], confidence: NDArray[np.uint8] | None, pixel_size_m: tuple[float, float]
) -> NDArray[np.int32]:
    """Number the buildings, from 1, in one connected patch of roof."""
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


def outlines_of(numbers: NDArray[np.int32], window: Window) -> list[tuple[shapely.Polygon, int]]:
    """Each building's outline in the raster's pixel coordinates, with its number."""
    traced = shapes(numbers, numbers > 0, transform=Affine.translation(window.col_off, window.row_off))
    return [(shapely.geometry.shape(outline), int(number)) for outline, number in traced]
