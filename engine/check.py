"""Test this installation: run both shipped models, and say on which device."""

import importlib.metadata
import platform
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from engine import __version__, cli
from engine.errors import DeviceError
from engine.progress import Progress

LIBRARIES = ("torch", "torch-geometric", "numpy", "rasterio", "shapely", "pyogrio", "scipy", "scikit-image")


def job(arguments: Sequence[str], progress: Progress) -> dict[str, Any]:
    parser = cli.Parser("check", __doc__)
    parser.add_device()
    name = parser.parse_args(arguments).device

    import pyogrio

    from engine.drawn_scene import draw_scene
    from engine.inference.prediction import Prediction, predict
    from engine.runtimes.device import Device

    device = Device(name)
    with tempfile.TemporaryDirectory() as folder:
        scene, vectors = Path(folder, "scene.tif"), Path(folder, "layers.gpkg")
        draw_scene(scene, 384)
        for number, (task, layer) in enumerate((("landcover", "landcover"), ("roads", "centrelines")), 1):
            predict(
                Prediction(task, str(scene), {"classes": Path(folder, "map.tif")}, vectors, device=name), Progress()
            )
            if pyogrio.read_info(vectors, layer)["features"] < 2:
                raise DeviceError(f"On {device}, the test scene got an empty {task} map. Choose the device cpu.")
            progress.advance(number / 2)
    progress.note(f"The engine works, on {device}.")
    versions = {each: importlib.metadata.version(each) for each in LIBRARIES}
    return {
        "device": str(device),
        "versions": {"LandGraph": __version__, "Python": platform.python_version(), **versions},
    }


if __name__ == "__main__":
    cli.run(job)
