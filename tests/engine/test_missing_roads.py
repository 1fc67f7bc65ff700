"""The roads that a user's layer lacks, and its lines that the image does not show."""

import numpy as np
import pytest
import rasterio
import shapely
from rasterio import Affine
from scenes import NORTH, WEST, draw_roads, read_layer, run, save, save_features

from engine.errors import InputError, OptionError, Refusal

SHAPE = (300, 300)
MAIN, SIDE = [(-10, 100.5), (310, 100.5)], [(150.5, 100.5), (150.5, 250)]


def on_map(lines):
    return shapely.transform(np.array(lines), lambda pixels: pixels * (1, -1) + (WEST, NORTH))


def ends(lines):
    return np.concatenate([shapely.get_point(lines, 0), shapely.get_point(lines, -1)])


@pytest.fixture
def update(tmp_path):
    def compare(roads, theirs, shift=(2, -2), crs="EPSG:32631", options=(), **fields):
        """The missing lines, how many of their ends are on the user's, and the two layers' fields."""
        mask = draw_roads(roads, SHAPE) if isinstance(roads, list) else roads
        theirs = [each if isinstance(each, shapely.Geometry) else shapely.LineString(each) for each in theirs]
        theirs = shapely.transform(theirs, lambda points: points + shift)
        layer, out = save_features(tmp_path / "mine.gpkg", theirs, crs, **fields), tmp_path / "out.gpkg"
        before = layer.read_bytes()
        run("network", save(tmp_path / "roads.tif", mask, nodata=255), "--existing", layer, "--out", out, *options)
        assert layer.read_bytes() == before
        missing, columns = read_layer(out, "missing_roads")
        joined = shapely.dwithin(ends(missing), shapely.union_all(on_map(theirs)), 1e-3).sum()
        assert joined == columns["joined_ends"].sum() and shapely.is_simple(missing).all()
        return missing, joined, read_layer(out, "unseen_roads")[1]

    return compare


@pytest.mark.parametrize("crs", ["EPSG:32631", "EPSG:4326"])
@pytest.mark.parametrize("shift", [(0, 0), (-1, 3), (5, 5)])
def test_a_side_road_ends_on_their_line_without_crossing_it(shift, crs, update):
    missing, joined, unseen = update([MAIN, SIDE], [MAIN], shift, crs)
    assert shapely.length(missing) == pytest.approx([149.5 - shift[1]], abs=2.5) and joined == 1
    assert not len(unseen["unseen_m"])


def test_a_road_that_goes_on_starts_at_the_end_of_their_line(update):
    (line,), joined, _ = update([MAIN, SIDE], [MAIN, [(150.5, 100.5), (150.5, 170)]])
    assert joined == 1 and shapely.distance(ends([line]), on_map([shapely.Point(152.5, 168)])).min() < 1e-6


def test_both_arms_of_a_missing_crossing_meet_at_one_point(update):
    missing, joined, _ = update([MAIN, [(110, 20), (190, 180)]], [MAIN])
    assert (len(missing), joined, len(set(shapely.to_wkb(ends(missing))))) == (2, 2, 3)


def test_a_service_road_is_missing_and_a_dual_carriageway_is_not(update):
    both = draw_roads([MAIN, [(-10, 109.5), (310, 109.5)]], SHAPE, 5)
    (line,), joined, _ = update(both, [MAIN], (0, 2))
    assert line.centroid.y == pytest.approx(NORTH - 109.5, abs=0.5) and joined == 0
    assert not len(update(both, [MAIN], (0, 4.5))[0])


def test_unseen_lines_keep_their_fields_and_no_data_hides_nothing(update):
    mask = draw_roads([MAIN], SHAPE)
    mask[200:] = 255
    theirs = [MAIN, SIDE, shapely.box(10, 10, 40, 40), shapely.Point(5, 5), [(900, 900), (990, 990)]]
    missing, _, unseen = update(
        mask, theirs, (0, 0), name=["High St", "=Rue d'Été", "a", "b", "c"], lanes=[2, 1, 0, 0, 0]
    )
    assert not len(missing) and (unseen["name"].tolist(), unseen["lanes"].tolist()) == (["=Rue d'Été"], [1])
    assert unseen["unseen_m"] == pytest.approx([96], abs=3)


def test_with_no_roads_or_none_of_theirs_near(update):
    missing, _, unseen = update(np.zeros(SHAPE, "uint8"), [MAIN])
    assert not len(missing) and unseen["unseen_m"] == pytest.approx([300], abs=3)
    missing, joined, _ = update([MAIN], [[(5000, 5000), (5100, 5000)]])
    assert shapely.length(missing) == pytest.approx([299], abs=1) and joined == 0


@pytest.mark.parametrize("seed", range(4))
def test_deleted_streets_are_recovered(seed, update):
    rng = np.random.default_rng(seed)
    corners = np.mgrid[30:280:60, 30:280:60].transpose(1, 2, 0) + rng.uniform(-9, 9, (5, 5, 2))
    pairs = [np.stack([each[:-1], each[1:]], 2).reshape(-1, 2, 2) for each in (corners, corners.swapaxes(0, 1))]
    streets, turn = shapely.linestrings(np.vstack(pairs)), rng.uniform(0, 7)
    gone = rng.random(len(streets)) < 0.3
    shift = 3 * np.array([np.cos(turn), np.sin(turn)])
    missing, _, unseen = update([each.coords for each in streets], streets[~gone], shift)
    deleted, found = shapely.union_all(on_map(streets[gone])), shapely.union_all(missing)
    assert (deleted & found.buffer(4)).length > 0.97 * deleted.length
    assert (found - deleted.buffer(4)).length < 0.01 * deleted.length and not len(unseen["unseen_m"])
    theirs = shapely.union_all(on_map(shapely.transform(streets[~gone], shift.__add__)))
    apart = shapely.distance(ends(missing), theirs)
    assert ((apart < 1e-6) | (apart > 20)).all()


def test_a_layer_with_no_lines_and_the_output_itself_are_refused(update, tmp_path):
    with pytest.raises(InputError, match="has no lines"):
        update([MAIN], [shapely.box(10, 10, 40, 40)])
    assert not (tmp_path / "out.gpkg").exists()
    mine = save_features(tmp_path / "mine.gpkg", [shapely.LineString(MAIN)])
    before = mine.read_bytes()
    with pytest.raises(Refusal, match="input"):
        run("network", tmp_path / "roads.tif", "--existing", mine, "--out", mine, "--overwrite")
    assert mine.read_bytes() == before


def test_mapping_roads_compares_them_too(scene, tmp_path):
    mine = save_features(tmp_path / "mine.gpkg", [shapely.LineString([(3, 3), (3, 60)])])
    outputs = ("--out", tmp_path / "map.tif", "--existing", mine)
    for task, more, cause in (
        ("roads", (), "--vectors"),
        ("landcover", ("--vectors", tmp_path / "v.gpkg"), "Only roads"),
    ):
        with pytest.raises(OptionError, match=cause):
            run("predict", task, scene, *outputs, *more)
    run("predict", "roads", scene, *outputs, "--vectors", tmp_path / "v.gpkg")
    missing, found = (
        read_layer(tmp_path / "v.gpkg", name)[1]["length_m"].sum() for name in ("missing_roads", "centrelines")
    )
    assert missing == pytest.approx(found, rel=0.05) and found > 100


def test_land_cover_on_another_grid_stops_a_bridge(tmp_path):
    roads = save(tmp_path / "roads.tif", draw_roads([[(-10, 100), (92, 100)], [(108, 100), (310, 100)]], SHAPE))
    cover = np.ones((100, 100), "uint8")
    cover[:, 43:47] = 4
    path = save(tmp_path / "cover.tif", cover, transform=Affine(2, 0, WEST + 10, 0, -2, NORTH))
    with pytest.raises(InputError, match="no class named building or water"):
        run("network", roads, "--out", tmp_path / "out.gpkg", "--landcover", path)
    with rasterio.open(path, "r+") as file:
        file.update_tags(1, CLASS_1="tree", CLASS_4="water")
    with_cover, without = (
        run("network", roads, "--out", tmp_path / "out.gpkg", *more) for more in (("--landcover", path), ())
    )
    assert (with_cover.result.roads.bridges, without.result.roads.bridges) == (0, 1)
