"""Timings through QGIS, and of the commands that work on finished maps."""

import subprocess
import zipfile
from pathlib import Path

import rasterio
from rasterio.windows import Window, subdivide

from benchmarks.measure import ROOT, command, mosaic
from scripts.package import build


def qgis(folder: Path) -> None:
    profile = folder / "profiles" / "default"
    with zipfile.ZipFile(build(folder)) as archive:
        archive.extractall(profile / "python" / "plugins")
    (profile / "QGIS").mkdir()
    (profile / "QGIS" / "QGIS3.ini").write_text("[PythonPlugins]\nlandgraph=true\n")
    small = []
    with rasterio.open(mosaic(folder, 9000)) as source:
        for number, window in enumerate(subdivide(Window(0, 0, 8192, 8192), 512, 512)[:200]):
            small.append(folder / f"tile-{number}.tif")
            place = {"width": 512, "height": 512, "transform": source.window_transform(window)}
            with rasterio.open(small[-1], "w", **source.profile | place) as tile:
                tile.write(source.read(window=window))
    same_area = mosaic(folder, round(512 * 200**0.5))
    script: list[str | Path] = [ROOT / "scripts" / "in-qgis", "python", ROOT / "benchmarks" / "in_qgis.py"]
    subprocess.run([*script, folder, mosaic(folder, 1500), same_area, *small], check=True, stderr=subprocess.DEVNULL)


def tools(folder: Path) -> None:
    for side in (1500, 9000):
        roads, confidence, vectors = (
            folder / f"{side}-{name}" for name in ("roads.tif", "confidence.tif", "roads.gpkg")
        )
        command("predict", "roads", mosaic(folder, side), "--out", roads, "--confidence", confidence)
        outputs = ("--report", folder / "report.html", "--disagreement", folder / "out.tif")
        costs = {
            "network": command("network", confidence, "--out", vectors),
            "assess against a raster": command("assess", confidence, roads, *outputs),
            "polygons": command("assess", roads, f"{vectors}|layername=surface", *outputs),
            "lines": command("assess", roads, f"{vectors}|layername=centrelines", *outputs),
        }
        print(f"{side} px square: " + "; ".join(f"{name} {cost.seconds:.1f} s" for name, cost in costs.items()))
