"""References and areas as users really have them."""

import json

import numpy as np
import pytest
import rasterio
import rasterio.warp
import shapely
from affine import Affine
from rasterio.crs import CRS as Crs
from scenes import CRS, NORTH, WEST, read, run, save, save_features

from engine.datasets.drawn_labels import VectorLabels, read_labels
from engine.errors import InputError
from engine.models.card import ROAD_CLASSES, ModelCard
from engine.rasters.area import Area
from engine.rasters.grid import Grid
from engine.rasters.imagery import Imagery

SEVEN = ["building", "road", "low vegetation", "water", "bare", "tree", "paved"]
STREETS = [shapely.LineString([(-9, y + 0.5), (109, y + 0.5)]) for y in (20, 60)]
RIVER = shapely.LineString([(-9, 85), (109, 85)])


def assess(*arguments):
    return run("assess", *arguments, "--json").json


@pytest.fixture
def streets(tmp_path):
    mask = np.zeros((100, 100), "uint8")
    mask[17:24] = mask[57:64] = 1
    return save(tmp_path / "streets.tif", mask)


@pytest.fixture
def stripes(tmp_path):
    """Ten columns of each of the seven classes."""
    path = save(tmp_path / "stripes.tif", np.tile(np.arange(1, 8, dtype="uint8").repeat(10), (10, 1)), nodata=255)
    with rasterio.open(path, "r+") as file:
        file.update_tags(1, **{f"CLASS_{value}": name for value, name in enumerate(SEVEN, 1)})
    return path


def test_every_geometry_of_a_mixed_layer_counts(streets, tmp_path):
    square, stop = shapely.box(0, 30, 10, 40), shapely.Point(50.5, 45.5)
    shapes = [STREETS[0], shapely.GeometryCollection([shapely.MultiLineString(STREETS[1:]), square]), stop]
    scores = assess(streets, save_features(tmp_path / "osm.geojson", shapes, "EPSG:4326"))
    assert scores["confusion"][1] == [101, 1400] and scores["network"]["completeness"] == pytest.approx(1, abs=0.02)


@pytest.mark.parametrize("names", [["road", "Roads"], ["residential", "primary_link"]])
def test_a_river_among_the_lines_is_no_road(names, streets, tmp_path):
    ways = save_features(tmp_path / "ways.gpkg", [*STREETS, RIVER], kind=[*names, "river"])
    with pytest.raises(InputError, match="lacks: river"):
        assess(streets, ways, "--field=kind")
    scores = assess(streets, ways, "--field=kind", "--skip-unmatched")
    assert scores["classes"]["road"]["iou"] == 1 and scores["network"]["completeness"] == pytest.approx(1, abs=0.02)


def test_only_roads_among_the_lines_are_trained_on(pixels, tmp_path):
    card = ModelCard("hns-gnn", {}, ROAD_CLASSES, ("red", "green", "blue"), (1, 1), (0, 0, 0), (1, 1, 1))

    def roads(*kinds):
        ways = save_features(tmp_path / "ways.gpkg", [*STREETS, RIVER], kind=kinds)
        with Imagery(str(save(tmp_path / "in.tif", pixels[:, :100, :100]))) as imagery:
            (scene,) = read_labels(VectorLabels(str(ways), "kind", 7, None, False), [imagery], card).scenes
            return scene.roads.read(imagery.grid.window)[[20, 60, 85], 50].tolist()

    assert roads("primary", "service", "") == roads("road", "Road", "not road") == [1, 1, 0]
    with pytest.raises(InputError, match="may not be roads: river"):
        roads("road", "road", "river")


def test_classed_lines_score_another_programs_probabilities(streets, tmp_path):
    probability = save(tmp_path / "p.tif", np.float32(read(streets) * 0.8 + np.linspace(0, 0.1, 100)))
    ways = save_features(tmp_path / "ways.gpkg", STREETS, highway=["service", "track"])
    assert assess(probability, ways, "--field=highway")["classes"]["road"]["iou"] == 1


def test_probabilities_in_whole_numbers_are_not_scored_as_classes(streets, tmp_path):
    percent = save(tmp_path / "p.tif", np.uint8(read(streets) * 60 + np.arange(100) % 35))
    with pytest.raises(InputError, match="values, as probabilities do"):
        assess(percent, streets)


def test_another_programs_numbered_tags_are_not_classes(streets, tmp_path):
    with rasterio.open(save(tmp_path / "tagged.tif", read(streets)), "r+") as file:
        file.update_tags(1, **{"0": "background", "1": "road"})
    assert assess(tmp_path / "tagged.tif", streets)["classes"]["road"]["iou"] == 1


def test_lines_and_points_label_land_cover_beside_polygons(stripes, tmp_path):
    shapes = [shapely.box(0, 0, 10, 10), shapely.LineString([(35, -9), (35, 19)]), shapely.Point(55.5, 5.5)]
    reference = save_features(tmp_path / "t.gpkg", shapes, kind=["building", "water", "tree"])
    scores = assess(stripes, reference, "--field=kind", "--width=4")
    assert {name: each["pixels"] for name, each in scores["classes"].items()} == {
        "building": 100,
        "water": 40,
        "tree": 1,
    }
    assert scores["overall_accuracy"] == 1


def test_vegetation_and_land_are_scored_with_their_classes_merged(stripes, tmp_path):
    columns = {"vegetation": [25, 55, 5], "Land": [45, 65], "building": [5, 65]}
    points = [shapely.Point(x + 0.5, 5.5) for xs in columns.values() for x in xs]
    reference = save_features(tmp_path / "t.gpkg", points, kind=[name for name, xs in columns.items() for _ in xs])
    scores = assess(stripes, reference, "--field=kind", "--disagreement", tmp_path / "wrong.tif")
    assert scores["names"] == ["building", "road", "vegetation", "water", "land"]
    assert scores["confusion"] == [[1, 0, 0, 0, 1], [0] * 5, [1, 0, 2, 0, 0], [0] * 5, [0, 0, 0, 0, 2]]
    assert scores["mean_iou"] == pytest.approx((1 / 3 + 2 / 3 + 2 / 3) / 3)
    assert read(tmp_path / "wrong.tif")[5, [25, 45, 55, 65]].tolist() == [0, 0, 0, 1]


def test_a_tree_is_scored_apart_where_the_reference_says_so(stripes, tmp_path):
    points = shapely.points([(55, 5), (25, 5), (55, 6), (25, 6)])
    reference = save_features(tmp_path / "t.gpkg", points, kind=["tree", "tree", "vegetation", "vegetation"])
    scores = assess(stripes, reference, "--field=kind")
    assert {name: each["iou"] for name, each in scores["classes"].items()} == {"vegetation": 1, "tree": 0.5}


def test_the_references_crs_can_be_overridden(streets, tmp_path):
    lines = [shapely.affinity.affine_transform(each, [1, 0, 0, -1, WEST, NORTH]) for each in STREETS]
    (tmp_path / "t.geojson").write_text(shapely.to_geojson(shapely.MultiLineString(lines)))
    assert assess(streets, tmp_path / "t.geojson", "--reference-crs", CRS)["classes"]["road"]["iou"] == 1


PLACES = np.array([(WEST + 10.5, NORTH - 20.5), (WEST + 70.5, NORTH - 60.5), (WEST + 5.5, NORTH - 5.5)])
DEGREES = np.column_stack(rasterio.warp.transform(CRS, "EPSG:4326", *PLACES.T))
TABLES = {
    "plain.csv": ("lon,lat,class", "{},{},road", DEGREES),
    "excel.CSV": ("\ufeffclass;Latitude (°);Longitude (°)", "1.0;{1};{0}", DEGREES),
    "tabs.txt": ("long_name_id\tlng\tlat\tclass", "a\t{}\t{}\tRoad", DEGREES),
    "projected.csv": ('"POINT_X","POINT_Y","class"', '"{}","{}","road"', PLACES),
    "degrees as x and y.csv": ("X, Y, class", "{}, {}, road", DEGREES),
    "from photos.csv": ("GPSLongitude,GPSLatitude,class", "{},{},road", DEGREES),
    "text.csv": ("class,WKT", "road,POINT ({} {})", DEGREES),
}


@pytest.mark.parametrize("name", TABLES)
def test_points_in_a_table(name, streets, tmp_path):
    heading, row, places = TABLES[name]
    text = "\r\n".join([heading, *(row.format(*place) for place in places), "", ";;" if ";" in row else ""])
    (tmp_path / name).write_bytes((text.replace(".", ",") if ";" in row else text).encode())
    assert assess(streets, tmp_path / name, "--field=class")["confusion"] == [[0, 0], [1, 2]]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("lon,lat,class\n3.0001,45.153,road\n3°0'1,45°9'N,road\n".encode(), "Point 2 .* at '3°0'1 45°9'N'"),
        (b"My survey\nlon,lat,class\n3,45,road\n", "no columns of coordinates.* My"),
        (b"lon,lat,class\n3,45,for\xeat\n", "CSV UTF-8"),
    ],
)
def test_a_table_that_cannot_be_read_whole_is_refused(text, cause, streets, tmp_path):
    (tmp_path / "t.csv").write_bytes(text)
    with pytest.raises(InputError, match=cause):
        assess(streets, tmp_path / "t.csv", "--field=class")


@pytest.mark.parametrize("transform", [None, Affine(1, 0, 0, 0, -1, 100)])
def test_places_on_earth_are_not_pixels_of_a_picture(transform, streets, tmp_path):
    picture = save(tmp_path / "picture.tif", read(streets), crs=None, transform=transform)
    (tmp_path / "t.csv").write_text("lon,lat\n3.001,45.1\n3.002,45.2\n")
    for reference in (save_features(tmp_path / "t.gpkg", STREETS, "EPSG:4326"), tmp_path / "t.csv"):
        with pytest.raises(InputError, match=r"in degrees.*no georeference"):
            assess(picture, reference)
    drawn = shapely.affinity.scale(shapely.MultiLineString(STREETS), 1, -1, origin=(0, 50 if transform else 0))
    (tmp_path / "drawn.geojson").write_text(shapely.to_geojson(shapely.affinity.scale(drawn, 9, 1)))
    assert assess(picture, tmp_path / "drawn.geojson")["classes"]["road"]["iou"] == 1


AT_180 = {
    "past 180": ("EPSG:4326", Affine(1e-5, 0, 179.999, 0, -1e-5, -16.8)),
    "before -180": ("EPSG:4326", Affine(1e-5, 0, -180.001, 0, -1e-5, -16.8)),
    "UTM": ("EPSG:32760", Affine(1, 0, 819_690, 0, -1, 8_140_150)),
    "web mercator": ("EPSG:3857", Affine(1, 0, 20_037_408, 0, -1, -1_897_560)),
}


@pytest.mark.parametrize("place", AT_180)
@pytest.mark.parametrize("drawn", ["two sides", "one ring", "past 180", "projected"])
def test_an_area_across_180_degrees(place, drawn, tmp_path):
    grid = Grid(200, 200, Crs.from_user_input(AT_180[place][0]), AT_180[place][1])
    shape = shapely.box(20, 50, 180, 150)
    if drawn == "two sides":
        shape -= shapely.box(60, 0, 140, 200)
    crs = "EPSG:32760" if drawn == "projected" else "EPSG:4326"

    def move(pixels):
        x, y = np.array(rasterio.warp.transform(grid.crs, crs, *grid.to_map(pixels).T))
        return np.column_stack([{"projected": x, "past 180": x % 360}.get(drawn, (x + 180) % 360 - 180), y])

    layer = json.loads(shapely.to_geojson(shapely.transform(shape, move)))
    (tmp_path / "a.geojson").write_text(json.dumps(layer | {"crs": {"type": "name", "properties": {"name": crs}}}))
    assert Area(str(tmp_path / "a.geojson"), grid).read(grid.window).sum() == shape.area
