"""A new network is one module and one line, and every network keeps one contract."""

from dataclasses import asdict

import numpy as np
import pytest
import torch
from scenes import QUICK, make_dataset, read, run
from tiny_network import TinyNetwork

from engine.models import file as model_file
from engine.models.card import ROAD_CLASSES, MapClass, ModelCard
from engine.networks.layers import ConvNorm
from engine.networks.registry import ARCHITECTURES, Architecture
from engine.networks.settings import NetworkSettings
from engine.runtimes.device import Device
from engine.runtimes.torch_runtime import TorchRuntime
from engine.tasks.loss_weights import LossWeights
from engine.tasks.registry import TASKS

TINY = [Architecture(f"tiny-{task}", task, NetworkSettings, TinyNetwork) for task in TASKS]


@pytest.fixture(autouse=True)
def registered(monkeypatch):
    for each in TINY:
        monkeypatch.setitem(ARCHITECTURES, each.name, each)


@pytest.mark.parametrize("network", TINY, ids=lambda each: each.name)
def test_a_registered_network_trains_and_maps(network, tmp_path):
    data, out = make_dataset(tmp_path / "data"), tmp_path / "map.tif"
    recipe = ("--from", "scratch", "--set", "width=0.25", "--steps", 40, "--learning-rate", 0.02, "--augment", 0)
    model = run(
        "train", "--model", network.name, "--data", data, "--out", tmp_path / "run", *recipe, *QUICK
    ).result.model
    run("predict", network.task, data / "val/images/0.tif", "--model", model, "--out", out)
    assert ((read(out) == 1) == (read(data / "val/labels/0.png") == 255)).mean() > 0.9


@pytest.mark.parametrize("network", [*ARCHITECTURES.values(), *TINY], ids=lambda each: each.name)
def test_the_contract(network, tmp_path):
    torch.manual_seed(0)
    task, settings = TASKS[network.task], network.settings(width=0.25)
    classes = task.fixed_classes or (*ROAD_CLASSES, MapClass(9, "water", "#0000ff"))
    card = ModelCard(network.name, asdict(settings), classes, tuple("rgbn"), (1, 1), (100,) * 4, (50,) * 4)
    model, pixels = model_file.build(card), torch.randint(256, (2, 4, 64, 96), dtype=torch.uint8)
    image = (pixels - 100.0) / 50

    # Training: logits at half resolution, and a finite loss that reaches the encoder and the head.
    output = model.network(image)
    assert output.logits.shape == (2, card.logits, 32, 48) and bool(output.borders) == settings.has_borders
    assert output.features[0].shape[2:] == (16, 24)
    allowed = torch.nn.functional.one_hot(torch.randint(len(classes), (2, 64, 96))).bool()
    loss = sum(task.loss(output, allowed, LossWeights()).values())
    loss.backward()
    assert loss.isfinite()
    assert next(model.network.encoder.parameters()).grad.any() and next(model.network.head.parameters()).grad.any()
    torch.optim.Adam(model.network.parameters(), 0.01).step()

    # Inference: the same from its file, made ready for speed, and whatever else is in the batch.
    with torch.no_grad():
        expected = model.network.eval()(image).logits
    model_file.save(model, tmp_path / "model.safetensors")
    device = Device("cpu")
    device.precision = torch.float32
    runtime = TorchRuntime(model_file.load(tmp_path / "model.safetensors"), device)
    assert not any(
        isinstance(each.bn, torch.nn.BatchNorm2d) for each in runtime.network.modules() if type(each) is ConvNorm
    )
    np.testing.assert_allclose(runtime.logits(pixels[1:].numpy()), expected[1:], atol=1e-3, rtol=1e-3)
