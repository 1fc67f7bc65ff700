"""Timings through QGIS. Runs in QGIS's Python, as: in_qgis.py PROFILES TILE MOSAIC SMALL_TILE..."""

import os
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path

from qgis.core import QgsApplication, QgsProject


def seconds(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def main(profiles: str, tile: str, mosaic: str, *small_tiles: str) -> None:
    os.environ["QGIS_CUSTOM_CONFIG_PATH"] = profiles
    application = QgsApplication([], False)
    application.initQgis()
    sys.path += [
        str(Path(application.pkgDataPath(), "python", "plugins")),
        f"{profiles}/profiles/default/python/plugins",
    ]
    import landgraph
    import processing

    plugin = landgraph.classFactory(None)
    plugin.initProcessing()
    for task in ("landgraph:landcover", "landgraph:roads"):

        def click(image: str, task: str = task) -> None:
            processing.runAndLoadResults(task, {"INPUT": image, "OUTPUT": "TEMPORARY_OUTPUT"})

        def batch(images: tuple[str, ...], task: str = task) -> None:
            for image in images:
                processing.run(task, {"INPUT": image, "OUTPUT": f"{image}.out.tif"})

        warm = sorted(seconds(lambda: click(tile)) for _ in range(5))[2]
        command = ["qgis_process", "run", task, "--", f"INPUT={tile}", f"OUTPUT={tile}.out.tif"]
        cold = seconds(lambda: subprocess.run(command, capture_output=True, check=True))  # noqa: B023
        many, one = seconds(lambda: batch(small_tiles)), seconds(lambda: batch((mosaic,)))
        print(f"{task}, a 1500 px tile: {warm:.2f} s warm, click to layer; {cold:.1f} s through qgis_process")
        print(f"{task}, {len(small_tiles)} tiles of 512 px: {many:.1f} s, {one / many:.2f} times as fast as one raster")
    QgsProject.instance().clear()
    plugin.unload()
    application.exitQgis()


if __name__ == "__main__":
    main(*sys.argv[1:])
