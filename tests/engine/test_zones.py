import csv
import json
import sqlite3

import numpy as np
import pyogrio
import pyogrio.raw
import pytest
import shapely
from affine import Affine
from covers import save_cover
from rasterio.transform import from_origin
from scenes import CRS, NORTH, WEST, CancelAtHalf, read_layer, run, save, save_features

from engine.errors import Cancelled, InputError, OptionError
from engine.vectors.zones import coverage

STRIPES = np.tile(np.repeat([1, 2, 3, 4, 5, 6, 7, 255], 10), (100, 1))
"""Each class is 10 m wide, and the last stripe is no-data."""
STEMS = ("building", "road", "low_vegetation", "water", "bare", "tree", "paved", "unmapped")


@pytest.fixture
def cover(tmp_path):
    return save_cover(tmp_path / "cover.tif", STRIPES)


def shares(cover, polygons, *options):
    out = cover.with_name(f"{polygons.stem}-zones.gpkg")
    run("zones", cover, polygons, "--out", out, *options)
    return read_layer(out, "zones")


def test_any_polygon_gets_the_areas_that_an_overlay_gives(cover, tmp_path, monkeypatch):
    monkeypatch.setattr(coverage, "WINDOW", 32)
    random = np.random.default_rng(0)
    centres, sizes = random.uniform(-30, 120, (300, 1, 2)), np.exp(random.uniform(-7, 4.5, (300, 1, 1)))
    solid = shapely.convex_hull(shapely.multipoints(centres + sizes * random.normal(size=(300, 6, 2))))
    zones = shapely.symmetric_difference(solid, np.roll(solid, 1))
    zones = np.concatenate([solid, zones, [shapely.box(10, 0, 20, 100), shapely.box(-5000, -50, 15, 50)]])
    _, fields = shares(cover, save_features(tmp_path / "z.gpkg", zones, number=range(len(zones))))
    assert fields["number"].tolist() == list(range(len(zones)))
    true = np.array([shapely.area(zones & shapely.box(10 * n, 0, 10 * n + 10, 100)) for n in range(7)])
    true = np.vstack([true, shapely.area(zones) - true.sum(0)])
    for stem, area in zip([*STEMS, "sealed"], [*true, true[[0, 1, 6]].sum(0)], strict=True):
        assert fields[f"{stem}_ha"] == pytest.approx(area / 1e4, abs=1e-6)
        assert fields[f"{stem}_percent"] == pytest.approx(100 * area / shapely.area(zones), abs=1e-3)


@pytest.mark.parametrize("crs", ["EPSG:4326", "EPSG:3857", "EPSG:2154"])
def test_zones_in_another_system_stay_in_it_with_hectares_on_the_ground(crs, cover, tmp_path):
    zones = [shapely.box(45.5, 10, 55.5, 60), shapely.box(20_000, 0, 20_100, 100)]
    source = save_features(tmp_path / "z.gpkg", zones, crs)
    polygons, fields = shares(cover, source)
    assert pyogrio.read_info(tmp_path / "z-zones.gpkg", "zones")["crs"] == crs
    assert shapely.equals_exact(polygons, read_layer(source, None)[0]).all()
    assert fields["tree_ha"] == pytest.approx([0.0275, 0], abs=1e-6)
    assert fields["unmapped_ha"] == pytest.approx([0, 1], rel=0.003)


@pytest.mark.parametrize(
    ("crs", "transform"),
    [
        ("EPSG:4326", from_origin(2.999, 45.154, 2e-5, 2e-5)),
        (CRS, from_origin(WEST, NORTH, 1, 1) @ Affine.rotation(-20)),
    ],
)
def test_a_map_in_degrees_or_turned(crs, transform, tmp_path):
    cover = save_cover(tmp_path / "cover.tif", np.full((100, 100), 6), crs=crs, transform=transform)
    _, fields = shares(cover, save_features(tmp_path / "z.gpkg", [shapely.box(30, 10, 70, 60)]))
    assert (fields["tree_ha"], fields["tree_percent"]) == (pytest.approx([0.2], rel=0.002), [100])


def test_every_field_is_kept_as_it_was(cover, tmp_path):
    ring = [[WEST, NORTH], [WEST + 20, NORTH - 20], [WEST + 20, NORTH], [WEST, NORTH - 20], [WEST, NORTH]]
    bow_tie = {"type": "Polygon", "coordinates": [ring]}
    rows = [
        {"fid": 9, "geom": "007", "key": 123456789012345679, "on": True, "day": "2024-02-01", "Tree_ha": 1.5},
        {"fid": 2, "geom": None, "key": None, "on": None, "day": None, "Tree_ha": None},
        {"fid": 2, "geom": "Ünï", "key": 4, "on": False, "day": "1999-12-31", "Tree_ha": 2.5},
    ]
    features = [{"type": "Feature", "properties": row, "geometry": bow_tie if row["key"] else None} for row in rows]
    collection = {
        "type": "FeatureCollection",
        "crs": {"type": "name", "properties": {"name": CRS}},
        "features": features,
    }
    (tmp_path / "z.geojson").write_text(json.dumps(collection))
    _, fields = shares(cover, tmp_path / "z.geojson")
    assert fields["road_2_percent"] == pytest.approx([50, np.nan, 50], nan_ok=True)
    database = sqlite3.connect(tmp_path / "z-zones.gpkg")
    kept = database.execute('SELECT fid, geom, key, "on", day, Tree_ha FROM zones').fetchall()
    database.close()
    assert kept == [tuple(row.values()) for row in rows]


def test_text_stays_text_in_a_spreadsheet(cover, tmp_path):
    names = ["=1+1", "@cmd", "-2", "007", 'Zoë, "of"\nthe mill']
    source = save_features(tmp_path / "z.gpkg", [shapely.box(50, 0, 70, 10)] * 5, owner=names, debt=[-1.5] * 5)
    run("zones", cover, source, "--out", tmp_path / "z.csv")
    assert (tmp_path / "z.csv").read_bytes().startswith(b"\xef\xbb\xbfowner,debt,building_ha,building_percent,")
    with (tmp_path / "z.csv").open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))
    assert [row["owner"] for row in rows] == ["'=1+1", "'@cmd", "'-2", *names[3:]]
    assert {(row["debt"], row["tree_ha"], row["sealed_percent"]) for row in rows} == {("-1.5", "0.01", "50.0")}
    run("zones", cover, source, "--out", tmp_path / "z.xlsx")
    assert pyogrio.raw.read(tmp_path / "z.xlsx", read_geometry=False)[3][0].tolist() == names


def test_a_map_from_elsewhere_and_the_users_own_sealed_classes(tmp_path):
    cover = save(tmp_path / "other.tif", (STRIPES % 255 * 10).astype("int16"), nodata=0)
    source = save_features(tmp_path / "z.gpkg", [shapely.box(0, 0, 80, 10)])
    assert "sealed_ha" not in shares(cover, source)[1]
    fields = shares(cover, source, "--sealed", 10, 70)[1]
    assert [fields[f"{each}_percent"][0] for each in ("class_10", "sealed", "unmapped")] == [12.5, 25, 12.5]


def test_no_zones_is_an_empty_layer_and_bad_input_is_refused(cover, tmp_path):
    empty, out = tmp_path / "empty.gpkg", tmp_path / "out.gpkg"
    pyogrio.raw.write(empty, np.empty(0, object), [], [], geometry_type="Polygon", crs=CRS)
    polygons, fields = shares(cover, empty)
    assert (len(polygons), "tree_ha" in fields) == (0, True)
    with pytest.raises(InputError, match="has no polygons"):
        run("zones", cover, save_features(tmp_path / "p.gpkg", [shapely.Point(5, 5)]), "--out", out)
    with pytest.raises(InputError, match="coordinate systems"):
        run("zones", cover, save_features(tmp_path / "far.gpkg", [shapely.box(900, 0, 950, 50)]), "--out", out)
    good = save_features(tmp_path / "z.gpkg", [shapely.box(0, 0, 50, 50)])
    with pytest.raises(OptionError, match="Choose from: building, road"):
        run("zones", cover, good, "--out", out, "--colour-by", "trees")
    with pytest.raises(Cancelled):
        run("zones", cover, good, "--out", out, log=CancelAtHalf())
    assert not out.exists()
