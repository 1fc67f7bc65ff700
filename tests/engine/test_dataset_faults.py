"""Datasets whose labels, classes or folders are not as LandGraph would write them."""

import json

import numpy as np
import pytest
from affine import Affine
from PIL import Image
from scenes import QUICK, TRANSFORM, make_dataset, read, run, save

from engine.datasets.folder import read_split
from engine.datasets.scheme import LabelScheme
from engine.errors import DatasetError, InputError
from engine.metrics.counts import score
from engine.models import file as model_file
from engine.models.card import MapClass

SEVEN = [
    MapClass(value, name, "#808080")
    for value, name in enumerate(["building", "road", "low vegetation", "water", "bare", "tree", "paved"], 1)
]

TRUTH = (np.add.outer(np.arange(60) // 6, np.arange(80) // 10) % 2).astype("uint8")


def dataset(folder, labels, names=("background", "road"), values=None, **profile):
    for split in ("train", "val"):
        save(folder / split / "images/a.tif", np.full((3, 60, 80), 99, "uint8"))
        save(folder / split / "labels/a.tif", labels, **profile)
    classes = [
        {"value": v, "name": name, "colour": "#808080"} for v, name in zip(values or range(9), names, strict=False)
    ]
    (folder / "classes.json").write_text(json.dumps({"classes": classes, "ignore": 255}))
    return folder


@pytest.mark.parametrize(
    ("labels", "profile"),
    [
        (np.roll(TRUTH, (-5, -7), (0, 1)), {"transform": TRANSFORM @ Affine.translation(7, 5)}),
        (TRUTH[5:, 7:], {"transform": TRANSFORM @ Affine.translation(7, 5), "nodata": 0}),
        (TRUTH[5:, 7:].repeat(2, 0).repeat(2, 1), {"transform": TRANSFORM @ Affine(0.5, 0, 7, 0, 0.5, 5)}),
        (TRUTH[:4:-1, 7:], {"transform": TRANSFORM @ Affine(1, 0, 7, 0, -1, 60)}),
        (TRUTH[5:, 7:], {"crs": "EPSG:32731", "transform": TRANSFORM @ Affine.translation(7, 5 - 1e7)}),
        (np.pad(TRUTH[5:, 7:].astype("int16"), ((5, 0), (7, 0)), constant_values=-9999), {"nodata": -9999}),
    ],
    ids=["shifted", "smaller, with a clear background", "finer", "south up", "another CRS", "its own no-data"],
)
def test_a_label_is_aligned_with_its_image(labels, profile, tmp_path):
    split = read_split(dataset(tmp_path, labels, **profile), "val")
    expected = np.pad(TRUTH[5:, 7:], ((5, 0), (7, 0)), constant_values=255)
    assert (split.samples[0].read_labels() == expected).all()
    assert split.pixels_by_value()[1] == TRUTH[5:, 7:].sum()


@pytest.mark.parametrize("top", [0, 60])
def test_a_label_saved_as_a_plain_picture_fits_its_image(top, tmp_path):
    split = read_split(dataset(tmp_path, TRUTH, crs=None, transform=Affine(1, 0, 0, 0, -1, top)), "val")
    assert (split.samples[0].read_labels() == TRUTH).all()


def test_a_label_is_aligned_in_local_coordinates_too(tmp_path):
    dataset(tmp_path, np.roll(TRUTH, -7, 1), crs=None, transform=Affine(1, 0, 7, 0, -1, 60))
    save(
        tmp_path / "val/images/a.tif", np.full((3, 60, 80), 99, "uint8"), crs=None, transform=Affine(1, 0, 0, 0, -1, 60)
    )
    assert (read_split(tmp_path, "val").samples[0].read_labels()[:, 7:] == TRUTH[:, 7:]).all()


def test_a_label_of_another_place_is_refused(tmp_path):
    with pytest.raises(DatasetError, match="another grid"):
        read_split(dataset(tmp_path, TRUTH, crs="EPSG:32633"), "val")


def test_vegetation_and_land_are_either_of_two_classes(tmp_path):
    names = ["building", "road", "Vegetation", "water", "land"]
    scheme = LabelScheme.read(dataset(tmp_path, TRUTH, names, range(1, 6)) / "classes.json")
    allowed = scheme.allowed(SEVEN)
    assert [(np.flatnonzero(row) + 1).tolist() for row in allowed[1:6]] == [[1], [2], [3, 6], [4], [5, 7]]
    seven = np.zeros((256, 7), np.int64)
    seven[1:6] = np.random.default_rng(0).integers(0, 99, (5, 7))
    five = seven[:, :5] + seven[:, [0, 0, 5, 0, 6]] * [0, 0, 1, 0, 1]
    merged = score(seven, allowed, scheme.scored(SEVEN))
    assert merged == score(five, scheme.allowed(scheme.classes), [name.lower() for name in names])


def test_background_is_whatever_a_dataset_does_not_name(tmp_path):
    scheme = LabelScheme.read(dataset(tmp_path, TRUTH, ["background", "building"]) / "classes.json")
    assert scheme.allowed(SEVEN)[:2].tolist() == [[False] + [True] * 6, [True] + [False] * 6]


def test_datasets_of_broad_and_narrow_classes_train_one_model(tmp_path):
    broad = dataset(tmp_path / "broad", TRUTH, ["water", "vegetation"])
    narrow = dataset(tmp_path / "narrow", TRUTH, ["tree", "low vegetation"])
    run(
        "train",
        "--model=gib-rss",
        "--data",
        broad,
        narrow,
        "--out",
        tmp_path / "run",
        "--from=scratch",
        "--steps=1",
        *QUICK,
    )
    model = tmp_path / "run/model.safetensors"
    card = model_file.load(model).card
    assert [each.name for each in card.classes] == ["water", "tree", "low vegetation"]
    scores = run("evaluate", "--model", model, "--data", broad, "--predictions", tmp_path / "out", "--json").json
    assert list(scores["classes"]) == list(card.scores["broad"]["classes"]) == ["water", "vegetation"]
    assert (read(tmp_path / "out/a.png") == TRUTH).mean() == scores["overall_accuracy"]


def test_classes_that_the_model_lacks_are_named(tmp_path):
    data = ("--data", dataset(tmp_path, TRUTH, ["water", "gardens", "not in any label"]))
    with pytest.raises(DatasetError, match=r"lacks: gardens\. The model has: building"):
        run("evaluate", "--model=landcover:fast", *data)
    assert "gardens" in run("evaluate", "--model=landcover:fast", *data, "--skip-unmatched").notes[0]
    with pytest.raises(DatasetError, match=r"finds roads.*background, buildings"):
        run("evaluate", "--model=roads:fast", "--data", dataset(tmp_path, TRUTH, ["background", "buildings"]))


@pytest.mark.parametrize("command", [("train", "--model=hns-gnn"), ("train", "--model=gib-rss"), ("evaluate",)])
def test_a_class_with_no_pixels_is_named_with_the_values_found(command, tmp_path):
    more = ["--model=roads:fast"] if command == ("evaluate",) else ["--from=scratch", "--out", tmp_path / "run"]
    with pytest.raises(DatasetError, match=r"as road: data holds 0 \(background\), 255 \(ignored\)"):
        run(*command, "--data", dataset(tmp_path / "data", TRUTH * 255), *more)
    assert not (tmp_path / "run").exists()


def test_a_datasets_bands_are_named_in_its_classes_file(tmp_path):
    data = make_dataset(tmp_path, bands=8)
    with pytest.raises(InputError, match=r"classes\.json"):
        read_split(data, "val")
    (data / "classes.json").write_text(
        json.dumps(json.loads((data / "classes.json").read_bytes()) | {"bands": [5, 3, 2]})
    )
    with read_split(data, "val").samples[0].open() as imagery:
        assert imagery.bands == (5, 3, 2)


def test_a_model_keeps_the_scale_of_its_height_band(tmp_path):
    data, image = dataset(tmp_path / "data", TRUTH), np.float32([*np.full((3, 60, 80), 99), 400 + 30.0 * TRUTH])
    for split in ("train", "val"):
        save(data / split / "images/a.tif", image)
    start = ("--model=hns-gnn", "--from=scratch", "--extra-bands=4", "--steps=1")
    run("train", *start, "--data", data, "--out", tmp_path / "run", *QUICK)
    bands = model_file.load(tmp_path / "run/model.safetensors").card.bands
    assert bands[3] == "band 4 from 398.5 to 431.5"
    assert np.unique(read_split(data, "val", bands).samples[0].read()[0].pixels[3]).tolist() == [12, 243]


BLUE = (0, 0, 255)
DOWNLOADS = {
    "Massachusetts from Kaggle": ("tiff/train/1_15.tiff", "tiff/train_labels/1_15.tif", 255, "road"),
    "Massachusetts, nested": (
        "archive/mass_roads/train/sat/1_15.tiff",
        "archive/mass_roads/train/map/1_15.tif",
        255,
        "road",
    ),
    "Massachusetts, input and output": ("a/training/input/img-1.png", "a/training/output/img-1.png", 255, "road"),
    "LoveDA, nested": (
        "LoveDA/train/train/rural/images_png/1.png",
        "LoveDA/train/train/rural/masks_png/1.png",
        2,
        "building",
    ),
    "UAVid 1.5": (
        "uavid_v1.5/uavid_train/seq1/Images/0.png",
        "uavid_v1.5/uavid_train/seq1/Labels/0.png",
        (128, 0, 0),
        "building",
    ),
    "UAVid, renamed": ("train/seq1/images/0.png", "train/seq1/labels/0.png", (128, 0, 0), "building"),
    "Potsdam, renamed": ("Images/top_potsdam_2_11_RGB.TIF", "Labels/top_potsdam_2_11_label.png", BLUE, "building"),
    "Vaihingen, complete": (
        "ISPRS_semantic_labeling_Vaihingen/top/top_mosaic_09cm_area1.tif",
        "ISPRS_semantic_labeling_Vaihingen_ground_truth_COMPLETE/top_mosaic_09cm_area1.tif",
        BLUE,
        "building",
    ),
    "Vaihingen, renamed": (
        "train_images/top_mosaic_09cm_area1.tif",
        "train_masks/top_mosaic_09cm_area1.tif",
        BLUE,
        "building",
    ),
}


def download(name, root):
    image, label, value, _ = DOWNLOADS[name]
    for path, colour in ((image, (90, 80, 70)), (label, value), (f"__MACOSX/{image}", 0)):
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(np.uint8([[colour] * 8] * 8)).save(root / path)
    return root


@pytest.mark.parametrize("name", DOWNLOADS)
def test_benchmarks_as_they_are_downloaded(name, tmp_path):
    split = read_split(download(name, tmp_path), "train")
    (sample,) = split.samples
    assert sample.image == tmp_path / DOWNLOADS[name][0]
    assert split.scheme.meanings[sample.read_labels()[0, 0]] == {DOWNLOADS[name][3]}


def test_any_other_layout_is_told_what_was_looked_for(tmp_path):
    with pytest.raises(DatasetError, match=r"no classes\.json.*looked for Potsdam.*train_labels"):
        read_split(tmp_path, "train")
    download("Massachusetts from Kaggle", tmp_path)
    with pytest.raises(DatasetError, match="taken for Massachusetts Roads, but has no images for val"):
        read_split(tmp_path, "val")
    (tmp_path / "label_class_dict.csv").write_text("name,r,g,b\nbackground,0,0,0\nbuilding,255,255,255")
    with pytest.raises(DatasetError, match="names no roads"):
        read_split(tmp_path, "train")
