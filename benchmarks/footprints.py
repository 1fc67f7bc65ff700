"""How true building footprints are, from true masks and from imagery."""

import json
from pathlib import Path

import numpy as np
import pyogrio.raw
import rasterio
import rasterio.features
import rasterio.warp
import shapely
from numpy.typing import NDArray
from rasterio.transform import from_origin

from benchmarks.measure import DATA, job
from engine import defaults
from engine.metrics.buildings import BuildingCount, match_buildings

Polygons = NDArray[np.object_]
SETS = {
    "world-landcover": ("christchurch_12", "nairobi_1", "nepal_1", "philippines_1"),
    "abroad/guatemala-buildings": ("*",),
    "abroad/vegas-buildings": ("*",),
    "abroad/east-asia-buildings": ("*",),
}
"""Images of each `val` split in which every roof is labelled."""


def footprints(folder: Path) -> None:
    if not DATA.is_dir():
        print(f"Not measured: there is no {DATA}.")
        return
    for pixel_m in (0.3, 0.5, 1.0):
        mask, truth = _surveyed_sheet(folder, pixel_m)
        print(f"Banepa's outlines, drawn at {pixel_m} m: {_shape_figures([(truth, _outlined(mask, folder))])}")
    for name, stems in SETS.items():
        labels = [path for stem in stems for path in sorted(DATA.glob(f"{name}/val/labels/{stem}.tif"))]
        truths = [_true_roofs(path) for path in labels]
        pairs = [(truth, _outlined(path, folder, building_class=1)) for truth, path in zip(truths, labels, strict=True)]
        print(f"{name}, true masks: {_shape_figures(pairs)}")
        for tier in defaults.TIERS:
            found = [_mapped(path.parents[1] / "images" / path.name, tier, folder) for path in labels]
            with_confidence, without = (_count(truths, [each[way] for each in found]) for way in (0, 1))
            print(
                f"{name}, {tier}: F1 {with_confidence.f1:.3f} (precision {with_confidence.precision:.3f}, recall "
                f"{with_confidence.recall:.3f}, of {with_confidence.reference}); from the map alone {without.f1:.3f}"
            )


def _surveyed_sheet(folder: Path, pixel_m: float) -> tuple[Path, Polygons]:
    """Real outlines, moved apart so that each can be told from its neighbours in a mask."""
    drawn = json.loads((DATA / "world-landcover/footprints/banepa.geojson").read_bytes())["features"]
    shapes = shapely.transform(
        [shapely.geometry.shape(each["geometry"]) for each in drawn],
        lambda points: np.column_stack(rasterio.warp.transform("EPSG:4326", "EPSG:32645", *points.T)),
    )
    shapes = shapes[shapely.is_valid(shapes) & (shapely.area(shapes) >= defaults.MIN_BUILDING)]
    bounds = shapely.bounds(shapes)
    cell, columns = (bounds[:, 2:] - bounds[:, :2]).max() + 5.07, int(np.sqrt(len(shapes))) + 1
    moves = np.column_stack(np.divmod(np.arange(len(shapes)), columns)) * cell + (500_002, 3e6 + 2) - bounds[:, :2]
    points, owners = shapely.get_coordinates(shapes, return_index=True)
    shapes = shapely.set_coordinates(shapes, points + moves[owners])
    side, place = int(columns * cell / pixel_m), from_origin(500_000, 3e6 + columns * cell, pixel_m, pixel_m)
    path = folder / f"sheet-{pixel_m}.tif"
    with rasterio.open(path, "w", "GTiff", side, side, 1, "EPSG:32645", place, "uint8", compress="deflate") as sheet:
        sheet.write(rasterio.features.rasterize(shapes, (side, side), transform=place, dtype="uint8"), 1)
    return path, shapes


def _true_roofs(label: Path) -> Polygons:
    with rasterio.open(label) as raster:
        roofs = (raster.read(1) == 1).astype(np.uint8)
        patches = rasterio.features.shapes(roofs, roofs, transform=raster.transform)
        return np.array([shapely.geometry.shape(outline) for outline, _ in patches])


def _outlined(mask: Path, folder: Path, **options: object) -> Polygons:
    out = job("footprints", map=mask, out=folder / "buildings.gpkg", **options).out
    return shapely.from_wkb(pyogrio.raw.read(out, "buildings")[2])


def _mapped(image: Path, tier: str, folder: Path) -> tuple[Polygons, Polygons]:
    """The buildings, with the confidence raster's help and without."""
    cover, confidence = folder / "cover.tif", folder / "confidence.tif"
    job("predict", task="landcover", images=image, out=cover, confidence=confidence, model=tier)
    return _outlined(cover, folder, confidence=confidence), _outlined(cover, folder)


def _count(truths: list[Polygons], founds: list[Polygons]) -> BuildingCount:
    """Pooled. As in `assess`, a true building under the smallest size counts only if it was found."""
    matched = missed = 0
    for truth, found in zip(truths, founds, strict=True):
        hit = match_buildings(truth, found) >= 0
        matched, missed = matched + hit.sum(), missed + (shapely.area(truth[~hit]) >= defaults.MIN_BUILDING).sum()
    return BuildingCount.of(int(matched + missed), sum(map(len, founds)), int(matched))


def _shape_figures(pairs: list[tuple[Polygons, Polygons]]) -> str:
    """A true building that has no match has an IoU of 0."""
    ious, corners, turns = [], [], []
    for truth, found in pairs:
        truth = truth[shapely.area(truth) >= defaults.MIN_BUILDING]
        for true, match in zip(truth, match_buildings(truth, found), strict=True):
            ious.append(0 if match < 0 else (true & found[match]).area / (true | found[match]).area)
        for each in found:
            walls = np.diff(shapely.get_coordinates(each.exterior) @ (1, 1j))
            corners.append(len(walls))
            turns.extend(np.abs(np.angle(walls / np.roll(walls, 1), deg=True)))
    square = np.mean(np.abs(np.array(turns) - 90) <= 3)
    return f"mean IoU {np.mean(ious):.3f}, median {np.median(corners):.0f} corners, {square:.0%} square, of {len(ious)}"
