"""Models and runs that release 0.1.0 made, against the maps that it drew with them. See format_1/make.py."""

import json
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
import torch
from scenes import read, run, save

from engine.models import file as model_file
from engine.models.card import FORMAT_VERSION
from engine.runtimes.device import Device
from engine.runtimes.torch_runtime import TorchRuntime
from engine.tasks.registry import TASKS
from engine.training.checkpoint import Checkpoint

STORED = Path(__file__).parent / "format_1"
TINY = {"landcover": STORED / "run/model.safetensors", "roads": STORED / "roads.safetensors"}


@pytest.fixture(autouse=True)
def float32(monkeypatch):
    monkeypatch.setattr(torch.cpu, "get_capabilities", dict)


def released(task, folder):
    show = ["git", "show", f"617573b:engine/weights/{task}.safetensors"]
    done = shutil.which("git") and subprocess.run(show, cwd=STORED, capture_output=True)
    if not done or done.returncode:
        pytest.skip("needs the repository's history")
    (folder / "released.safetensors").write_bytes(done.stdout)
    return folder / "released.safetensors"


@pytest.mark.parametrize("task", ["landcover", "roads"])
@pytest.mark.parametrize("kind", ["tiny", "shipped"])
def test_a_model_maps_as_it_did(kind, task, tmp_path):
    model, out, confidence = TINY[task] if kind == "tiny" else released(task, tmp_path), "map.tif", "confidence.tif"
    outputs = ("--out", tmp_path / out, "--confidence", tmp_path / confidence)
    run("predict", task, STORED / "scene.tif", "--model", model, "--device", "cpu", *outputs)
    assert (read(tmp_path / out) == read(STORED / f"maps/{kind}-{task}.tif")).mean() > 0.999
    before = read(STORED / f"maps/{kind}-{task}-confidence.tif").astype(int)
    assert (np.abs(read(tmp_path / confidence) - before) <= 1).mean() > 0.999


@pytest.mark.parametrize("task", ["landcover", "roads"])
def test_a_migrated_model_keeps_its_card_and_can_be_saved_in_half_the_size(task, tmp_path):
    stored = json.loads(model_file.read_tensors(TINY[task])[1]["landgraph"])
    model_file.save(model_file.load(TINY[task]), tmp_path / "half.safetensors", half=True)
    whole, half = model_file.load(TINY[task]), model_file.load(tmp_path / "half.safetensors")
    changes = {
        "format_version": FORMAT_VERSION,
        "task": task,
        "lessons": [],
        "settings": stored["settings"] | {"encoder": "mobilenet"},
    }
    assert json.loads(half.card.to_json()) == stored | changes
    assert (tmp_path / "half.safetensors").stat().st_size < 0.65 * TINY[task].stat().st_size
    pixels = torch.from_numpy(read(STORED / "scene.tif")).expand(1, 3, -1, -1)
    exact, rounded = (
        TASKS[task].probabilities(TorchRuntime(each, Device("cpu")).output(pixels).logits.float(), each.card)
        for each in (whole, half)
    )
    assert 0 < (exact - rounded).abs().mean() < 0.002


def test_a_half_finished_run_resumes(tmp_path):
    data, out = tmp_path / "data", shutil.copytree(STORED / "run", tmp_path / "run")
    for split in ("train", "val"):
        save(data / split / "labels/scene.png", read(STORED / "maps/shipped-landcover.tif"), driver="PNG")
        (data / split / "images").mkdir()
        shutil.copy(STORED / "scene.tif", data / split / "images")
    shutil.copy(STORED / "classes.json", data)
    before = Checkpoint.load(out / "checkpoint.safetensors")

    log = run("train", "--resume", "--out", out, "--data", data, "--steps", 153, "--device", "cpu")

    after = Checkpoint.load(out / "checkpoint.safetensors")
    records = [json.loads(line) for line in (out / "metrics.jsonl").read_text().splitlines()]
    assert log.done == [151 / 153, 152 / 153, 1] and [each["step"] for each in records] == [30, 75, 150, 151, 153]
    assert records[-1]["score"] == pytest.approx(records[2]["score"], abs=0.08)
    assert {state["step"].item() for state in after.optimiser.values()} == {153}
    # The average went on from its own past, and did not start again from the last weights.
    name = "head.conv.weight"
    assert (after.average[name] - before.average[name]).norm() < (after.average[name] - after.network[name]).norm()
    assert (out / "report.html").exists()
