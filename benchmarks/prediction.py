"""Prediction through the command line: speed, where the time goes, and memory."""

import itertools
import time
from collections import Counter
from contextlib import closing
from pathlib import Path

import torch
from torch.utils.flop_counter import FlopCounterMode

from benchmarks import yardstick
from benchmarks.measure import TASKS, best_seconds, command, mosaic, shipped
from engine.defaults import TIERS
from engine.inference.segmenter import Segmenter
from engine.inference.stream import Stream
from engine.inference.tile_reader import read_tile
from engine.models import file as model_file
from engine.rasters.imagery import Imagery
from engine.rasters.result import Legend, ResultWriter
from engine.runtimes.device import Device
from engine.runtimes.torch_runtime import TorchRuntime


def speed(folder: Path) -> None:
    image, pace = mosaic(folder, 9000), yardstick.megapixels_a_second()
    print(f"Yardstick: {pace:.2f} MP/s")
    for tier, task in itertools.product(TIERS, TASKS):
        options = ("--out", folder / "out.tif", "--device", "cpu", "--model", tier)
        cost = command("predict", task, image, *options)
        seconds, rate = cost.seconds, 81 / cost.seconds
        print(f"{task}:{tier}, 81 MP, file to file: {seconds:.1f} s, {rate / pace:.1f} times the yardstick")
        cold = command("predict", task, mosaic(folder, 1500), *options).seconds
        print(f"{task}:{tier}: {cost.megabytes:.0f} MB at the peak; a 1500 px tile, cold: {cold:.1f} s")


def stages(folder: Path) -> None:
    """One core, one stage at a time."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    square = torch.randn(2048, 2048)
    peak = 2048**3 / best_seconds(lambda: square @ square, 3) / 1e9
    print(f"Matrix multiply on one core: {peak:.0f} GMAC/s")
    for task in TASKS:
        runtime = TorchRuntime(model_file.load(shipped(task)), Device("cpu"))
        with FlopCounterMode(display=False) as counter:
            model_file.load(shipped(task)).network(torch.zeros(1, 3, 512, 512))
        size = counter.get_total_flops() / 2e3 / 512**2
        laps, seen = _time_stages(runtime, mosaic(folder, 4608), folder / "out.tif")
        shares = ", ".join(f"{name} {seconds / laps.total():.0%}" for name, seconds in laps.items())
        print(f"{task}: {shares}; {size:.1f} GMAC/MP, at {size * seen / laps['network'] / peak:.0%} of that rate")
    torch.set_num_threads(threads)


def _time_stages(runtime: TorchRuntime, image: Path, out: Path) -> tuple[Counter[str], float]:
    segmenter = Segmenter(runtime)
    laps: Counter[str] = Counter()
    clock, seen = [time.perf_counter()], 0.0

    def lap(name: str) -> None:
        clock.append(time.perf_counter())
        laps[name] += round(1e6 * (clock[-1] - clock[-2]))

    runtime.network.register_forward_pre_hook(lambda *_: lap("normalise"))
    runtime.network.register_forward_hook(lambda *_: lap("network"))
    with Imagery(str(image)) as imagery, closing(ResultWriter(out, out, imagery.grid, Legend(""), {})) as writer:
        for tile in Stream(imagery, segmenter).tiling():
            pixels = read_tile(imagery, tile, segmenter.fill)
            lap("read")
            (block,) = segmenter.segment([pixels], ["classes"])
            lap("upsample")
            writer.write(block.window, block.layers["classes"])
            lap("write")
            seen += tile.rows.size * tile.columns.size
        writer.finish()
        lap("write")
    return laps, seen


def scale(folder: Path) -> None:
    for task in TASKS:
        peaks = []
        for side in (6000, 20000):
            arguments = (task, mosaic(folder, side), "--out", folder / "out.tif", "--device", "cpu", "--model=fast")
            (folder / "out.gpkg").unlink(missing_ok=True)
            plain, both = (
                command("predict", *arguments),
                command("predict", *arguments, "--vectors", folder / "out.gpkg"),
            )
            peaks.append(both.megabytes)
            print(
                f"{task}, {side} px square: {plain.seconds:.1f} s and {plain.megabytes:.0f} MB; "
                f"with vectors {both.seconds / plain.seconds - 1:+.0%} and {both.megabytes:.0f} MB"
            )
        print(f"{task}: memory with vectors grows {peaks[1] / peaks[0]:.2f} times")


def gpu(folder: Path) -> None:
    if not torch.cuda.is_available():
        print("Not measured: there is no CUDA GPU.")
        return
    for task in TASKS:
        runtime = TorchRuntime(model_file.load(shipped(task)), Device("cuda"))
        frames = torch.randint(256, (16, 3, 1024, 1024), dtype=torch.uint8, device="cuda")
        with torch.inference_mode():
            seconds = best_seconds(lambda s=runtime, x=frames: s.logits(x).sum().item(), 20)  # type: ignore[misc]
        whole = command("predict", task, mosaic(folder, 40000), "--out", folder / "out.tif", "--device", "cuda").seconds
        print(f"{task} on {runtime}: {16 / seconds:.0f} frames of 1024 px a second")
        print(f"{task}, 1,600 MP, file to file: {1600 / whole:.0f} MP/s")
