"""A stream's blocks, written to result rasters as they come."""

import math
import time
from collections.abc import Mapping
from contextlib import ExitStack, closing
from pathlib import Path

from engine.inference.stream import Stream
from engine.progress import Progress
from engine.rasters.result import ResultWriter
from engine.tasks.task import Layer


def write_rasters(
    stream: Stream, paths: Mapping[Layer, Path], kept: Mapping[Layer, Path], tags: Mapping[str, str], progress: Progress
) -> None:
    """`kept` has the names by which the user knows the layers that are not only scratch."""
    grid, legends = stream.imagery.grid.cropped(stream.window), stream.segmenters[0].task.legends(stream.card)
    with ExitStack() as stack:
        writers = {}
        for layer, path in paths.items():
            shown_as = kept.get(layer) or kept.get("classes", path)
            writer = ResultWriter(path, shown_as, grid, legends[layer], tags, kept=layer in kept)
            writers[layer] = stack.enter_context(closing(writer))
        started, mapped, estimated = time.monotonic(), False, False
        for blocks, done in stack.enter_context(closing(stream.blocks(paths.keys()))):
            for block in blocks:
                for layer, writer in writers.items():
                    writer.write(stream.within(block), block.layers[layer])
                mapped = True
            if not estimated and blocks and (elapsed := time.monotonic() - started) > 2 and done < 1:
                progress.note(f"About {_duration(elapsed * (1 - done) / done)} left.")
                estimated = True
            progress.advance(0.97 * done)
        if not mapped:
            progress.warn("Every pixel is no-data, and so is the result.")
        for writer in writers.values():
            writer.finish()
        progress.advance(1)


def _duration(seconds: float) -> str:
    if seconds < 100:
        return f"{math.ceil(seconds)} s"
    return f"{seconds / 60:.0f} minutes" if seconds < 7200 else f"{seconds / 3600:.1f} hours"
