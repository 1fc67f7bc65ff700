"""Runs in QGIS's Python, as: in_qgis.py PROFILES JOBS.json. Prints each job's seconds, as a JSON list."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

from panel_in_qgis import time_panel
from qgis.core import QgsApplication, QgsProject, QgsRasterLayer


def run(way: str, algorithm: str, parameters: dict[str, Any]) -> None:
    import processing

    if way == "qgis_process":
        values = [f"{name}={value}" for name, value in parameters.items()]
        subprocess.run([way, "run", algorithm, "--", *values], capture_output=True, check=True)
        return
    if way == "web":
        parameters = parameters | {"INPUT": QgsRasterLayer(parameters["INPUT"], "tiles", "wms")}
    (processing.run if way == "batch" else processing.runAndLoadResults)(algorithm, parameters)


def main(profiles: str, jobs: str) -> None:
    os.environ["QGIS_CUSTOM_CONFIG_PATH"] = profiles
    listed = json.loads(Path(jobs).read_bytes())
    application = QgsApplication([], any(way == "teach" for way, _, _ in listed))
    application.initQgis()
    sys.path += [
        str(Path(application.pkgDataPath(), "python", "plugins")),
        f"{profiles}/profiles/default/python/plugins",
    ]
    import landgraph

    plugin, laps = landgraph.classFactory(None), []  # type: ignore[attr-defined]
    plugin.initProcessing()
    for way, algorithm, parameters in listed:
        if way == "teach":
            laps += time_panel(parameters["INPUT"])
            QgsProject.instance().clear()
            continue
        started = time.perf_counter()
        run(way, f"landgraph:{algorithm}", parameters)
        laps.append(time.perf_counter() - started)
        QgsProject.instance().clear()
    print(json.dumps(laps))
    plugin.unload()
    application.exitQgis()


if __name__ == "__main__":
    main(*sys.argv[1:])
