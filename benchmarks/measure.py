"""Clocks, and the rasters that are timed."""

import itertools
import os
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import psutil
import rasterio
from rasterio.transform import from_origin
from rasterio.windows import Window, subdivide

from engine import jobs
from engine.drawn_scene import draw_scene
from engine.models.catalogue import CATALOGUE
from engine.progress import Progress

ROOT = Path(__file__).resolve().parents[1]
DATA = Path(os.environ.get("LANDGRAPH_DATA", ROOT.parent / "shared" / "data"))
TASKS = ("landcover", "roads")


@dataclass(frozen=True)
class Cost:
    seconds: float
    megabytes: float


def best_seconds(work: Callable[[], object], times: int) -> float:
    """The best of several, after one to warm up."""
    work()
    laps = []
    for _ in range(times):
        started = time.perf_counter()
        work()
        laps.append(time.perf_counter() - started)
    return min(laps)


def job(name: str, **values: object) -> Any:
    """In this process, for its results rather than its cost."""
    return jobs.load(name)(values | {"overwrite": True}, Progress())


def command(name: str, *arguments: object) -> Cost:
    """The whole process, from its start to its end, with its peak resident memory sampled every 10 ms."""
    started, peak = time.perf_counter(), 0
    process = psutil.Popen([sys.executable, "-m", f"engine.{name}", *map(str, arguments)], stdout=subprocess.DEVNULL)
    while process.poll() is None:
        peak = max(peak, process.memory_info().rss)
        time.sleep(0.01)
    if process.returncode:
        sys.exit(f"engine.{name} failed")
    return Cost(time.perf_counter() - started, peak / 1e6)


def mosaic(folder: Path, side: int, pixel_m: float = 1.0) -> Path:
    """A tiled JPEG GeoTIFF, as orthophotos come, of real images if there are any and otherwise of a drawn one."""
    path = folder / f"mosaic-{side}-{pixel_m}.tif"
    if path.exists():
        return path
    sources = sorted(DATA.glob("massachusetts-roads/val/images/*.tif"))
    if not sources:
        print(f"There is no imagery in {DATA}, so a drawn scene is timed. Its vectors are simpler than real ones.")
        draw_scene(folder / "drawn.tif", 1500)
        sources = [folder / "drawn.tif"]
    step, patches = round(1280 / pixel_m / 256) * 256, []
    for source in sources:
        with rasterio.open(source) as image:
            patches.append(
                image.read(
                    window=Window(0, 0, 1280, 1280), out_shape=(step, step), resampling=rasterio.enums.Resampling.cubic
                )
            )
    profile = {"tiled": True, "compress": "jpeg", "photometric": "ycbcr", "jpeg_quality": 90}
    place = {"crs": "EPSG:26986", "transform": from_origin(200_000, 900_000, pixel_m, pixel_m)}
    with rasterio.open(path, "w", "GTiff", side, side, 3, dtype=np.uint8, **profile, **place) as out:
        for window, patch in zip(subdivide(Window(0, 0, side, side), step, step), itertools.cycle(patches)):
            out.write(patch[:, : window.height, : window.width], window=window)
    return path


def shipped(task: str, tier: str = "fast") -> Path:
    return CATALOGUE[f"{task}:{tier}"].path
