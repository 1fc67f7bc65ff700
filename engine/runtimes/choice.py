"""The fastest runtime for a model and a device. torch is imported only where it is needed, as that takes a second."""

import importlib.metadata
import importlib.util
import os
import platform
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from engine.progress import Progress
from engine.runtimes.gpus import IDLE_GPU, has_nvidia_gpu
from engine.runtimes.runtime import Runtime

if TYPE_CHECKING:
    from engine.models.file import Model
    from engine.runtimes.device import Device
    from engine.runtimes.torch_runtime import TorchRuntime

RUNTIME_VARIABLE = "LANDGRAPH_RUNTIME"


def load_runtimes(path: Path, asked: str, progress: Progress) -> list[Runtime]:
    """One for each of the devices that `asked` names."""
    if _has_openvino() and _means_the_cpu(asked) and path.is_file():
        from engine.runtimes.compiled import compiled, kept
        from engine.runtimes.openvino_runtime import OpenVinoRuntime

        identity, remark = path.read_bytes(), IDLE_GPU * (asked == "auto" and has_nvidia_gpu())
        if not (ready := kept(identity)) and not (model := _load(path, progress)).card.lessons and _converts(model):
            ready = compiled(identity, model, progress)
        if ready:
            return [OpenVinoRuntime(ready, remark)]
    from engine.runtimes.device import Device, device_names
    from engine.runtimes.torch_runtime import TorchRuntime

    placed = [(_load(path, progress), Device(name)) for name in device_names(asked)]
    return [with_features(*each, progress) if each[0].card.lessons else TorchRuntime(*each) for each in placed]


def with_features(model: "Model", device: "Device", progress: Progress) -> "TorchRuntime":
    """A runtime that gives all of a network's output. A taught head runs in torch, on the features it was taught on."""
    from engine.models.file import fingerprint, without_lessons
    from engine.runtimes.torch_runtime import TorchRuntime

    base = without_lessons(model)
    if not (device.is_cpu and _has_openvino() and _converts(base)):
        return TorchRuntime(model, device)
    from engine.runtimes.compiled import compiled, kept
    from engine.runtimes.stand_in import with_stand_in

    identity = fingerprint(base)
    ready = kept(identity, features=True) or compiled(identity, base, progress, features=True)
    if not ready:
        return TorchRuntime(model, device)
    return TorchRuntime(replace(model, network=with_stand_in(model.network, ready)), device, through="OpenVINO")


def _load(path: Path, progress: Progress) -> "Model":
    from engine.models.file import load

    return load(path, progress)


def _has_openvino() -> bool:
    wanted = os.environ.get(RUNTIME_VARIABLE) != "torch" and platform.machine().lower() in ("x86_64", "amd64")
    return wanted and importlib.util.find_spec("openvino") is not None


def _means_the_cpu(asked: str) -> bool:
    if asked != "auto" or importlib.metadata.version("torch").endswith("+cpu"):
        return asked in ("auto", "cpu")
    from engine.runtimes.device import Device

    return Device().is_cpu


def _converts(model: "Model") -> bool:
    """Rounding would hide weights that are not numbers."""
    finite = all(each.isfinite().all() for each in model.network.state_dict().values())
    return finite and model.card.network_settings.traces
