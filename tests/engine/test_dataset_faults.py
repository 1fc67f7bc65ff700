"""Datasets whose labels, classes or folders are not as LandGraph would write them."""

import json

import numpy as np
import pytest
from affine import Affine
from PIL import Image
from scenes import TRANSFORM, save

from engine.datasets.folder import read_split
from engine.errors import DatasetError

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


def test_a_label_of_another_place_is_refused(tmp_path):
    with pytest.raises(DatasetError, match="another grid"):
        read_split(dataset(tmp_path, TRUTH, crs="EPSG:32633"), "val")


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
