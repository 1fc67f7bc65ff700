import numpy as np
import pytest
import rasterio.warp
import shapely
from affine import Affine
from covers import save_cover
from rasterio.features import rasterize
from rasterio.transform import from_origin
from scenes import CRS, NORTH, WEST, CancelAtHalf, read_layer, run, save, save_features
from shapely import affinity

from engine.errors import Cancelled, InputError

HALF_METRE = from_origin(WEST, NORTH, 0.5, 0.5)
HOUSES = [shapely.box(10 + 30 * n, 10, 28 + 30 * n, 22) for n in range(5)]


def outlined(source, *options):
    out = source.with_suffix(".gpkg")
    result = run("footprints", source, "--out", out, *options).result
    polygons, fields = read_layer(out, "buildings")
    assert result.buildings == len(polygons)
    return polygons, fields


@pytest.mark.parametrize(
    ("crs", "transform"),
    [
        (CRS, from_origin(WEST - 30, NORTH + 30, 0.4, 0.4)),
        (CRS, Affine.translation(WEST, NORTH) @ Affine.rotation(25) @ Affine(0.4, 0, -30, 0, 0.4, -30)),
        ("EPSG:4326", from_origin(2.9997, 45.15378, 4e-6, 4e-6)),
        ("EPSG:3857", from_origin(333_915, 5_645_775, 0.55, 0.55)),
    ],
    ids=["utm", "turned and south up", "degrees", "web mercator"],
)
def test_sizes_angles_and_orientation_are_those_on_the_ground(crs, transform, tmp_path):
    def moved(shapes, source, target):
        return shapely.transform(shapes, lambda xy: np.column_stack(rasterio.warp.transform(source, target, *xy.T)))

    # 24 by 10 m, with its length 30 degrees east of north.
    house = affinity.translate(affinity.rotate(shapely.box(-5, -12, 5, 12), -30), WEST, NORTH)
    mask = rasterize([moved(house, CRS, crs)], (160, 160), transform=transform, dtype="uint8")
    polygons, fields = outlined(save(tmp_path / "mask.tif", mask, crs=crs, transform=transform))
    (found,) = moved(polygons, crs, CRS)
    assert len(found.exterior.coords) == 5
    assert found.hausdorff_distance(house) < 0.2
    assert found.area == pytest.approx(found.oriented_envelope.area, rel=0.002)
    assert fields["area_m2"] == pytest.approx([240], rel=0.01)
    assert fields["perimeter_m"] == pytest.approx([68], rel=0.01)
    assert fields["orientation"] == pytest.approx([30], abs=0.5)
    assert np.isnan(fields["confidence"]).all()


@pytest.mark.parametrize(("value", "nodata"), [(1, None), (255, None), (255, 0), (1.0, np.nan), (6, 255)])
def test_a_mask_may_have_any_one_value(value, nodata, tmp_path):
    mask = (rasterize(HOUSES, (40, 170)) * value).astype("float32" if isinstance(value, float) else "uint8")
    _, fields = outlined(save(tmp_path / "mask.tif", mask, nodata=nodata))
    assert fields["area_m2"].tolist() == [216] * 5


def test_neighbours_are_parted_at_a_neck_or_a_seam_and_a_wing_is_not(tmp_path):
    cover, confidence = np.full((130, 80), 3), np.full((130, 80), 96)
    cover[10:34, 10:36] = cover[10:34, 38:64] = cover[20:24, 36:38] = 1  # a neck
    cover[50:74, 10:64], confidence[50:74, 36:38] = 1, 58  # a seam
    cover[90:120, 10:34] = cover[90:120, 44:68] = cover[98:112, 34:44] = 1  # two wings
    cover[124:, 10:40], confidence[124:, 10:40] = 1, 45  # doubtful
    source = save_cover(tmp_path / "cover.tif", cover, transform=HALF_METRE)
    sure = save_cover(tmp_path / "sure.tif", confidence, (), transform=HALF_METRE)

    def in_each_row(polygons):
        return np.bincount(((NORTH - shapely.bounds(polygons)[:, 3]) // 20).astype(int)).tolist()

    assert in_each_row(outlined(source)[0]) == [2, 1, 1, 1]
    polygons, fields = outlined(source, "--confidence", sure)
    assert in_each_row(polygons) == [2, 2, 1]
    assert sorted(shapely.get_num_coordinates(polygons)) == [5, 5, 5, 5, 13]
    assert shapely.union_all(polygons).area == pytest.approx(shapely.area(polygons).sum(), abs=1e-6)
    assert 93 < fields["confidence"].min() < fields["confidence"].max() == 96


def test_no_buildings_is_an_empty_layer_and_a_picture_gets_no_square_metres(tmp_path):
    polygons, fields = outlined(save(tmp_path / "none.tif", np.zeros((30, 30), "uint8")))
    assert (len(polygons), list(fields)) == (0, ["area_m2", "perimeter_m", "orientation", "confidence"])
    picture = save(
        tmp_path / "a.png", rasterize(HOUSES, (40, 170), dtype="uint8"), driver="PNG", crs=None, transform=None
    )
    polygons, fields = outlined(picture)
    assert shapely.total_bounds(polygons) == pytest.approx([10, -22, 148, -10])
    assert np.isnan(fields["area_m2"]).all()
    assert fields["orientation"].tolist() == [90] * 5


def test_what_is_not_a_map_of_buildings_is_refused_and_cancel_leaves_nothing(scene, tmp_path):
    out, classes = (
        tmp_path / "out.gpkg",
        save(tmp_path / "c.tif", np.arange(3, dtype="uint8").repeat(300).reshape(30, 30)),
    )
    with pytest.raises(InputError, match="colour picture"):
        run("footprints", scene, "--out", out)
    with pytest.raises(InputError, match="Choose the class to outline: 0, 1, 2"):
        run("footprints", classes, "--out", out)
    with pytest.raises(InputError, match="not the confidence of"):
        run("footprints", classes, "--out", out, "--building-class", 2, "--confidence", classes)
    with pytest.raises(Cancelled):
        run("footprints", classes, "--out", out, "--building-class", 2, log=CancelAtHalf())
    assert not out.exists()
    assert outlined(classes, "--building-class", 2)[1]["area_m2"].tolist() == [300]


def test_predict_gives_the_buildings_that_its_saved_rasters_give(scene, tmp_path):
    cover, sure, out = tmp_path / "cover.tif", tmp_path / "sure.tif", tmp_path / "all.gpkg"
    run("predict", "landcover", scene, "--out", cover, "--confidence", sure, "--vectors", out)
    polygons, fields = read_layer(out, "buildings")
    assert len(polygons) > 0
    assert (fields["confidence"] >= 55).all()
    assert shapely.equals_exact(polygons, outlined(cover, "--confidence", sure)[0]).all()


@pytest.mark.parametrize("form", ["polygons with classes", "polygons", "mask", "class raster"])
def test_assess_counts_buildings_one_by_one(form, tmp_path):
    # Three are right, one is too far off, one is missed, and one is false.
    mapped = [*HOUSES[:3], affinity.translate(HOUSES[3], 0, 7), shapely.box(40, 26, 50, 36)]
    cover = save_cover(tmp_path / "cover.tif", rasterize(mapped, (40, 170), fill=3))
    reference, *options = {
        "polygons with classes": lambda: (
            save_features(tmp_path / "a.gpkg", HOUSES, kind=["Building"] * 5),
            "--field",
            "kind",
        ),
        "polygons": lambda: (save_features(tmp_path / "a.geojson", HOUSES, "EPSG:4326"), "--buildings"),
        "mask": lambda: (save(tmp_path / "a.tif", rasterize(HOUSES, (40, 170), dtype="uint8") * 255), "--buildings"),
        "class raster": lambda: (
            save(tmp_path / "a.tif", rasterize(HOUSES, (40, 170), 11, dtype="uint8")),
            "--skip-unmatched",
        ),
    }[form]()
    figures = run("assess", cover, reference, *options, "--report", tmp_path / "r.html", "--json").json
    assert figures["buildings"] == {
        "reference": 5,
        "found": 5,
        "matched": 3,
        "precision": 0.6,
        "recall": 0.6,
        "f1": 0.6,
    }
    assert "Buildings, one by one" in (tmp_path / "r.html").read_text(encoding="utf-8")
    if "--buildings" in options:
        assert figures["classes"]["building"]["precision"] == pytest.approx((3 * 216 + 90) / (4 * 216 + 100))
