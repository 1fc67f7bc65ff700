"""Each polygon's hectares and percent of each class."""

import itertools
import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import shapely
from affine import Affine
from numpy.typing import NDArray

from engine.errors import InputError
from engine.models.card import MapClass, name_key
from engine.progress import Progress
from engine.rasters.class_map import ClassMap
from engine.rasters.features import frame_of
from engine.rasters.grid import Grid
from engine.rasters.placing import Geometries, bounds_around, clipped, unwrapped
from engine.vectors.measures import pixel_areas_m2
from engine.vectors.user_layer import UserLayer
from engine.vectors.zones.coverage import square_metres_by_class

SEALED_NAMES = ("building", "road", "paved")


@dataclass(frozen=True)
class Share:
    stem: str
    """Of its two columns' names."""
    colour: str
    hectares: NDArray[np.float64]
    percent: NDArray[np.float64]
    """Of the whole polygon. Both are NaN for a row with no polygon."""


def sealed_classes(cover: ClassMap, chosen: Sequence[str | int]) -> list[MapClass]:
    """By default none unless the map has buildings and roads, as the sum would mislead."""
    if chosen:
        return list(dict.fromkeys(cover.class_named(each) for each in chosen))
    found = {name_key(each.name): each for each in cover.classes if name_key(each.name) in SEALED_NAMES}
    return list(found.values()) if {"building", "road"} <= set(found) else []


def shares_of(zones: UserLayer, cover: ClassMap, sealed: Sequence[MapClass], progress: Progress) -> dict[str, Share]:
    """By name: each class, then `sealed` if there is any, and `unmapped`."""
    whole = zones.geometries()
    if len(zones) and not shapely.area(whole).any():
        raise InputError("The layer has no polygons. Choose a polygon layer, or buffer points and lines first.")
    placed = zones.on_grid(cover.grid)
    square_metres = square_metres_by_class(placed, cover, progress)
    if len(zones) and not square_metres.any():
        raise InputError("None of the polygons lies on the map. Check both, and their coordinate systems.")
    square_metres[:, -1] += _off_the_map(whole, placed, zones, cover)
    total = square_metres.sum(1)
    square_metres[total == 0] = total[total == 0] = np.nan

    *classes, unmapped = square_metres.T
    areas = dict(zip(cover.classes, classes, strict=True))
    parts = [(each.name, each.colour, area) for each, area in areas.items()]
    parts += [("sealed", "#67000d", np.sum([areas[each] for each in sealed], 0))] if sealed else []
    parts.append(("unmapped", "#404040", unmapped))
    stems = _stems([name for name, _, _ in parts], zones.columns)
    per_hectare = 1e4 if cover.is_measured else np.nan
    shares: dict[str, Share] = {}
    for stem, (name, colour, area) in zip(stems, parts, strict=True):
        shares[stem if name in shares else name] = Share(stem, colour, area / per_hectare, 100 * area / total)
    return shares


def _off_the_map(whole: Geometries, placed: Geometries, zones: UserLayer, cover: ClassMap) -> NDArray[np.float64]:
    """Square metres of each polygon that are off the raster: those just beside it, and those that `placed` lacks."""
    beside = (shapely.area(placed) - shapely.area(clipped(placed, frame_of(cover.grid)))).clip(0)
    area = beside * pixel_areas_m2(np.array([frame_of(cover.grid)]), cover)
    if bounds := bounds_around(cover.grid, zones.crs):
        whole = unwrapped(whole, bounds, zones.crs)
        far = np.flatnonzero(shapely.area(clipped(whole, box := shapely.box(*bounds))) < shapely.area(whole))
        rest = whole[far] - box
        far, rest = far[shapely.area(rest) > 0], rest[shapely.area(rest) > 0]
        if len(far):
            unit = (bounds[2] - bounds[0]) / cover.grid.width
            own_grid = Grid(1, 1, zones.crs or cover.grid.crs, Affine.scale(unit))
            steps = own_grid.ground_steps(shapely.get_coordinates(shapely.centroid(rest)) / unit)
            area[far] += shapely.area(rest) / unit**2 * np.linalg.norm(np.cross(steps[:, 0], steps[:, 1]), axis=1)
    return area


def _stems(names: Sequence[str], fields: Collection[str]) -> list[str]:
    """Such as `low_vegetation`. If the user's own fields would clash, as on a second date, all are numbered."""
    stems: list[str] = []
    for name in names:
        stem = re.sub(r"[\W_]+", "_", name_key(name)).strip("_")
        stem = stem if stem[:1].isalpha() else f"class_{stem}".strip("_")
        stems.append(next(each for each in _numbered(stem) if each not in stems))
    taken = {each.casefold() for each in fields}
    suffix = next(
        suffix
        for suffix in _numbered("")
        if not any(f"{stem}{suffix}_{unit}" in taken for stem in stems for unit in ("ha", "percent"))
    )
    return [stem + suffix for stem in stems]


def _numbered(stem: str) -> Iterator[str]:
    return itertools.chain([stem], (f"{stem}_{number}" for number in itertools.count(2)))
