"""Small look-alikes of the public benchmarks, as they are distributed."""

import numpy as np
import pytest
import torch
from PIL import Image
from scenes import run
from torch.utils.flop_counter import FlopCounterMode

from engine.datasets.folder import read_split
from engine.networks.gib_rss.network import GibRss
from engine.networks.gib_rss.settings import GibRssSettings
from engine.training.presets import PRESETS

BLUE, RED, BLACK = (0, 0, 255), (252, 0, 3), (0, 0, 0)
IMAGE = ((90, 90, 90), (160, 150, 140))
LOOK_ALIKES = {
    "loveda": {
        **{
            f"{split}/{place}/images_png/{n}.png": IMAGE
            for split in ("Train", "Val", "Test")
            for n, place in enumerate(("Urban", "Rural"))
        },
        **{
            f"{split}/{place}/masks_png/{n}.png": (2, 0)
            for split in ("Train", "Val")
            for n, place in enumerate(("Urban", "Rural"))
        },
    },
    "uavid": {
        **{f"uavid_{split}/seq{n}/Images/000000.png": IMAGE for split in ("train", "val", "test") for n in (1, 2)},
        **{
            f"uavid_{split}/seq{n}/Labels/000000.png": ((128, 0, 0), BLACK)
            for split in ("train", "val")
            for n in (1, 2)
        },
    },
    "potsdam": {
        f"{folder}/top_potsdam_{tile}_{kind}.tif": halves
        for tile in ("2_10", "2_11", "7_10", "7_13")
        for folder, kind, halves in (
            ("2_Ortho_RGB", "RGB", IMAGE),
            ("5_Labels", "label", (BLUE, RED)),
            ("5_Eroded", "label_noBoundary", (BLUE, BLACK)),
        )
    },
    "vaihingen": {
        f"{folder}/top_mosaic_09cm_area{tile}.tif": halves
        for tile in (1, 2, 30)
        for folder, halves in (("top", IMAGE), ("gts_for_participants", (BLUE, RED)))
    },
    "massachusetts": {
        **{f"{split}/sat/10078660_15.tiff": (IMAGE[0], (255, 255, 255)) for split in ("train", "valid", "test")},
        **{f"{split}/map/10078660_15.tif": (255, 0) for split in ("train", "valid", "test")},
    },
}


def make(name, root):
    for path, halves in LOOK_ALIKES[name].items():
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(np.uint8([halves]).repeat(64, 0).repeat(32, 1)).save(root / path)
    return root


@pytest.mark.parametrize(
    ("name", "counts", "train", "val"),
    [
        ("loveda", [2, 2, 2], ("building", None), ("building", None)),
        ("uavid", [2, 2, 2], ("building", "clutter"), ("building", "clutter")),
        ("potsdam", [1, 1, 1], ("building", "clutter"), ("building", None)),
        ("vaihingen", [1, 1, 1], ("building", "clutter"), ("building", "clutter")),
        ("massachusetts", [1, 1, 1], ("road", "background"), ("road", "background")),
    ],
)
def test_splits_labels_and_presets(name, counts, train, val, tmp_path):
    root = make(name, tmp_path / name)
    splits = [read_split(root, each, may_lack_labels=True) for each in ("train", "val", "test")]
    assert [len(split.samples) for split in splits] == counts
    for split, expected in zip(splits, (train, val), strict=False):
        meanings = [split.scheme.meanings[value] for value in split.samples[0].read_labels()[0, [0, -1]]]
        assert tuple(min(each, default=None) for each in meanings) == expected
    assert splits[0].samples[0].read()[0].valid.all() == (name != "massachusetts")

    small = ("--steps=1", "--crop=64", "--batch=2", "--set=width=0.25")
    run("train", "--preset", name, "--data", root, "--out", tmp_path / "run", *small)
    model, out = ("--model", tmp_path / "run/model.safetensors", "--data", root), tmp_path / "labels"
    scores = run("evaluate", *model, "--json").json
    if name == "vaihingen":
        assert scores["mean_iou"] == scores["classes"]["building"]["iou"]
    run("evaluate", *model, "--split=test", "--predictions", out)
    pictures = [Image.open(path) for path in out.rglob("*.png")]
    assert len(pictures) == counts[2] and pictures[0].mode == ("L" if name in ("loveda", "massachusetts") else "RGB")


def test_the_gib_rss_preset_is_the_papers_size():
    network = GibRss(3, 7, GibRssSettings(**PRESETS["loveda"]["settings"])).eval()
    with torch.no_grad(), FlopCounterMode(display=False) as counter:
        network(torch.zeros(1, 3, 256, 256))
    assert counter.get_total_flops() / 2 * 16 / 1e9 == pytest.approx(34.2, rel=0.1)
