import sqlite3
from contextlib import closing

import numpy as np
import pyogrio
import pytest
import shapely
from rasterio import Affine
from rasterio.features import rasterize, shapes
from scenes import TRANSFORM, read, read_layer, run, save, save_features
from scipy.ndimage import gaussian_filter

from engine.errors import Refusal
from engine.progress import Progress
from engine.rasters.grid import Grid
from engine.vectors.polygons import regions
from engine.vectors.polygons.layers import write_landcover
from engine.vectors.polygons.tracing import trace_polygons
from engine.vectors.settings import VectorSettings


def trace(values, least):
    grid = Grid(*values.shape, None, Affine.identity())
    parts = list(trace_polygons(lambda window: values[window.toslices()], grid, least, Progress()))
    return np.concatenate([each.polygons for each in parts]), np.concatenate([each.values for each in parts])


@pytest.mark.parametrize("seed", range(40))
def test_polygons_tile_the_data_exactly(seed, monkeypatch):
    rng = np.random.default_rng(seed)
    monkeypatch.setattr(regions, "STRIP_PIXELS", 1)
    monkeypatch.setattr(regions, "BLOCK", int(rng.choice([1, 7, 16, 256])))
    shape, blur, least = rng.integers(1, 60, 2), rng.choice([0, 0.7, 2]), rng.choice([0, 0, 4, 20])
    values = gaussian_filter(rng.random((rng.integers(2, 5), *shape)), (0, blur, blur)).argmax(0).astype(np.uint8)
    holes = seed % 2
    values[gaussian_filter(rng.standard_normal(shape), blur) * holes > 0.3 / (1 + blur) ** 2] = 255
    polygons, classes = trace(values, least)

    assert shapely.is_valid(polygons).all()
    assert shapely.coverage_is_valid(polygons)
    assert shapely.area(polygons).sum() == pytest.approx((values != 255).sum())
    assert shapely.union_all(polygons).area == pytest.approx((values != 255).sum())
    if not least:
        assert len(polygons) == len(list(shapes(values, values != 255)))
        if blur == 2 and len(polygons):
            assert (
                rasterize(zip(polygons, classes, strict=True), values.shape, 255, dtype="uint8") == values
            ).mean() > 0.9
    elif not holes and values.size >= least:
        assert shapely.area(polygons).min() >= least
        one, other = shapely.STRtree(polygons).query(polygons, "touches")
        share_an_edge = shapely.length(polygons[one] & polygons[other]) > 0
        assert (classes[one] != classes[other])[share_an_edge].all()


def test_a_speck_joins_the_neighbour_that_it_touches_most():
    values = np.repeat(np.uint8([[1] * 20 + [2] * 10]), 10, axis=0)
    values[4:6, 19:23] = 3
    polygons, classes = trace(values, 20)
    assert sorted(classes) == [1, 2] and polygons[classes == 2][0].contains(shapely.Point(21, 5))


def test_land_cover_layers(scene, tmp_path):
    run("predict", "landcover", scene, "--out", tmp_path / "out.tif", "--vectors", tmp_path / "out.gpkg")
    polygons, fields = read_layer(tmp_path / "out.gpkg", "landcover")
    assert fields["area_m2"] == pytest.approx(shapely.area(polygons))
    assert fields["area_m2"].min() >= 20
    assert set(zip(fields["class"], fields["name"], strict=True)) >= {
        (1, "building"),
        (3, "low vegetation"),
        (4, "water"),
    }
    assert shapely.total_bounds(polygons).tolist() == [500_000, 5_000_000 - 384, 500_384, 5_000_000]
    table = read_layer(tmp_path / "out.gpkg", "landcover_summary")[1]
    assert table["percent"].sum() == pytest.approx(100)
    assert table["hectares"] == pytest.approx(np.bincount(fields["class"], fields["area_m2"], 8)[1:] / 1e4)
    drawn = rasterize(zip(polygons, fields["class"], strict=True), (384, 384), transform=TRANSFORM)
    assert (drawn == read(tmp_path / "out.tif")).mean() > 0.97


@pytest.mark.parametrize(
    ("crs", "transform", "square_metres"),
    [
        ("EPSG:3857", Affine(2, 0, 0, 0, -2, 8_399_838), 1.0034),  # at 60 degrees north
        ("EPSG:4326", Affine(1e-5, 0, 0, 0, -1e-5, 60), 0.55800 * 1.11412),
        ("EPSG:2249", Affine(1, 0, 700_000, 0, -1, 2_900_000), 0.3048**2),
    ],
)
def test_areas_are_on_the_ground(crs, transform, square_metres, tmp_path):
    source = save(tmp_path / "in.tif", np.ones((100, 100), np.uint8), crs=crs, transform=transform)
    write_landcover(source, tmp_path / "out.gpkg", VectorSettings(), Progress())
    assert read_layer(tmp_path / "out.gpkg", "landcover")[1]["area_m2"] == pytest.approx(
        [1e4 * square_metres], rel=1e-3
    )


def test_a_geopackage_keeps_its_other_layers_even_while_open(tmp_path):
    package = save_features(tmp_path / "work.gpkg", [shapely.Point(1, 2)], layer="wells", depth=[7])
    mask = save(tmp_path / "mask.tif", np.zeros((50, 50), np.uint8), transform=TRANSFORM)
    with closing(sqlite3.connect(package)) as in_qgis:
        in_qgis.execute("PRAGMA journal_mode=WAL")
        with in_qgis:
            in_qgis.execute("CREATE TABLE notes AS SELECT 'not yet in the main file' AS text")
        for _ in range(2):
            run("network", mask, "--out", package)
        assert in_qgis.execute("SELECT count(*) FROM notes").fetchone() == (1,)
        assert in_qgis.execute("SELECT count(*) FROM layer_styles WHERE useAsDefault").fetchone() == (4,)
    assert read_layer(package, "wells")[1]["depth"] == [7]
    for layer in ("centrelines", "junctions", "surface", "borders"):
        assert pyogrio.read_info(package, layer)["features"] == 0


def test_another_kind_of_file_is_not_overwritten(scene, tmp_path):
    (tmp_path / "notes.gpkg").write_text("my notes")
    with pytest.raises(Refusal, match="not a GeoPackage"):
        run("predict", "roads", scene, "--out", tmp_path / "out.tif", "--vectors", tmp_path / "notes.gpkg")
    assert (tmp_path / "notes.gpkg").read_text() == "my notes"


def test_a_users_layer_of_the_same_name_is_not_replaced(tmp_path):
    package = save_features(tmp_path / "work.gpkg", [shapely.box(0, 0, 5, 5)], layer="Borders")
    with pytest.raises(Refusal, match="'Borders' that LandGraph did not make"):
        run("network", save(tmp_path / "mask.tif", np.zeros((50, 50), np.uint8)), "--out", package)
    assert pyogrio.read_info(package, "Borders")["features"] == 1
