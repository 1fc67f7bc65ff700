"""Shapes are drawn into pixels, and must come back as they were."""

import numpy as np
import pytest
import shapely
from rasterio.features import rasterize
from rasterio.transform import from_origin
from scenes import save
from scipy.ndimage import gaussian_filter
from shapely import affinity

from engine.progress import Progress
from engine.vectors.footprints.buildings import trace_buildings
from engine.vectors.footprints.roof_map import RoofMap
from engine.vectors.polygons import regions

SHAPES = {
    "rectangle": shapely.box(0, 0, 40, 22),
    "ell": shapely.box(0, 0, 44, 36) - shapely.box(20, 16, 50, 50),
    "courtyard": shapely.box(0, 0, 48, 44) - shapely.box(14, 12, 34, 30),
    "skewed": shapely.Polygon([(0, 0), (46, 0), (34, 28), (0, 28)]),
    "triangle": shapely.Polygon([(0, 0), (50, 0), (20, 38)]),
}


def traced(folder, mask, min_area=4):
    roofs = RoofMap(save(folder / "mask.tif", mask.astype("uint8"), transform=from_origin(5e5, 5e6, 0.5, 0.5)))
    return np.concatenate([[], *(each.polygons for each in trace_buildings(roofs, None, min_area, Progress()))])


def corner_angles(polygon):
    walls = np.diff(shapely.get_coordinates(polygon.exterior) @ (1, 1j))
    return np.sort(np.abs(np.angle(walls / np.roll(walls, 1), deg=True)))


@pytest.mark.parametrize("name", SHAPES)
def test_a_shape_keeps_its_corners_and_their_angles_however_it_is_turned(name, tmp_path):
    turned = [affinity.rotate(SHAPES[name], 7.3 * n) for n in range(24)]
    truth = [affinity.translate(each, 20.3 + 80 * n, 20.6) for n, each in enumerate(turned)]
    found = sorted(traced(tmp_path, rasterize(truth, (90, 1940))), key=lambda each: each.centroid.x)
    for true, each in zip(truth, found, strict=True):
        assert corner_angles(each) == pytest.approx(corner_angles(true), abs=3)
        assert len(each.interiors) == len(true.interiors)
        assert (each & true).area / (each | true).area > 0.94


def test_round_buildings_stay_round_and_small_square_ones_do_not_become_so(tmp_path):
    circles = [shapely.Point(40.3 + 70 * n, 40.4).buffer(radius) for n, radius in enumerate((4.5, 6, 10, 18, 30))]
    squares = [affinity.rotate(shapely.box(20 * n + 5, 90, 20 * n + 13, 98), 6 * n) for n in range(15)]
    found = traced(tmp_path, rasterize(circles + squares, (110, 380)))
    roundness = 4 * np.pi * shapely.area(found) / shapely.length(found) ** 2
    is_circle = shapely.bounds(found)[:, 1] < 80
    assert is_circle.sum() == 5
    assert roundness[is_circle].min() > 0.99
    assert shapely.get_num_coordinates(found[~is_circle]).tolist() == [5] * 15


@pytest.mark.parametrize("seed", range(4))
def test_any_mask_gives_valid_polygons_that_do_not_overlap_even_across_strips(seed, tmp_path, monkeypatch):
    monkeypatch.setattr(regions, "STRIP_PIXELS", 1)
    mask = gaussian_filter(np.random.default_rng(seed).normal(size=(600, 90)), 0.8 + seed) > 0
    found = traced(tmp_path, mask, min_area=seed)
    assert shapely.is_valid(found).all()
    assert set(shapely.get_type_id(found)) == {shapely.GeometryType.POLYGON}
    one, other = shapely.STRtree(found).query(found, "intersects")
    assert (one == other).all()
    assert shapely.within(found, shapely.box(0, 0, 90, 600).buffer(1e-5)).all()
    assert shapely.area(found).sum() == pytest.approx(mask.sum(), rel=0.15)
