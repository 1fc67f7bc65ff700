"""Teaching from drawn labels, on a village that has magenta panels which no model knows."""

import base64
import io
from dataclasses import replace

import numpy as np
import pytest
import rasterio
import shapely
import torch
from PIL import Image
from scenes import NORTH, QUICK, WEST, CancelAtHalf, Log, iou, read, run, save, save_features, shipped

from engine.datasets.drawn_classes import added_classes, only_drawn_classes
from engine.errors import Cancelled, DatasetError, OptionError, TooLargeError
from engine.jobs import preview
from engine.models import file as model_file
from engine.training import run as training_run
from engine.training.teaching import blocks, rounds

PANELS = [(x, y) for x in (12, 92, 172, 252) for y in (4, 104, 204)]
LAKE = [shapely.box(x, y, x + 12, y + 12) for x in (310, 330, 350) for y in (310, 335)]
DRY = [shapely.box(x, y, x + 12, y + 12) for x in (60, 140, 290) for y in (40, 150)]


def squares(corners, inset=3, side=24):
    return [shapely.box(x + inset, y + inset, x + side - inset, y + side - inset) for x, y in corners]


def mask(corners):
    found = np.zeros((384, 384), bool)
    for x, y in corners:
        found[y : y + 24, x : x + 24] = True
    return found


def teach(image, folder, shapes, names, *options, task="landcover", log=None):
    """The log, and the taught model's map."""
    folder.mkdir(exist_ok=True)
    labels = save_features(folder / "labels.gpkg", shapes, "EPSG:4326", kind=names)
    given = ("--image", image, "--labels", labels, "--field", "kind", "--out", folder / "run")
    log = run("train", "--model", "hns-gnn" if task == "roads" else "gib-rss", *given, *options, log=log)
    run("predict", task, image, "--model", log.result.model, "--out", folder / "map.tif")
    return log, read(folder / "map.tif")


@pytest.fixture(scope="module")
def village(pixels, tmp_path_factory):
    painted = np.where(mask(PANELS), np.uint8([190, 40, 200])[:, None, None] + pixels // 16, pixels)
    return save(tmp_path_factory.mktemp("teaching") / "village.tif", painted)


@pytest.fixture(scope="module")
def card():
    return model_file.load(shipped("landcover")).card


@pytest.fixture(scope="module")
def before(village):
    run(
        "predict",
        "landcover",
        village,
        "--out",
        village.with_name("before.tif"),
        "--confidence",
        village.with_name("sure.tif"),
    )
    return read(village.with_name("before.tif"))


@pytest.fixture(scope="module")
def first_round(village):
    return teach(village, village.parent / "first", squares(PANELS[::2]), ["Solar <panel>"] * 6)


def test_one_new_class_is_added_and_the_rest_stays(first_round, before, card):
    log, after = first_round
    classes = model_file.load(log.result.model).card.classes
    assert classes[:-1] == card.classes and classes[-1].value == card.classes[-1].value + 1
    assert iou((after == classes[-1].value) & ~mask(PANELS[::2]), mask(PANELS[1::2])) > 0.7
    assert (after == before)[~mask(PANELS)].mean() > 0.97
    score = log.result.teaching
    assert score.taught.overall_accuracy > 0.8 and score.start.overall_accuracy == 0 and log.result.steps == 0
    assert "false alarms" in str(score) and str(score) in log.notes
    with pytest.raises(OptionError, match="has finished"):
        run("train", "--resume", "--out", log.result.out)
    assert "Solar &lt;panel&gt;" in (log.result.out / "report.html").read_text(encoding="utf-8")


def test_a_new_class_that_is_most_of_the_image(pixels, tmp_path):
    sea = np.uint8([150, 120, 80])[:, None, None] + np.random.default_rng(0).integers(0, 6, (3, 384, 384), np.uint8)
    sea[:, :, :56] = pixels[:, :, :56]
    log, after = teach(save(tmp_path / "sea.tif", sea), tmp_path, squares(PANELS[3::2]), ["mud"] * 5)
    mud = after == model_file.load(log.result.model).card.classes[-1].value
    assert mud[:, 64:].mean() > 0.9 and mud[:, :48].mean() < 0.1


def test_undrawn_ground_keeps_its_confidence(first_round, before, village, tmp_path):
    outputs = ("--out", tmp_path / "map.tif", "--confidence", tmp_path / "sure.tif")
    run("predict", "landcover", village, "--model", first_round[0].result.model, *outputs)
    change = read(tmp_path / "sure.tif").astype(int) - read(village.with_name("sure.tif"))
    assert np.median(np.abs(change)) <= 1


def test_a_known_name_corrects_its_class(village, before, card, tmp_path):
    log, after = teach(village, tmp_path, squares(PANELS[:2]), [" WATER", "water"])
    assert model_file.load(log.result.model).card.classes == card.classes
    assert (before[mask(PANELS[2:])] == 4).mean() < 0.5 and (after[mask(PANELS[2:])] == 4).mean() > 0.7
    assert log.result.score is None and log.result.teaching.too_few == ["water"]
    assert any(note.startswith("Too few labels to tell") for note in log.notes)


def test_a_round_goes_on_from_the_last(first_round, village, tmp_path):
    first, start = first_round[1], first_round[0].result.model
    log, second = teach(
        village, tmp_path, LAKE + squares(PANELS[::2]), ["algae"] * 6 + ["solar <panel>"] * 6, "--from", start
    )
    old, new = (model_file.load(path).card.classes for path in (start, log.result.model))
    assert new[:-1] == old and (new[-1].value, new[-1].name) == (old[-1].value + 1, "algae")
    assert (second[315:355, 315:365] == new[-1].value).mean() > 0.9 and (second == first)[:260].mean() > 0.95
    # The starting model saw those panels, so they cannot score anything.
    assert list(log.result.teaching.taught.classes) == ["algae"]


def test_only_the_drawn_classes(village, tmp_path):
    bow_tie = shapely.Polygon([(100, 280), (130, 310), (130, 280), (100, 310)])
    names = ["Zee"] * 5 + ["zee "] + ["Étendue 陸"] * 7 + [None]
    log, found = teach(village, tmp_path, [*LAKE, *DRY, bow_tie, shapely.box(0, 0, 9, 9)], names, "--only-drawn")
    with rasterio.open(tmp_path / "map.tif") as result:
        assert (result.tags(1)["CLASS_1"], result.tags(1)["CLASS_2"]) == ("Étendue 陸", "Zee")
    assert set(np.unique(found)) == {1, 2}
    assert (found[315:355, 315:365] == 2).mean() > 0.9 and (found[:200] == 1).mean() > 0.9
    earlier = model_file.load(log.result.model).card
    later = only_drawn_classes(["Zee", "Apple"], earlier).classes
    assert later[0] == earlier.classes[1] and (later[1].value, later[1].name) == (3, "Apple")
    with pytest.raises(DatasetError, match="two or more"):
        only_drawn_classes(["Zee", "zee"], earlier)


def test_labels_are_matched_as_people_type_them(card):
    following = card.classes[-1].value + 1
    found = added_classes(["Buildings", "pool", "4", "40", "Pool", "école"], card)
    assert found.values == {"Buildings": 1, "4": 4, "40": 40, "école": 41, "pool": 42, "Pool": 42}
    assert added_classes(["pool", "école"], card).values == {"école": following, "pool": following + 1}
    renamed = added_classes(["lake", "water"], card, [replace(card.classes[3], name="lake")])
    assert renamed.values == {"lake": 4, "water": 4} and len(renamed.classes) == len(card.classes)
    with pytest.raises(DatasetError, match="Check the field"):
        added_classes([f"plot {number}" for number in range(70)], card)


def test_the_score_is_from_labels_that_were_held_out(village, tmp_path):
    """Labels dealt at random can be learnt by heart, but not foretold."""
    corners = [(x, y) for x in range(4, 360, 48) for y in range(4, 360, 48)]
    names = np.random.default_rng(0).choice(["heads", "tails"], len(corners))
    log, found = teach(village, tmp_path, squares(corners, 8), names.tolist(), "--only-drawn")
    assert np.mean([found[y + 12, x + 12] for x, y in corners] == 1 + (names == "tails")) > 0.85
    assert log.result.teaching.taught.overall_accuracy < 0.65


def test_roads_are_taught_with_strokes(village, tmp_path):
    run("predict", "roads", village, "--out", tmp_path / "before.tif")
    before = read(tmp_path / "before.tif")
    log, after = teach(village, tmp_path, squares(PANELS[::2]) + LAKE, ["Road"] * 6 + ["not road"] * 6, task="roads")
    assert before[mask(PANELS[1::2])].mean() < 0.3 and after[mask(PANELS[1::2])].mean() > 0.7
    assert (after == before)[~mask(PANELS)].mean() > 0.97
    outputs = ("--out", tmp_path / "again.tif", "--borders", tmp_path / "borders.tif")
    run("predict", "roads", village, "--model", log.result.model, *outputs)
    x, y = PANELS[4]
    assert read(tmp_path / "borders.tif")[y + 8 : y + 16, x - 5 : x + 5].any(1).all()


def test_road_lines_teach_without_fine_tuning(pixels, tmp_path):
    painted, rows = pixels.copy(), (20, 130, 180, 300)
    for row in rows:
        painted[:, row - 3 : row + 3] = np.uint8([190, 40, 200])[:, None, None]
    lines = shapely.linestrings([[(0, row), (384, row)] for row in rows[:3]])
    area = save_features(tmp_path / "area.gpkg", [shapely.box(80, row - 15, 170, row + 15) for row in rows[:3]])
    image = save(tmp_path / "lanes.tif", painted)
    log, after = teach(image, tmp_path, lines, ["road"] * 3, "--width", 6, "--area", area, task="roads")
    assert log.result.steps == 0 and after[298:302, 80:170].mean() > 0.8 and after[306:315, 80:170].mean() < 0.2


def test_an_extra_band_tells_what_colour_cannot(pixels, tmp_path):
    heights = np.where(mask(PANELS), 430, 400)[None]
    image = save(tmp_path / "four.tif", np.vstack([pixels, heights]).astype("float32"))
    log, after = teach(image, tmp_path, squares(PANELS[::2]), ["tower"] * 6, "--extra-bands", 4)
    tower = model_file.load(log.result.model).card.classes[-1].value
    assert iou(after == tower, mask(PANELS)) > 0.7


@pytest.mark.parametrize(("gain", "kept"), [(1, False), (-1, True)])
def test_fine_tuning_is_kept_only_if_it_gains(first_round, village, tmp_path, monkeypatch, gain, kept):
    monkeypatch.setattr(training_run, "MIN_GAIN", gain)
    log, after = teach(village, tmp_path, squares(PANELS[::2]), ["Solar <panel>"] * 6, "--steps", 2, *QUICK)
    start, model = (model_file.load(path) for path in (first_round[0].result.model, log.result.model))
    assert log.result.steps == 2 and model.card.classes == start.card.classes
    assert all(map(torch.equal, start.network.base.parameters(), model.network.base.parameters())) != kept
    assert (after == first_round[1]).mean() > 0.95 if kept else (after == first_round[1]).all()


def test_many_labels_are_fine_tuned_unasked_and_a_cancelled_run_resumes(village, tmp_path, monkeypatch):
    class CancelFineTuning(CancelAtHalf):
        def advance(self, done, detail=""):
            super().advance(1 if detail.startswith("step") else 0)

    monkeypatch.setattr(rounds, "MANY_LABELS", 6)
    with pytest.raises(Cancelled):
        teach(village, tmp_path, squares(PANELS[::2]), ["panel"] * 6, *QUICK, log=CancelFineTuning())
    result = run("train", "--resume", "--steps", 2, "--out", tmp_path / "run").result
    assert result.steps == 2 and model_file.load(result.model).card.classes[-1].name == "panel"


def test_a_taught_model_starts_a_run_on_a_dataset(village, tmp_path):
    names = ["wet"] * 6 + ["dry"] * 6
    log, found = teach(village, tmp_path, LAKE + DRY, names, "--from", "scratch", "--steps", 1, *QUICK)
    assert set(np.unique(found)) <= {1, 2} and log.result.teaching is None
    start = teach(village, tmp_path / "taught", LAKE, ["algae"] * 6)[0].result.model
    given = ("--data", tmp_path / "run" / "your-labels", "--from", start, "--steps", 1, *QUICK)
    card = model_file.load(run("train", "--model", "gib-rss", *given, "--out", tmp_path / "on").result.model).card
    assert [each.name for each in card.classes] == ["dry", "wet"] and not card.lessons


def test_labels_that_teach_nothing_are_refused(village, tmp_path):
    specks = [*LAKE, shapely.box(5.1, 5.1, 5.3, 5.3)]
    for shapes, names, message in (
        (specks, ["lake"] * 6 + ["speck"], "speck cover no pixel"),
        ([shapely.box(900, 900, 910, 910)], ["far"], "None of the labels"),
    ):
        with pytest.raises(DatasetError, match=message):
            teach(village, tmp_path / names[0], shapes, names)
        assert not (tmp_path / names[0] / "run" / "model.safetensors").exists()


def show(image, labels, view, **more):
    request = {"task": "landcover", "model": "fast", "images": [{"source": image}], "shown": {"source": image}}
    result = preview.JOB(request | {"labels": labels, "field": "kind", "view": view, **more}, Log())
    return result.view, np.asarray(Image.open(io.BytesIO(base64.b64decode(result.view.classes))))


@pytest.mark.parametrize(("zoom", "south_up"), [(1, False), (1, True), (0.5, False)])
def test_the_saved_model_gives_the_preview(village, tmp_path, zoom, south_up):
    with rasterio.open(village) as source:
        pixels, place = (
            source.read(out_shape=(int(384 * zoom),) * 2),
            source.transform @ rasterio.Affine.scale(1 / zoom),
        )
    pixels[:, :9, -30:] = 0
    if south_up:
        pixels, place = pixels[:, ::-1], place @ rasterio.Affine(1, 0, 0, 0, -1, 384)
    image = save(tmp_path / "image.tif", pixels, transform=place, nodata=0)
    labels = save_features(tmp_path / "labels.gpkg", squares(PANELS[::2]), kind=["panel"] * 6)
    view, shown = show(image, labels, (WEST, NORTH - 384, WEST + 384, NORTH), out=tmp_path / "model.safetensors")
    run("predict", "landcover", image, "--model", tmp_path / "model.safetensors", "--out", tmp_path / "map.tif")
    mapped = read(tmp_path / "map.tif")
    assert (shown == mapped).mean() > 0.995 and ((shown == 255) == (mapped == 255)).all() and (shown == 255).any()
    assert view.corners[0] == [WEST, NORTH - 384 * south_up]


def test_features_are_computed_once_and_the_view_does_not_change_the_model(village, tmp_path, monkeypatch):
    whole, corner = (WEST, NORTH - 384, WEST + 384, NORTH), (WEST, NORTH - 50, WEST + 50, NORTH)
    untaught = show(village, None, whole)[1]
    monkeypatch.setattr(blocks.FeatureCache, "_compute", None)
    labels = save_features(tmp_path / "labels.gpkg", squares(PANELS[:1]), kind=["panel"])
    taught, part = show(village, labels, whole)[1], show(village, labels, corner)[1]
    assert (taught != untaught)[mask(PANELS)].mean() > 0.7
    assert part.size < taught.size and (part == taught[: len(part), : part.shape[1]]).all()


def test_a_wide_view_is_refused_before_any_work(tmp_path):
    place = {"crs": "EPSG:32631", "transform": rasterio.Affine(1, 0, WEST, 0, -1, NORTH), "sparse_ok": True}
    rasterio.open(tmp_path / "wide.tif", "w", "GTiff", 9000, 9000, 3, dtype="uint8", tiled=True, **place).close()
    with pytest.raises(TooLargeError, match="Zoom in"):
        show(tmp_path / "wide.tif", None, (WEST, NORTH - 9000, WEST + 9000, NORTH))
