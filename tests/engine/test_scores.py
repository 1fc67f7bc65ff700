import numpy as np
import pytest
import rasterio
import shapely
from scenes import TRANSFORM, draw_roads, read, run, save, save_features
from scipy import ndimage
from sklearn import metrics

from engine.errors import Refusal
from engine.metrics.boundaries import boundary_counts, boundary_f
from engine.metrics.counts import confusion_matrix, score
from engine.metrics.networks import score_network

HOSTILE = '<b>=pond & "marsh"'


@pytest.mark.parametrize("seed", range(5))
def test_scores_equal_scikit_learns(seed):
    truth, found = np.random.default_rng(seed).integers(0, 4, (2, 500), np.uint8)
    scores = score(confusion_matrix(truth, found)[:4, :4], np.eye(4, dtype=bool), "abcd")
    assert scores.confusion == metrics.confusion_matrix(truth, found).tolist()
    assert scores.overall_accuracy == pytest.approx(metrics.accuracy_score(truth, found))
    assert scores.mean_iou == pytest.approx(metrics.jaccard_score(truth, found, average="macro"))
    assert scores.mean_f1 == pytest.approx(metrics.f1_score(truth, found, average="macro"))
    ours = [(each.precision, each.recall, each.f1, each.pixels) for each in scores.classes.values()]
    assert pytest.approx(np.array(metrics.precision_recall_fscore_support(truth, found))) == np.array(ours).T


def test_a_partial_label_counts_only_against_the_classes_that_it_rules_out():
    allowed = np.array([[1, 0, 0], [0, 1, 0], [0, 1, 1], [1, 1, 1]], bool)
    scores = score(np.array([[6, 2, 0], [0, 4, 0], [2, 50, 50], [9, 9, 9]]), allowed, "abc")
    assert {name: each.iou for name, each in scores.classes.items()} == {"a": 6 / 10, "b": 4 / 6}


def test_boundary_f_equals_one_from_distance_transforms():
    truth, found = ndimage.gaussian_filter(np.random.default_rng(0).standard_normal((2, 80, 80)), (0.6, 4, 4)) > 0
    outlines = [mask & ~ndimage.binary_erosion(mask, border_value=1) for mask in (found, truth)]
    for tolerance, value in boundary_f(boundary_counts(truth, found, np.ones_like(truth))).items():
        near = [
            (ndimage.distance_transform_edt(~other)[own] <= tolerance).mean()
            for own, other in (outlines, outlines[::-1])
        ]
        assert value == pytest.approx(2 * near[0] * near[1] / sum(near))


@pytest.fixture
def cover(tmp_path):
    """Class 1 west of x = 60, and class 2 east of it. The references put the line at 50."""
    path = save(tmp_path / "cover.tif", np.repeat(np.uint8([[1] * 60 + [2] * 40]), 100, axis=0), nodata=255)
    with rasterio.open(path, "r+") as file:
        file.update_tags(1, CLASS_1="forêt", CLASS_2=HOSTILE)
    return path


HALVES = [shapely.box(0, 0, 50, 100), shapely.box(50, 0, 100, 100)]


@pytest.mark.parametrize("kind", ["raster", "finer raster", "plain picture", "names", "values"])
def test_every_kind_of_reference_gives_the_same_figures(kind, cover, tmp_path):
    truth = np.repeat(np.uint8([[1] * 50 + [2] * 50]), 100, axis=0)
    reference = {
        "raster": lambda: [save(tmp_path / "t.tif", truth)],
        "finer raster": lambda: [
            save(tmp_path / "t.tif", truth.repeat(2, 0).repeat(2, 1), transform=TRANSFORM @ rasterio.Affine.scale(0.5))
        ],
        "plain picture": lambda: [save(tmp_path / "t.png", truth, driver="PNG", crs=None, transform=None)],
        "names": lambda: [
            save_features(tmp_path / "t.gpkg", HALVES, "EPSG:4326", Kind=[" FORE\u0302T", HOSTILE]),
            "--field=kind",
        ],
        "values": lambda: [save_features(tmp_path / "t.geojson", HALVES, "EPSG:3857", code=[1.0, 2.0]), "--field=code"],
    }[kind]()
    outputs = ("--report", tmp_path / "report.html", "--disagreement", tmp_path / "wrong.tif")
    scores = run("assess", cover, *reference, *outputs, "--json").json
    assert scores["confusion"] == [[5000, 0], [1000, 4000]] and scores["overall_accuracy"] == 0.9
    assert read(tmp_path / "wrong.tif").sum(0).tolist() == [0] * 50 + [100] * 10 + [0] * 40
    report = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "<svg" in report and "83.3%" in report and "forêt" in report
    assert "&lt;b&gt;=pond &amp;" in report and HOSTILE not in report and "src=" not in report


def test_points(cover, tmp_path):
    places = shapely.points([(10, 10), (10.2, 10.2), (55, 50), (90, 90), (500, 5), (20, 20)])
    reference = save_features(tmp_path / "t.gpkg", places, "EPSG:4326", code=[1, 1, 2, 2, 2, np.nan])
    scores = run("assess", cover, reference, "--field=code", "--disagreement", tmp_path / "wrong.tif", "--json").json
    assert scores["confusion"] == [[2, 0], [1, 1]] and scores["unit"] == "points"
    assert read(tmp_path / "wrong.tif")[[10, 50, 30], [10, 55, 30]].tolist() == [0, 1, 255]


def test_road_lines(tmp_path):
    lines = [[(-50, 50.5), (250, 50.5)], [(-50, 150.5), (250, 150.5)]]
    reference = save_features(tmp_path / "t.gpkg", shapely.linestrings(lines), "EPSG:4326")
    result = save(tmp_path / "roads.tif", draw_roads(lines[:1], (200, 200)) * 255)
    scores = run("assess", result, reference, "--report", tmp_path / "report.html", "--json").json
    assert scores["classes"]["road"]["iou"] == pytest.approx(0.5, abs=0.04)
    assert (scores["network"]["completeness"], scores["network"]["correctness"]) == pytest.approx((0.5, 1))


def test_unmatched_classes_and_missed_references_are_named(cover, tmp_path):
    reference = save_features(tmp_path / "t.gpkg", HALVES, kind=["forêt", "quarry"])
    with pytest.raises(Refusal, match=r"quarry.*1 forêt"):
        run("assess", cover, reference, "--field=kind", "--report", tmp_path / "report.html")
    assert not (tmp_path / "report.html").exists()
    assert run("assess", cover, reference, "--field=kind", "--skip-unmatched", "--json").json["left_out"] == ["quarry"]
    with pytest.raises(Refusal, match="one of kind"):
        run("assess", cover, reference)
    elsewhere = save_features(tmp_path / "far.gpkg", [shapely.box(900, 0, 950, 50)], kind=["forêt"])
    with pytest.raises(Refusal, match="covers none"):
        run("assess", cover, elsewhere, "--field=kind")


@pytest.mark.parametrize(("dtype", "clear"), [("uint8", 0), ("int16", -9999), ("float32", np.nan)])
def test_a_mask_with_a_clear_background_still_has_one(dtype, clear, tmp_path):
    line = [[(-50, 50.5), (250, 50.5)]]
    reference = save(tmp_path / "t.tif", np.where(draw_roads(line, (100, 100)), 1, clear).astype(dtype), nodata=clear)
    result = save(tmp_path / "roads.tif", draw_roads(line, (100, 100), 35))
    assert run("assess", result, reference, "--json").json["classes"]["road"]["iou"] == pytest.approx(0.2)


def test_side_roads_that_were_snapped_onto_a_line_are_joined(tmp_path):
    main = shapely.LineString([(0, 31), (200, 77)])
    lines = [main.coords, *([main.interpolate(at).coords[0], (at, 200)] for at in (43.3, 101.7, 160.1))]
    far = [(-4e5, 3e6), (-4e5, 4e6)]
    reference = save_features(tmp_path / "t.gpkg", [shapely.LineString(each) for each in [*lines, far]], "EPSG:4326")
    result = save(tmp_path / "roads.tif", draw_roads(lines, (200, 200)))
    assert run("assess", result, reference, "--json").json["network"]["apls"] > 0.95


def test_a_line_of_no_length_changes_no_network_score():
    lines = shapely.linestrings([[(0, 0), (100, 0)], [(100, 0), (100, 80)], [(50, 50), (50, 50)]])
    assert score_network(lines, lines) == score_network(lines[:2], lines[:2])
