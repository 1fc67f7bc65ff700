import numpy as np
import pytest
import shapely
from covers import NAMES, save_cover
from rasterio.transform import from_origin
from scenes import NORTH, WEST, read_layer, run, save_features

from engine.errors import InputError
from engine.vectors.sampling import allocate


def drawn(cover, *options):
    """Each point's column and row, and the layer's fields."""
    run("sample", cover, "--out", cover.with_suffix(".gpkg"), *options)
    points, fields = read_layer(cover.with_suffix(".gpkg"), "sample")
    return (shapely.get_coordinates(points) - (WEST, NORTH)) * (1, -1), fields


def test_any_allocation_adds_up_and_gives_rare_classes_their_minimum():
    random = np.random.default_rng(0)
    for _ in range(500):
        pixels = (np.exp(random.uniform(0, 12, 7)) * (random.random(7) > 0.2)).astype(np.int64)
        points, least = random.integers(7, 900), random.integers(1, 100)
        given = allocate(pixels, points, least)
        assert given.sum() == min(points, pixels.sum())
        assert (given <= pixels).all()
        assert (given >= np.minimum(pixels, min(least, points // 7))).all()
    assert allocate(np.array([100, 30_000, 60_000, 0, 8]), 358, 50).tolist() == [50, 100, 200, 0, 8]


def test_points_are_seeded_spread_over_each_class_and_tell_nothing_of_the_map(tmp_path):
    pixels = np.full((40, 4500), 3)
    pixels[:2], pixels[30:], pixels[10, ::100] = 1, 255, 4
    cover = save_cover(tmp_path / "cover.tif", pixels)
    places, fields = drawn(cover)
    assert (places % 1 == 0.5).all()
    assert len(np.unique(places, axis=0)) == 500
    under = pixels[tuple(places.astype(int).T[::-1])]
    assert np.bincount(under).tolist() == [0, 50, 0, 405, 45]
    assert np.histogram(places[under == 3, 0], 3, (0, 4500))[0] == pytest.approx([135] * 3, abs=30)
    assert len(set(under[:40])) == 3
    assert {name: set(values) for name, values in fields.items() if name != "point"} == {
        "class": {None},
        "note": {None},
    }
    with pytest.raises(InputError, match="has a class yet"):
        run("assess", cover, cover.with_suffix(".gpkg"))
    assert (drawn(cover)[0] == places).all()
    assert (drawn(cover, "--seed", 1)[0] != places).any()


def test_a_map_with_no_data_gives_an_empty_layer(tmp_path):
    assert len(drawn(save_cover(tmp_path / "cover.tif", np.full((9, 9), 255)))[0]) == 0


def test_assess_gives_olofssons_worked_example(tmp_path):
    names, rows = ("deforestation", "gain", "forest", "<open>"), [20, 15, 320, 645]
    pixels = np.repeat([1, 2, 3, 4], rows)[:, None].repeat(900, 1)
    cover = save_cover(tmp_path / "cover.tif", pixels, names, transform=from_origin(WEST, NORTH, 100, 100))
    counts = [[66, 0, 5, 4], [0, 55, 8, 12], [1, 0, 153, 11], [2, 1, 9, 313]]
    labels = [name for row in counts for name in np.repeat(names, row).tolist()]
    y = np.repeat(np.cumsum(rows) - 5, np.sum(counts, 1))
    points = shapely.points(100 * np.arange(641) + 50, 100 * np.append(y, 5))
    reference = save_features(tmp_path / "points.gpkg", points, **{"class": [*labels, ""]})
    figures = run("assess", cover, reference, "--json", "--report", tmp_path / "r.html").json
    classes = figures["area_weighted"]["classes"]
    assert tuple(classes) == names
    assert [round(each["hectares"]) for each in classes.values()] == [21_158, 11_686, 285_770, 581_386]
    assert [round(each["hectares_margin"]) for each in classes.values()] == [6_158, 3_756, 15_510, 16_282]
    assert (figures["overall_accuracy"], figures["unlabelled_points"]) == (587 / 640, 1)
    page = (tmp_path / "r.html").read_text(encoding="utf-8")
    assert all(each in page for each in ("need a random sample", "21,157.76 ± 6,157.63", "&lt;open&gt;"))
    assert "Too few" not in page


def test_a_broad_label_is_estimated_over_its_strata_and_thin_strata_are_named(tmp_path):
    cover = save_cover(tmp_path / "cover.tif", np.repeat([3, 6, 4], [80, 10, 10])[:, None].repeat(100, 1), NAMES)
    points = shapely.points(np.arange(85) + 0.5, np.repeat([5, 85, 95], [40, 40, 5]))
    labels = ["vegetation"] * 40 + ["tree", "water"] * 20 + ["water"] * 5
    log = run("assess", cover, save_features(tmp_path / "p.gpkg", points, kind=labels), "--field", "kind")
    found = log.result.area_weighted
    assert [found.classes[each].hectares for each in ("vegetation", "water")] == pytest.approx([0.85, 0.15])
    assert found.classes["vegetation"].users_accuracy == pytest.approx(0.85 / 0.9)
    assert found.too_few_points == ["water"]
    assert "too few to trust the margins: water." in log.notes[-1]
