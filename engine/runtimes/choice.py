"""The fastest runtime for a model and a device. torch is imported only where it is needed, as that takes a second."""

import importlib.metadata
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
        from engine.runtimes.compiled import compiled
        from engine.runtimes.openvino_runtime import OpenVinoRuntime

        if ready := compiled(path.read_bytes(), lambda: _if_it_converts(_load(path, progress)), progress):
            return [OpenVinoRuntime(ready, IDLE_GPU * (asked == "auto" and has_nvidia_gpu()))]
    from engine.runtimes.device import Device, device_names
    from engine.runtimes.torch_runtime import TorchRuntime

    placed = [(_load(path, progress), Device(name)) for name in device_names(asked)]
    return [with_features(*each, progress) if each[0].card.lessons else TorchRuntime(*each) for each in placed]


def preload() -> None:
    """Import what the first job will need."""
    if not (_has_openvino() and _means_the_cpu("auto")):
        importlib.import_module("engine.runtimes.torch_runtime")


def with_features(model: "Model", device: "Device", progress: Progress) -> "TorchRuntime":
    """A runtime that gives all of a network's output. A taught head runs in torch, on the features it was taught on."""
    from engine.models.file import fingerprint, without_lessons
    from engine.runtimes.torch_runtime import TorchRuntime

    if device.is_cpu and _has_openvino():
        from engine.runtimes.compiled import compiled
        from engine.runtimes.stand_in import with_stand_in

        base = without_lessons(model)
        exact = replace(base, ranges={})
        if features := compiled(fingerprint(exact), lambda: _if_it_converts(base) and exact, progress, features=True):
            # Rounding decides land cover's many near ties. A road mask has too few to be worth a second pass.
            rounded = base.ranges and base.card.logits > 1
            usual = compiled(fingerprint(base), lambda: _if_it_converts(base), progress) if rounded else None
            network = with_stand_in(model.network, features, usual)
            return TorchRuntime(replace(model, network=network), device, through="OpenVINO")
    return TorchRuntime(model, device)


def _load(path: Path, progress: Progress) -> "Model":
    from engine.models.file import load

    return load(path, progress)


def _has_openvino() -> bool:
    if os.environ.get(RUNTIME_VARIABLE) == "torch" or platform.machine().lower() not in ("x86_64", "amd64"):
        return False
    try:
        from engine.runtimes.compiled import is_loadable
    except ImportError:
        return False
    return is_loadable()


def _means_the_cpu(asked: str) -> bool:
    if asked != "auto" or importlib.metadata.version("torch").endswith("+cpu"):
        return asked in ("auto", "cpu")
    from engine.runtimes.device import Device

    return Device().is_cpu


def _if_it_converts(model: "Model") -> "Model | None":
    """Rounding would hide weights that are not numbers."""
    finite = all(each.isfinite().all() for each in model.network.state_dict().values())
    return model if finite and model.card.network_settings.traces and not model.card.lessons else None
