"""The second runtime: the same maps as torch's, from a conversion that is made once."""

import json
import os
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
import rasterio
import torch
from scenes import TINY, read, run, save, shipped

from engine.models import file as model_file
from engine.progress import Progress
from engine.runtimes.choice import RUNTIME_VARIABLE, load_runtimes, with_features
from engine.runtimes.device import Device
from engine.runtimes.quantisation import measure_ranges, quantised, rounds_well
from engine.runtimes.torch_runtime import TorchRuntime

compiled = pytest.importorskip("engine.runtimes.compiled", reason="needs OpenVINO, which is for x86")
pytestmark = pytest.mark.converts


class Log(Progress):
    def __init__(self):
        self.lines = []

    def note(self, text):
        self.lines.append(text)


@pytest.fixture
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setattr("platformdirs.user_cache_path", lambda *_, **__: tmp_path / "cache")
    return tmp_path / "cache" / "compiled"


def exact(path):
    return TorchRuntime(model_file.load(path), Device("cpu", torch.float32))


def classes(logits):
    return logits.argmax(1) if logits.shape[1] > 1 else logits > 0


@pytest.mark.parametrize("tier", ["fast", "accurate"])
@pytest.mark.parametrize("task", ["landcover", "roads"])
def test_one_conversion_maps_every_size_as_torch_does(task, tier, pixels):
    path = shipped(task, tier)
    (quick,), reference = load_runtimes(path, "cpu", Progress()), exact(path)
    assert "OpenVINO" in str(quick) and model_file.load(path).ranges
    for height, width in ((64, 224), (256, 256), (352, 288)):
        tile = pixels[None, :, :height, :width].copy()
        assert (classes(quick.logits(tile)) == classes(reference.logits(tile))).mean() > 0.97


def test_a_conversion_is_kept_and_a_damaged_one_is_made_again(empty_cache, pixels):
    tile, log = pixels[None, :, :64, :64].copy(), Log()
    first = load_runtimes(TINY, "cpu", log)[0].logits(tile)
    assert np.abs(first - exact(TINY).logits(tile)).max() < 0.1 * np.abs(first).max()
    assert np.array_equal(load_runtimes(TINY, "cpu", log)[0].logits(tile), first) and len(log.lines) == 1
    (blob,) = empty_cache.iterdir()
    blob.write_bytes(blob.read_bytes()[:-1000] + bytes(1000))
    assert np.array_equal(load_runtimes(TINY, "cpu", log)[0].logits(tile), first) and len(log.lines) == 2


def test_a_conversion_that_is_wrong_is_not_used(empty_cache, monkeypatch):
    from engine.runtimes import conversion

    def upside_down(node):
        return conversion.openvino.opset13.negative(right(node)[0]).outputs()

    right = conversion._shuffled
    monkeypatch.setattr(conversion, "_shuffled", upside_down)
    log = Log()
    assert all(isinstance(load_runtimes(TINY, "cpu", log)[0], TorchRuntime) for _ in range(2))
    assert len(log.lines) == 2 and "differs from torch's" in log.lines[1]


def test_mapping_imports_no_torch_and_no_telemetry(scene, tmp_path):
    load_runtimes(shipped("roads"), "cpu", Progress())
    script = (
        "import sys, landgraph; landgraph.predict('roads', sys.argv[1], out=sys.argv[2], model='fast', device='cpu');"
        "assert 'torch' not in sys.modules and sys.modules['openvino_telemetry'] is None"
    )
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    subprocess.run([sys.executable, "-c", script, scene, tmp_path / "out.tif"], check=True, env=environment)
    with rasterio.open(tmp_path / "out.tif") as result:
        assert "OpenVINO" in json.loads(result.tags()["LANDGRAPH_SETTINGS"])["device"] and result.read(1).any()


def test_a_cpu_with_only_avx2_gets_the_same_map(scene, tmp_path):
    """Its products overflow unless the weights have seven bits."""
    arguments = ["landcover", str(scene), "--model", "fast", "--device", "cpu", "--out"]
    run("predict", *arguments, tmp_path / "own.tif")
    environment = os.environ | {"ONEDNN_MAX_CPU_ISA": "AVX2"}
    subprocess.run(
        [sys.executable, "-m", "engine.predict", *arguments, tmp_path / "avx2.tif"], check=True, env=environment
    )
    assert (read(tmp_path / "own.tif") == read(tmp_path / "avx2.tif")).mean() > 0.98


def test_a_tiny_first_image_does_not_spoil_the_next(pixels, clean_roads, tmp_path, monkeypatch):
    fresh = []
    monkeypatch.setattr("engine.inference.segmenter._kept", lambda *_: fresh)
    for image in (pixels[:, :5, :5], pixels):
        run("predict", "roads", save(tmp_path / "in.tif", image), "--out", tmp_path / "out.tif")
    assert (read(tmp_path / "out.tif") == clean_roads).all()


def test_torch_can_be_asked_for(monkeypatch):
    monkeypatch.setenv(RUNTIME_VARIABLE, "torch")
    assert isinstance(load_runtimes(TINY, "cpu", Progress())[0], TorchRuntime)


def test_teaching_sees_the_features_unrounded(pixels):
    tile, path = pixels[None, :, :128, :160].copy(), shipped("roads")
    output = with_features(model_file.load(path), Device("cpu"), Progress()).output(torch.from_numpy(tile))
    reference = exact(path).output(torch.from_numpy(tile))
    assert (
        classes(output.logits.numpy()) == classes(load_runtimes(path, "cpu", Progress())[0].logits(tile))
    ).mean() > 0.995
    for found, expected in zip(output.features, reference.features, strict=True):
        assert (found - expected).abs().mean() < 0.05 * expected.abs().mean()


@torch.no_grad()
def test_ranges_are_stored_and_round_little(pixels, tmp_path):
    model, image = model_file.load(TINY), torch.from_numpy(pixels[None, :, :128, :128]) / 58 - 2
    model_file.save(replace(model, ranges=measure_ranges(model.network, [image])), tmp_path / "model.safetensors")
    stored, expected = model_file.load(tmp_path / "model.safetensors"), model.network(image).logits
    with quantised(stored.network, stored.ranges):
        error = (stored.network(image).logits - expected).abs().mean()
    assert 0 < error < 0.03 * expected.abs().mean()


def test_ranges_that_clip_are_found_out(pixels):
    model, image = model_file.load(shipped("landcover")), torch.from_numpy(pixels[None, :, :128, :128]) / 58 - 2
    assert rounds_well(model.network, model.ranges, image)
    assert not rounds_well(model.network, {name: each / 4 for name, each in model.ranges.items()}, image)


def test_a_batch_side_by_side_gives_each_image_its_own_map(pixels, clean_roads, tmp_path, monkeypatch):
    monkeypatch.setattr("engine.parallel.cores", lambda: 2)
    images = [save(tmp_path / f"{turns}.tif", np.rot90(pixels, turns, (1, 2))) for turns in range(4)]
    run("predict", "roads", *images, "--out", tmp_path / "batch")
    for image in images:
        run("predict", "roads", image, "--out", tmp_path / "alone.tif")
        assert (read(tmp_path / "batch" / f"{image.stem}_roads.tif") == read(tmp_path / "alone.tif")).all()
