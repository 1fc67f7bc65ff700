"""What changed between two maps, or two images."""

from types import SimpleNamespace

import numpy as np
import pytest
import rasterio
import rasterio.warp
import shapely
from rasterio import Affine
from scenes import CRS, NORTH, TRANSFORM, WEST, CancelAtHalf, iou, read, read_layer, run, save, save_features
from scipy import ndimage

from engine.changes import comparison
from engine.changes.dates import ImageView
from engine.changes.detection import Detector
from engine.errors import Cancelled, InputError, Refusal
from engine.models.card import MapClass

NAMES = {1: "building", 2: "road", 3: "low vegetation", 4: "water", 5: "bare", 6: "tree"}
NEW_HOUSE, OLD_HOUSE, FELLED = np.s_[20:32, 94:110], np.s_[150:160, 40:60], np.s_[120:170, 130:190]


def landscapes():
    """A house is built across two kinds of ground, another is pulled down, and a part of a wood is felled."""
    before = np.full((200, 240), 3, np.uint8)
    before[:60, :100], before[110:, 120:], before[80:87], before[:, 210:216] = 5, 6, 2, 2
    for left in range(10, 200, 27):
        before[62:74, left : left + 14] = 1
    after = before.copy()
    before[OLD_HOUSE], after[NEW_HOUSE], after[FELLED] = 1, 1, 5
    return before, after


def expected():
    values = np.zeros((200, 240), np.uint8)
    values[NEW_HOUSE], values[OLD_HOUSE], values[FELLED] = 1, 3, 5
    return values


def save_map(path, values, names=NAMES, **profile):
    with rasterio.open(save(path, values, nodata=255, **profile), "r+") as file:
        file.update_tags(1, **{f"CLASS_{value}": name for value, name in names.items()})
    return path


@pytest.fixture
def change(tmp_path):
    def compare(before, after, *options, **more):
        before, after = (
            save_map(tmp_path / f"{name}.tif", each) if isinstance(each, np.ndarray) else each
            for name, each in (("before", before), ("after", after))
        )
        outputs = ("--out", tmp_path / "change.tif", "--vectors", tmp_path / "change.gpkg")
        result = run("change", before, after, *outputs, *options, **more).result
        return read(result.out), result

    return compare


@pytest.mark.parametrize("shift", [(0, 0), (2, -2), (-5, 3)])
def test_two_maps_give_the_new_class_polygons_and_a_table(shift, change):
    before, after = landscapes()
    values, result = change(ndimage.shift(before, shift, order=0, mode="nearest"), after)
    assert (values == expected()).all() and result.shift_m == pytest.approx(np.hypot(*shift))
    table = [("tree", "bare", 0.3), ("building", "low vegetation", 0.02), ("low vegetation", "building", 0.0192)]
    summary = read_layer(result.vectors, "changes_summary")[1]
    assert list(zip(summary["from_name"], summary["to_name"], summary["hectares"].round(5), strict=True)) == table
    polygons, fields = read_layer(result.vectors, "changes")
    order = np.argsort(-fields["area_m2"])
    assert fields["area_m2"][order] == pytest.approx([3000, 200, 192], rel=0.03)
    assert (fields["from_class"][order].tolist(), fields["to_class"][order].tolist()) == ([6, 1, 3], [5, 3, 1])
    assert polygons[order[0]].bounds == pytest.approx((WEST + 130, NORTH - 170, WEST + 190, NORTH - 120), abs=0.6)
    assert (fields["confidence"] == 100).all() and shapely.is_valid(polygons).all()


def test_slivers_and_specks_are_no_change(change):
    after = landscapes()[1]
    noisy = np.where(ndimage.binary_dilation(after == 1), 1, after).astype(np.uint8)
    noisy[np.random.default_rng(0).random(after.shape) < 0.05] = 4
    noisy[100:104, 20:24] = 1
    values, result = change(noisy, after)
    assert not values.any() and not result.transitions
    assert not len(read_layer(result.vectors, "changes")[0]) and not len(
        read_layer(result.vectors, "changes_summary")[1]["hectares"]
    )


@pytest.mark.parametrize(("crs", "pixel"), [("EPSG:4326", 1.2e-5), ("EPSG:3857", 0.4), ("EPSG:32632", 2)])
def test_the_earlier_map_may_be_on_any_grid(crs, pixel, change, tmp_path):
    before, after = landscapes()
    bounds = (WEST, NORTH - 200, WEST + 240, NORTH)
    place, width, height = rasterio.warp.calculate_default_transform(CRS, crs, 240, 200, *bounds, resolution=pixel)
    warped = np.full((height, width), 255, np.uint8)
    rasterio.warp.reproject(before, warped, TRANSFORM, src_crs=CRS, dst_transform=place, dst_crs=crs, dst_nodata=255)
    values, _ = change(save_map(tmp_path / "warped.tif", warped, crs=crs, transform=place), after)
    assert iou(np.isin(values, (1, 3, 5)), expected() > 0) > 0.95 and (values == 255).mean() < 0.02


def test_a_fine_later_map_keeps_its_grid_and_no_data(change, tmp_path, monkeypatch):
    monkeypatch.setattr(comparison, "TILE", 128)
    before, after = landscapes()
    before[:, :10] = after[190:] = 255
    fine, place = after.repeat(7, 0).repeat(7, 1)[:-3, :-2], TRANSFORM @ Affine.scale(1 / 7)
    values, result = change(before[:, :220], save_map(tmp_path / "fine.tif", fine, transform=place))
    with rasterio.open(result.out) as file:
        assert (file.shape, file.transform, file.nodata) == (fine.shape, place, 255)
    wanted = expected()
    wanted[:, :10] = wanted[190:] = wanted[:, 220:] = 255
    assert (values[3::7, 3::7] == wanted).mean() > 0.995
    assert sum(each.hectares for each in result.transitions) == pytest.approx(0.3392, abs=0.01)  # a row of cells
    assert len(read_layer(result.vectors, "changes")[0]) == 3


def test_an_area_limits_the_work(change, tmp_path):
    area = save_features(tmp_path / "area.gpkg", [shapely.Polygon([(100, 100), (240, 100), (240, 200), (120, 200)])])
    values, result = change(*landscapes(), "--area", area)
    assert values.shape == (100, 140) and values[-1, 0] == 255 and (values == 5).sum() == 3000
    assert read_layer(result.vectors, "changes")[0][0].centroid.coords[0] == pytest.approx(
        (WEST + 160, NORTH - 145), abs=0.3
    )


def test_masks_with_no_names_or_georeference(change, tmp_path):
    before, after = (
        save(tmp_path / f"{n}.png", (each == 1) * np.uint8(255), driver="PNG", crs=None, transform=None)
        for n, each in enumerate(landscapes())
    )
    values, result = change(before, after)
    assert (values[NEW_HOUSE] == 1).all() and (values[OLD_HOUSE] == 254).all() and (values > 0).sum() == 392
    assert [each.hectares for each in result.transitions] == [None, None]


def test_what_cannot_be_compared_is_refused(change, scene, tmp_path):
    before, after = landscapes()
    for other, cause in (
        (save_map(tmp_path / "far.tif", before, transform=TRANSFORM @ Affine.translation(900, 0)), "do not overlap"),
        (save_map(tmp_path / "plain.tif", before, crs=None, transform=None), "no georeference"),
        (save_map(tmp_path / "other.tif", before, {1: "house", 3: "field"}), "has the classes house, field"),
        (save_map(tmp_path / "blank.tif", np.full_like(before, 255)), "no data in the same place"),
    ):
        with pytest.raises(InputError, match=cause):
            change(other, after)
    with pytest.raises(Refusal, match="input"):
        run("change", scene, tmp_path / "after.tif", "--out", tmp_path / "after.tif", "--overwrite")
    with pytest.raises(Cancelled):
        change(before, after, log=CancelAtHalf())
    assert not list(tmp_path.glob("change.*")) and not list(tmp_path.glob(".landgraph*"))


def test_a_tinted_shifted_copy_shows_no_change(change, scene, tmp_path):
    with rasterio.open(scene) as file:
        pixels, place = file.read(), {"crs": file.crs, "transform": file.transform}
    tinted = np.roll(pixels * np.array([1.15, 0.8, 0.9])[:, None, None] + 12, (2, -2), (1, 2)).clip(0, 255)
    values, result = change(save(tmp_path / "tinted.tif", tinted.astype(np.uint8), **place), scene)
    assert (values > 0).mean() <= 0.005 and result.shift_m == pytest.approx(np.hypot(2, 2) * place["transform"].a)


def test_a_house_that_was_painted_out_is_found_in_real_images(change, shared_data, tmp_path):
    with rasterio.open(shared_data / "world-landcover/val/images/christchurch_12.tif") as file:
        pixels, place = file.read(), {"crs": file.crs, "transform": file.transform}
    houses = ndimage.label(read(next(shared_data.glob("world-landcover/val/labels/christchurch_12.*"))) == 1)[0]
    house = houses == np.bincount(houses[houses > 0]).argmax()
    lawn = np.random.default_rng(0).normal(np.array([85, 105, 65])[:, None, None], 6, pixels.shape).astype(np.uint8)
    emptied = save(
        tmp_path / "emptied.tif", np.where(ndimage.binary_dilation(house, iterations=6), lawn, pixels), **place
    )
    values, _ = change(emptied, save(tmp_path / "built.tif", pixels, **place))
    assert iou(values == 1, house) > 0.6


class TestEvidence:
    """The evidence of the images, given maps that are right or wrong as the test chooses."""

    COLOURS = np.array(
        [[0, 0, 0], [190, 90, 80], [110, 110, 115], [90, 140, 70], [0, 0, 0], [180, 160, 120], [30, 70, 35]]
    )

    def view(self, ground, classes, seed, colours=COLOURS):
        rough = np.random.default_rng(seed).normal(0, 1, ground.shape) * np.where(ground == 6, 20, 5)
        pixels = (colours[ground].transpose(2, 0, 1) + rough).clip(0, 255).astype(np.uint8)
        return ImageView(classes, np.full(ground.shape, 90, np.uint8), pixels)

    def found(self, before, after):
        cells = SimpleNamespace(size_m=1.0, resolution_m=1.0)
        classes = [MapClass(value, name, "#000000") for value, name in NAMES.items()]
        return Detector(cells, classes, 20, 50).detect(before, after).after

    def test_true_changes_pass(self):
        before, after = landscapes()
        assert (self.found(self.view(before, before, 0), self.view(after, after, 1)) == expected()).all()

    def test_what_the_model_missed_or_imagined_does_not(self):
        ground = landscapes()[1]
        wrong = ground.copy()
        wrong[NEW_HOUSE], wrong[100:140, 20:60], wrong[175:195, 130:200] = 3, 4, 3
        assert not self.found(self.view(ground, wrong, 0), self.view(ground, ground, 1)).any()

    def test_a_dry_season_is_no_change_but_one_dug_plot_is(self):
        ground = landscapes()[1]
        dry = self.COLOURS.copy()
        dry[3] = (160, 150, 100)
        browned = np.where(ground == 3, 5, ground).astype(np.uint8)
        assert not self.found(self.view(ground, ground, 0), self.view(ground, browned, 1, dry)).any()
        dug = ground.copy()
        dug[110:140, 20:70] = 5
        assert (self.found(self.view(ground, ground, 0), self.view(dug, dug, 1)) == 5 * (dug != ground)).all()
