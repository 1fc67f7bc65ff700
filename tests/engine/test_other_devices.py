"""What is decided for other computers, with their answers supplied."""

import os
from pathlib import Path

import pytest
import torch
from scenes import QUICK, CancelAtHalf, make_dataset, run, shipped

from engine.errors import Cancelled, DeviceError, MissingDependencyError
from engine.models import file as model_file
from engine.progress import Progress
from engine.runtimes.device import Device, cuda_precision
from engine.runtimes.torch_runtime import TorchRuntime


@pytest.mark.parametrize(
    ("name", "capability", "precision"),
    [
        ("NVIDIA GeForce GTX 1080", (6, 1), torch.float32),
        ("Tesla V100-SXM2-16GB", (7, 0), torch.float16),
        ("NVIDIA GeForce GTX 1660 SUPER", (7, 5), torch.float32),
        ("NVIDIA GeForce MX450", (7, 5), torch.float32),
        ("NVIDIA T400 4GB", (7, 5), torch.float32),
        ("Quadro T1000 with Max-Q Design", (7, 5), torch.float32),
        ("Tesla T4", (7, 5), torch.float16),
        ("NVIDIA GeForce RTX 2060", (7, 5), torch.float16),
        ("NVIDIA GeForce RTX 3050", (8, 6), torch.bfloat16),
    ],
)
def test_float16_is_for_cards_with_tensor_cores(name, capability, precision):
    assert cuda_precision(capability, name) == precision


def test_a_precision_that_gives_nan_is_given_up(pixels):
    runtime, tile = (
        TorchRuntime(model_file.load(shipped("roads")), Device("cpu")),
        pixels[None, :, :64, :64].copy(),
    )
    runtime.device.precision = torch.float32
    right = runtime.logits(tile)

    def spoil(module, inputs, output):
        if torch.is_autocast_enabled("cpu"):
            output.logits[0, 0, 5, 5] = torch.nan

    runtime.network.register_forward_hook(spoil)
    runtime.device.precision = torch.bfloat16
    assert (runtime.logits(tile) == right).all() and "float32" in str(runtime)


@pytest.mark.parametrize(("task", "value"), [("roads", torch.nan), ("landcover", torch.inf)])
def test_output_that_is_not_finite_is_never_written(task, value, scene, tmp_path):
    model = model_file.load(shipped(task))
    for weights in model.network.get_submodule("head").parameters():
        weights.data.view(-1)[0] = value
    model_file.save(model, tmp_path / "model.safetensors")
    with pytest.raises(DeviceError, match="not numbers"):
        run("predict", task, scene, "--out", tmp_path / "map.tif", "--model", tmp_path / "model.safetensors")
    assert os.listdir(tmp_path) == ["model.safetensors"]


@pytest.mark.parametrize("task", ["landcover", "roads"])
def test_apples_layout_gives_no_batch_norm_or_pool_its_channels_last(task):
    device, network = Device("cpu"), model_file.load(shipped(task)).network.train()
    device.precision, device.training_layout = torch.float32, torch.contiguous_format
    with device.training_pass():
        node = network(torch.rand(2, 3, 64, 64)).logits.grad_fn
    waiting, seen, inputs = [node], set(), []
    while waiting:
        if (node := waiting.pop()) is not None and node not in seen:
            seen.add(node)
            waiting += [each for each, _ in node.next_functions]
            if "BatchNorm" in node.name() or "Pool2D" in node.name():
                inputs.append(node._saved_input if "BatchNorm" in node.name() else node._saved_self)
    assert len(inputs) > 20 and all(each.is_contiguous() for each in inputs)


def test_a_resumed_run_has_none_of_its_files_mapped_when_it_saves(tmp_path):
    """Windows cannot replace a file that is mapped."""
    start = ("--model", "hns-gnn", "--from", "fast", "--data", make_dataset(tmp_path / "data"), "--steps", 2, *QUICK)
    with pytest.raises(Cancelled):
        run("train", *start, "--out", tmp_path / "run", log=CancelAtHalf())

    class Watching(CancelAtHalf):
        def advance(self, done, detail=""):
            self.done.append(str(tmp_path / "run") in Path("/proc/self/maps").read_text())

    assert run("train", "--out", tmp_path / "run", "--resume", log=Watching()).done == [False]


def test_a_torch_that_windows_cannot_load_names_the_runtime():
    from engine.jobs.check import CheckRequest
    from engine.jobs.job import Job

    def load_torch(request, progress):
        error = OSError(22, 'The specified module could not be found. Error loading "c10.dll".')
        error.winerror = 126
        raise error

    with pytest.raises(MissingDependencyError, match=r"c10\.dll.*Visual C\+\+.*vc_redist"):
        Job(CheckRequest, load_torch)({}, Progress())
