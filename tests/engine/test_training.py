import json
import os
import socket
import subprocess
import sys

import numpy as np
import pytest
import safetensors.torch
import shapely
import torch
from rasterio.windows import Window
from scenes import QUICK, TINY, CancelAtHalf, make_dataset, read, run, save, save_features
from scipy.ndimage import distance_transform_edt

from engine.datasets.crops import CropSampler, Variety
from engine.datasets.folder import read_split
from engine.datasets.holdout import SceneLabels, hold_out
from engine.errors import Cancelled, Refusal
from engine.models import file as model_file
from engine.training.new_model import new_model
from engine.training.plan import Plan


@pytest.fixture
def data(tmp_path):
    return make_dataset(tmp_path / "data")


@pytest.mark.parametrize("architecture", ["gib-rss", "hns-gnn"])
def test_training_learns_and_keeps_the_best(architecture, data, tmp_path):
    out = tmp_path / "run"
    run("train", "--model", architecture, "--data", data, "--out", out, "--from", "scratch", "--steps", 40, *QUICK)
    best = max(json.loads(line)["score"] for line in (out / "metrics.jsonl").read_text().splitlines())
    scores = run("evaluate", "--model", out / "model.safetensors", "--data", data, "--json").json
    assert best > 0.7
    assert (scores["classes"]["road"]["iou"] if architecture == "hns-gnn" else scores["mean_iou"]) == pytest.approx(
        best, abs=0.01
    )
    assert {"settings.json", "curves.svg", "samples.png", "report.html"} <= {path.name for path in out.iterdir()}
    assert str(tmp_path).encode() not in (out / "model.safetensors").read_bytes()
    with pytest.raises(Refusal, match="already holds a run"):
        run("train", "--model", architecture, "--data", data, "--out", out)


def test_a_seed_repeats_and_a_cancelled_run_resumes(data, tmp_path):
    arguments = ("train", "--model", "hns-gnn", "--data", data, "--from", "fast", "--steps", 4, *QUICK)
    for name in "ab":
        with pytest.raises(Cancelled):
            run(*arguments, "--out", tmp_path / name, log=CancelAtHalf())
    one, other = (safetensors.torch.load_file(tmp_path / name / "model.safetensors") for name in "ab")
    assert all(torch.equal(one[name], other[name]) for name in one)
    assert run("train", "--out", tmp_path / "a", "--resume").done == [0.75, 1]


def test_two_processes_under_torchrun(data, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    launch = ("-m", "torch.distributed.run", "--nproc-per-node=2", "--master-addr=127.0.0.1", f"--master-port={port}")
    job = (
        "-m",
        "engine.train",
        "--model=gib-rss",
        "--data",
        data,
        "--out",
        tmp_path / "run",
        f"--from={TINY}",
        "--steps=4",
    )
    command = [sys.executable, *launch, *map(str, (*job, *QUICK, "--set=edge_view=false"))]
    done = subprocess.run(command, capture_output=True, text=True, env=os.environ | {"GLOO_SOCKET_IFNAME": "lo"})
    assert done.returncode == 0, done.stderr
    assert done.stdout.count("in 2 processes") == done.stdout.count("The best model") == 1
    steps = [json.loads(line)["step"] for line in (tmp_path / "run/metrics.jsonl").read_text().splitlines()]
    assert steps == [1, 2, 3, 4]
    # Alone, rank 0 draws the same crops. Only the other's gradients can make the weights differ.
    run("train", *job[2:], *QUICK, "--set=edge_view=false", "--out", tmp_path / "alone")
    both, alone = (safetensors.torch.load_file(tmp_path / each / "checkpoint.safetensors") for each in ("run", "alone"))
    assert (both["network/head.conv.weight"] - alone["network/head.conv.weight"]).abs().max() > 1e-3


def test_datasets_merge_by_name_with_extra_bands_and_small_images(tmp_path):
    others = [{"value": 0, "name": " road", "colour": "#000000"}, {"value": 7, "name": "water", "colour": "#0000ff"}]
    folders = [make_dataset(tmp_path / "a", bands=4), make_dataset(tmp_path / "b", others, (20, 50), 4)]
    run(
        "train",
        "--model",
        "gib-rss",
        "--data",
        *folders,
        "--extra-bands",
        4,
        "--from",
        "shipped",
        "--out",
        tmp_path / "run",
        "--steps",
        1,
        *QUICK,
    )
    card = model_file.load(tmp_path / "run/model.safetensors").card
    assert [(each.value, each.name) for each in card.classes] == [(0, "field"), (1, "Road"), (7, "water")]
    assert card.bands == ("red", "green", "blue", "band 4 from 0 to 255")


@pytest.mark.parametrize("cached", [True, False])
def test_crops_keep_labels_on_their_pixels(cached, data):
    split = read_split(data, "train")
    sampler = CropSampler(
        [split], [1], {}, new_model(Plan("gib-rss", [], start="scratch"), None, [split]).card, 64, 0, Variety()
    )
    sampler.cache_room *= cached
    batch = sampler.batch(20)
    valid = batch.valid[:, 0]
    assert ((batch.pixels[:, 0] > 0.45) == batch.allowed[..., 1])[valid].float().mean() > 0.98
    assert batch.allowed[~valid].all() and bool(sampler.cache) == cached


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda d: (d / "train/labels/1.png").unlink(), r"1\.tif has no label"),
        (
            lambda d: save(d / "val/labels/0.png", np.zeros((9, 9), "uint8"), driver="PNG", transform=None),
            r"0\.png is 9 x 9",
        ),
        (
            lambda d: save(d / "train/labels/2.png", np.full((96, 80), 17, "uint8"), driver="PNG"),
            r"2\.png holds the value 17",
        ),
        (lambda d: (d / "train/images/0.tif").write_text("oops"), r"0\.tif is not a raster"),
        (lambda d: (d / "classes.json").write_text("{'classes': []}"), r"classes\.json is not a valid.*line 1"),
    ],
)
def test_a_broken_dataset_is_named_before_training(damage, message, data, tmp_path):
    damage(data)
    with pytest.raises(Refusal, match=message):
        run("train", "--model", "gib-rss", "--data", data, "--out", tmp_path / "run", "--from", "scratch")
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize("seed", range(8))
def test_held_out_labels_never_touch_training_labels(seed):
    rng = np.random.default_rng(seed)
    count = int(rng.integers(2, 30))
    corners = rng.uniform(0, 300, (count, 2))
    shapes, values = (
        shapely.box(*corners.T, *(corners + rng.uniform(20, 60, (count, 2))).T),
        np.uint8(np.arange(count) % 2),
    )
    (labels,) = hold_out([shapes], [values])
    train, val = (labels.read(split, Window(0, 0, 360, 360), (360, 360)) for split in ("train", "val"))
    assert set(np.unique(train)) == set(np.unique(val)) == {0, 1, 255}
    assert distance_transform_edt(train == 255)[val != 255].min() > 3


def test_a_small_polygon_keeps_its_ground_inside_a_large_one():
    shapes, window = np.array([shapely.box(0, 0, 50, 50), shapely.box(20, 20, 24, 24)]), Window(0, 0, 50, 50)
    for small, large in (("train", "val"), ("val", "train")):
        labels = SceneLabels(shapes, np.uint8([2, 1]), np.array([large, small]) != "val")
        assert (labels.read(small, window, (50, 50)) != 255).sum() == 4**2
        assert (labels.read(large, window, (50, 50)) == 2).sum() == 50**2 - 10**2


def test_a_piece_of_a_large_polygon_does_not_cover_a_small_one():
    corners = np.arange(6) * 172
    shapes = np.append(shapely.box(corners, corners, corners + 130, corners + 130), shapely.box(0, 0, 1000, 1000))
    (labels,) = hold_out([shapes], [np.uint8([1] * 6 + [2])])
    both = np.minimum(*(labels.read(split, Window(0, 0, 1000, 1000), (1000, 1000)) for split in ("train", "val")))
    assert (both == 1).sum() == 6 * 130**2


def test_one_large_polygon_is_not_held_out_whole():
    shapes = np.array([shapely.box(0, 0, 300, 300), *(shapely.box(x, 400, x + 10, 410) for x in range(0, 80, 20))])
    (labels,) = hold_out([shapes], [np.zeros(5, np.uint8)])
    assert all(shapely.intersects(labels.polygons(each), shapes[0].buffer(-1)).any() for each in ("train", "val"))
    assert shapely.area(labels.polygons("train")).sum() > shapely.area(labels.polygons("val")).sum() > 0


def test_road_lines_are_labels_only_inside_their_area(scene, tmp_path):
    lines = save_features(
        tmp_path / "lines.gpkg", shapely.linestrings([[(0, y), (384, y)] for y in range(20, 384, 40)]), "EPSG:3857"
    )
    area = save_features(tmp_path / "area.gpkg", [shapely.box(0, 0, 200, 384)])
    out = tmp_path / "run"
    run(
        "train",
        "--model",
        "hns-gnn",
        "--image",
        scene,
        "--labels",
        lines,
        "--width",
        10,
        "--area",
        area,
        "--out",
        out,
        "--steps",
        1,
        *QUICK,
    )
    train, val = (read(out / "your-labels" / split / "labels/0000.png") for split in ("train", "val"))
    # Outside it, the taught map of a few scattered cells keeps fine-tuning from forgetting.
    assert (val[:, 200:] == 255).all() and (train[:, 200:] == 255).mean() > 0.85
    train, val = train[:, :196], val[:, :196]
    both = np.minimum(train, val)
    assert not ((train != 255) & (val != 255)).any()
    assert both[both != 255].mean() == pytest.approx(0.26, abs=0.02) and set(both[15:25].ravel()) == {1, 255}


@pytest.mark.parametrize("architecture", ["gib-rss", "hns-gnn"])
@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_training_in_mixed_precision(architecture, device, data, tmp_path, monkeypatch):
    if device == "cuda" and not torch.cuda.is_available():
        pytest.skip("needs a cuda device")
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {"avx512_bf16": True})
    out = tmp_path / "run"
    log = run(
        "train",
        "--model",
        architecture,
        "--data",
        data,
        "--out",
        out,
        "--from=fast",
        "--steps=2",
        *QUICK,
        "--device",
        device,
    )
    assert "float16" in log.notes[0]
    assert all(each.isfinite().all() for each in model_file.load(out / "model.safetensors").network.parameters())


def test_favoured_images_are_drawn_more_often(data):
    split = read_split(data, "train")
    card = new_model(Plan("gib-rss", [], start="scratch"), None, [split]).card
    (source,), rng = (
        CropSampler([split], [1], {"data/[1]*": 8}, card, 64, 0, Variety()).sources,
        np.random.default_rng(0),
    )
    assert np.mean([source.aim(rng)[0].name == "1" for _ in range(400)]) == pytest.approx(0.8, abs=0.06)
    with pytest.raises(Refusal, match="no 'data/7' to favour"):
        CropSampler([split], [1], {"data/7": 8}, card, 64, 0, Variety())
