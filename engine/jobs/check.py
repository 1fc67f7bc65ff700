"""The self-test."""

import importlib.metadata
import platform
import tempfile
from dataclasses import dataclass
from pathlib import Path

from engine import __version__, defaults
from engine.errors import DeviceError
from engine.jobs.job import Job
from engine.jobs.shared import OnDevice
from engine.options import options
from engine.progress import Progress

LIBRARIES = ("torch", "torch-geometric", "numpy", "rasterio", "shapely", "pyogrio", "scipy", "scikit-image")


@options
class CheckRequest(OnDevice):
    """Test this installation: run the shipped models, and say on which device."""


@dataclass(frozen=True)
class CheckResult:
    device: str
    models: list[str]
    """The shipped models that were run."""
    versions: dict[str, str]


def run(request: CheckRequest, progress: Progress) -> CheckResult:
    import pyogrio

    from engine.drawn_scene import draw_scene
    from engine.inference.prediction import Prediction, predict, segmenters_for
    from engine.models import catalogue, downloads
    from engine.tasks.registry import TASKS

    downloads.forget_failures()
    models = {catalogue.choose(name, task, progress): task for task in TASKS for name in ("fast", defaults.SHIPPED)}
    with tempfile.TemporaryDirectory() as folder:
        scene = Path(folder, "scene.tif")
        draw_scene(scene, 384)
        for number, (model, task) in enumerate(models.items(), 1):
            out, vectors = Path(folder, f"{number}.tif"), Path(folder, f"{number}.gpkg")
            device = segmenters_for(task, model, request.device, progress)[0].runtime
            predict(Prediction(task, str(scene), model, {"classes": out}, vectors, request.device), Progress())
            if pyogrio.read_info(vectors, TASKS[task].vector_layers[0])["features"] < 2:
                raise DeviceError(f"On {device}, the test scene got an empty {task} map. Choose the device cpu.")
            progress.advance(number / len(models))
    progress.note(f"The engine works, on {device}.")
    versions = {"LandGraph": __version__, "Python": platform.python_version()}
    versions |= {each: importlib.metadata.version(each) for each in LIBRARIES}
    versions |= {each.name: each.version for each in importlib.metadata.distributions(name="openvino")}
    return CheckResult(str(device), [each.name for each in models], versions)


JOB = Job(CheckRequest, run)
