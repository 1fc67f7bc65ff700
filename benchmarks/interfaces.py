"""Every feature through QGIS and the command line, small and large."""

import json
import statistics
import subprocess
import zipfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal

import rasterio
from rasterio.windows import Window, subdivide

from benchmarks.measure import ROOT, TASKS, command, mosaic
from benchmarks.tile_server import LATENCY_SECONDS, ZOOM_17_PIXEL, serving_tiles
from scripts.package import build

Job = tuple[Literal["click", "batch", "web", "qgis_process", "teach"], str, dict[str, Any]]
"""How it is run, the algorithm, and its parameters."""

TEMPORARY = {"OUTPUT": "TEMPORARY_OUTPUT"}
SIDES = (1500, 9000)


def qgis(folder: Path) -> None:
    tile, small = mosaic(folder, 1500), _small_tiles(folder, 200)
    same_area = mosaic(folder, round(512 * len(small) ** 0.5))
    for task in TASKS:
        fast = {"MODEL": "fast"}
        jobs: list[Job] = [("click", task, {"INPUT": tile, "MODEL": "accurate", **TEMPORARY})] * 3
        jobs += [("click", task, {"INPUT": tile, **fast, **TEMPORARY})] * 5
        jobs.append(("qgis_process", task, {"INPUT": tile, "OUTPUT": folder / "out.tif", **fast}))
        jobs += [("batch", task, {"INPUT": each, "OUTPUT": f"{each}.out.tif", **fast}) for each in (same_area, *small)]
        laps = in_qgis(folder, jobs)
        warm, (cold, one), many = statistics.median(laps[3:8]), laps[8:10], sum(laps[10:])
        print(f"{task}:accurate, a 1500 px tile: {statistics.median(laps[:3]):.2f} s warm, click to layer")
        print(f"{task}:fast, that tile: {warm:.2f} s warm; {cold:.1f} s through qgis_process")
        print(f"{task}:fast, {len(small)} tiles of 512 px: {many:.1f} s, {one / many:.2f} times as fast as one raster")


def tools(folder: Path) -> None:
    for side in SIDES:
        jobs = _features(folder, side)
        cold = {name: command(*arguments).seconds for name, (arguments, _, _) in jobs.items()}
        clicks: list[Job] = [("click", algorithm, given | TEMPORARY) for _, algorithm, given in jobs.values()]
        warm_up: Job = (
            "click",
            "roads",
            {"INPUT": mosaic(folder, SIDES[0]), "VECTORS": folder / "o.gpkg", **TEMPORARY},
        )
        for name, seconds in zip(jobs, in_qgis(folder, [warm_up, *clicks])[1:], strict=True):
            print(f"{side} px, {name}: {cold[name]:.1f} s on the command line, {seconds:.1f} s in QGIS")


def web(folder: Path) -> None:
    print(f"An XYZ layer from a server on this machine that takes {LATENCY_SECONDS * 1000:.0f} ms over each tile")
    with serving_tiles(mosaic(folder, 9000)) as address:
        for side in SIDES:
            jobs: list[Job] = [("click", "roads", {"INPUT": mosaic(folder, SIDES[0]), **TEMPORARY})]
            # Land cover reads the next zoom level, where the same number of pixels covers half the width.
            for task, width in zip(TASKS, (side * ZOOM_17_PIXEL / 2, side * ZOOM_17_PIXEL), strict=True):
                extent = f"0,{width},{5e6},{5e6 + width} [EPSG:3857]"
                jobs.append(("web", task, {"INPUT": f"type=xyz&zmax=18&url={address}", "EXTENT": extent, **TEMPORARY}))
            laps = zip(TASKS, in_qgis(folder, jobs)[1:], strict=True)
            print(f"{side} px: " + "; ".join(f"{task} {seconds:.1f} s" for task, seconds in laps))


def _features(folder: Path, side: int) -> dict[str, tuple[list[Any], str, dict[str, Any]]]:
    """Each one's command, and its algorithm and parameters. Later ones read what earlier ones write."""
    image, fine = mosaic(folder, side), mosaic(folder, side, 0.2)
    cover, roads, confidence, out = (folder / f"{side}-{name}.tif" for name in ("cover", "roads", "confidence", "out"))
    polygons, network = (f"{each}.gpkg" for each in (cover, roads))
    areas, lines = f"{polygons}|layername=landcover", f"{network}|layername=centrelines"
    vectors = {"INPUT": image, "VECTORS": folder / f"{side}.gpkg"}
    report = ["--report", folder / "report.html", "--disagreement", out]
    shown = {"DISAGREEMENT": "TEMPORARY_OUTPUT"}
    teach = ["--image", image, "--labels", areas, "--field", "name", "--minutes", 0.5, "--out", folder / str(side)]
    return {
        "land cover at 0.2 m": (["predict", "landcover", fine, "--out", out], "landcover", {"INPUT": fine}),
        "roads at 0.2 m": (["predict", "roads", fine, "--out", out], "roads", {"INPUT": fine}),
        "land cover with polygons": (
            ["predict", "landcover", image, "--out", cover, "--vectors", polygons], "landcover", vectors
        ),
        "roads with their network": (
            ["predict", "roads", image, "--out", roads, "--confidence", confidence, "--vectors", network],
            "roads",
            vectors,
        ),
        "a network from a map": (["network", confidence, "--out", f"{out}.gpkg"], "roadnetwork", {"INPUT": confidence}),
        "accuracy against a raster": (
            ["assess", confidence, roads, *report],
            "accuracy",
            {"INPUT": confidence, "REFERENCE_RASTER": roads, **shown},
        ),
        "accuracy against polygons": (
            ["assess", cover, areas, "--field", "name", *report],
            "accuracy",
            {"INPUT": cover, "REFERENCE": areas, "FIELD": "name", **shown},
        ),
        "accuracy against lines": (
            ["assess", roads, lines, *report], "accuracy", {"INPUT": roads, "REFERENCE": lines, **shown}
        ),
        "teaching from those polygons": (
            ["train", "--model", "gib-rss", *teach],
            "train",
            {"INPUT": [image], "LABELS": areas, "FIELD": "name", "MINUTES": 0.5},
        ),
    }  # fmt: skip


def _small_tiles(folder: Path, count: int) -> list[Path]:
    paths = [folder / f"tile-{number}.tif" for number in range(count)]
    with rasterio.open(mosaic(folder, 9000)) as source:
        for path, window in zip(paths, subdivide(Window(0, 0, 8192, 8192), 512, 512), strict=False):
            place = {"width": 512, "height": 512, "transform": source.window_transform(window)}
            with rasterio.open(path, "w", **source.profile | place) as tile:
                tile.write(source.read(window=window))
    return paths


def in_qgis(folder: Path, jobs: Sequence[Job]) -> list[float]:
    """Each job's seconds, in one QGIS with the packaged plugin."""
    profile = folder / "profiles" / "default"
    if not profile.exists():
        with zipfile.ZipFile(build(folder)) as archive:
            archive.extractall(profile / "python" / "plugins")
        (profile / "QGIS").mkdir()
        (profile / "QGIS" / "QGIS3.ini").write_text("[PythonPlugins]\nlandgraph=true\n")
    (folder / "jobs.json").write_text(json.dumps(jobs, default=str))
    script: list[str | Path] = [ROOT / "scripts" / "in-qgis", "python", ROOT / "benchmarks" / "in_qgis.py"]
    done = subprocess.run([*script, folder, folder / "jobs.json"], capture_output=True, text=True)
    if done.returncode:
        raise SystemExit(done.stderr)
    return json.loads(done.stdout)
