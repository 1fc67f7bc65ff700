"""Prediction through the command line: speed, where the time goes, and memory."""

import itertools
import time
from collections import defaultdict
from contextlib import closing
from pathlib import Path

import rasterio
import torch
from rasterio.windows import Window, subdivide
from torch.utils.flop_counter import FlopCounterMode

from benchmarks import yardstick
from benchmarks.measure import TASKS, best_seconds, command, mosaic, shipped
from engine.defaults import TIERS
from engine.inference.segmenter import Segmenter, load_segmenter
from engine.inference.stream import Stream
from engine.inference.tile_reader import read_tile
from engine.models import file as model_file
from engine.progress import Progress
from engine.rasters.imagery import Imagery
from engine.rasters.result import Legend, ResultWriter
from engine.runtimes.device import Device
from engine.runtimes.torch_runtime import TorchRuntime


def speed(folder: Path) -> None:
    image, paces = mosaic(folder, 9000), yardstick.megapixels_a_second()
    print("Yardstick: {:.2f} MP/s. In OpenVINO and int8: {:.2f} MP/s".format(*paces))
    for tier, task in itertools.product(TIERS, TASKS):
        options = ("--out", folder / "out.tif", "--device", "cpu", "--model", tier)
        cold = min(command("predict", task, mosaic(folder, 1500), *options).seconds for _ in range(2))
        cost = command("predict", task, image, *options)
        plain, tuned = (81 / cost.seconds / pace for pace in paces)
        print(
            f"{task}:{tier}, 81 MP, file to file: {cost.seconds:.1f} s, {plain:.1f} times the yardstick and "
            f"{tuned:.1f} times its int8; {cost.megabytes:.0f} MB at the peak; a 1500 px tile, cold: {cold:.1f} s"
        )


def batch(folder: Path) -> None:
    """The command line's. The same pixels, as one raster and as 196 files."""
    image, tiles = mosaic(folder, 14 * 512), folder / "tiles"
    tiles.mkdir()
    with rasterio.open(image) as whole:
        for number, window in enumerate(subdivide(Window(0, 0, *whole.shape), 512, 512)):
            profile = whole.profile | {"width": 512, "height": 512, "transform": whole.window_transform(window)}
            with rasterio.open(tiles / f"{number}.tif", "w", jpeg_quality=90, **profile) as tile:
                tile.write(whole.read(window=window))
    for tier, task in itertools.product(TIERS, TASKS):
        options = ("--device", "cpu", "--model", tier, "--out")
        one = command("predict", task, image, *options, folder / "out.tif").seconds
        many = command("predict", task, *tiles.iterdir(), *options, folder / f"{task}-{tier}").seconds
        print(f"{task}:{tier}: one raster {one:.1f} s, its tiles {many:.1f} s, which is {one / many:.2f} of the speed")


def stages(folder: Path) -> None:
    """One core, one stage at a time."""
    for tier, task in itertools.product(TIERS, TASKS):
        with FlopCounterMode(display=False) as counter:
            model_file.load(shipped(task, tier)).network(torch.zeros(1, 3, 512, 512))
        size = counter.get_total_flops() / 2e3 / 512**2
        segmenter = load_segmenter(shipped(task, tier), "cpu", Progress())
        laps = _time_stages(segmenter, mosaic(folder, 4608), folder / "stages.tif")
        times = ", ".join(f"{name} {seconds / 4608**2 * 1e9:.0f}" for name, seconds in laps.items())
        print(f"{task}:{tier}, {size:.1f} GMAC/MP, in ms/MP: {times}")


def _time_stages(segmenter: Segmenter, image: Path, out: Path) -> dict[str, float]:
    laps, clock = defaultdict[str, float](float), [time.perf_counter()]

    def lap(name: str) -> None:
        clock.append(time.perf_counter())
        laps[name] += clock[-1] - clock[-2]

    with Imagery(str(image)) as imagery, closing(ResultWriter(out, out, imagery.grid, Legend(""), {})) as writer:
        for tile in Stream(imagery, segmenter).tiling():
            pixels = read_tile(imagery, tile, segmenter.fill)
            lap("read")
            (logits,) = segmenter.runtime.logits(segmenter.packed([pixels]), threads=1)
            lap("network")
            block = segmenter.block(pixels, logits, ["classes"])
            lap("decode")
            writer.write(block.window, block.layers["classes"])
            lap("write")
        writer.finish()
        lap("write")
    return laps


def scale(folder: Path) -> None:
    for (tier, side), task in itertools.product((("fast", 6000), ("fast", 20000), ("accurate", 20000)), TASKS):
        arguments = (task, mosaic(folder, side), "--out", folder / "out.tif", "--device", "cpu", "--model", tier)
        (folder / "out.gpkg").unlink(missing_ok=True)
        both = command("predict", *arguments, "--vectors", folder / "out.gpkg")
        report = f"{task}:{tier}, {side} px square, with vectors: {both.seconds:.1f} s and {both.megabytes:.0f} MB"
        if tier == "fast":
            plain = command("predict", *arguments)
            report += f"; without: {plain.seconds:.1f} s and {plain.megabytes:.0f} MB"
        print(report)


def gpu(folder: Path) -> None:
    if not torch.cuda.is_available():
        print("Not measured: there is no CUDA GPU.")
        return
    for tier, task in itertools.product(TIERS, TASKS):
        runtime = TorchRuntime(model_file.load(shipped(task, tier)), Device("cuda"))
        frames = torch.randint(256, (16, 3, 1024, 1024), dtype=torch.uint8, device="cuda")
        with torch.inference_mode():
            seconds = best_seconds(lambda s=runtime, x=frames: s.output(x).logits.sum().item(), 20)  # type: ignore[misc]
        whole = command(
            "predict", task, mosaic(folder, 40000), "--out", folder / "out.tif", "--device", "cuda", "--model", tier
        ).seconds
        print(f"{task}:{tier} on {runtime}: {16 / seconds:.0f} frames of 1024 px a second")
        print(f"{task}:{tier}, 1,600 MP, file to file: {1600 / whole:.0f} MP/s")
