"""Road borders as lines: the outline of the road surface, drawn toward HNS-GNN's border map."""

import numpy as np
import shapely
from numpy.typing import NDArray

from engine.rasters.saved_map import SavedMap

SEARCH_METRES = np.linspace(-2, 2, 9)
"""Where the border map is read, across the outline."""
PULL = 0.5
"""The outline and the border map are two estimates of one line, and are averaged."""


def border_lines(edges: NDArray[np.object_], border_map: SavedMap | None) -> NDArray[np.object_]:
    """`edges` are the outline's pieces, in pixel coordinates."""
    if not len(edges):
        return edges
    lines = shapely.get_parts(shapely.line_merge(shapely.multilinestrings(edges)))
    if border_map is None:
        return lines
    # In batches, to bound the memory of the samples.
    return np.concatenate([_pulled(lines[start : start + 2000], border_map) for start in range(0, len(lines), 2000)])


def _pulled(lines: NDArray[np.object_], border_map: SavedMap) -> NDArray[np.object_]:
    points, owners = shapely.get_coordinates(lines, return_index=True)
    inner = np.flatnonzero(owners[:-2] == owners[2:]) + 1
    metres = np.array(border_map.pixel_size_m[::-1])
    back, ahead = ((points[inner + side] - points[inner]) * metres for side in (-1, 1))
    back_length, ahead_length = (np.linalg.norm(each, axis=1, keepdims=True) for each in (back, ahead))
    along = ahead / ahead_length - back / back_length
    across = along[:, ::-1] * (1, -1) / np.linalg.norm(along, axis=1, keepdims=True).clip(1e-9) / metres
    probes = points[inner, None] + across[:, None] * SEARCH_METRES[:, None]
    hits = border_map.sample(probes.reshape(-1, 2)).reshape(-1, len(SEARCH_METRES)) == 1
    shift = PULL * (hits @ SEARCH_METRES / hits.sum(1).clip(1))[:, None]
    # No further than keeps a short segment from folding over.
    limit = np.minimum(back_length, ahead_length) / 3
    points[inner] += across * shift.clip(-limit, limit)
    return shapely.linestrings(points, indices=owners)
