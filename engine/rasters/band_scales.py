"""Choosing the scale of each extra band, when a model is first trained on it."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from engine.rasters.bands import ExtraBand
from engine.rasters.imagery import Imagery
from engine.rasters.levels import Levels
from engine.rasters.options import ReadOptions


def with_scales(bands: Sequence[str], images: Iterable[tuple[str, ReadOptions]]) -> tuple[str, ...]:
    """A new model's bands. Each extra one that has no scale yet gets one that spans its values in all the images."""
    extras = [ExtraBand.parse(name) for name in bands[3:]]
    found: dict[int, list[float]] = {index: [] for index, each in enumerate(extras) if not each.limits}
    for source, options in images if found else ():
        with Imagery(source, options, bands, Levels()) as imagery:
            for index, limits in found.items():
                limits += _limits(imagery, 3 + index, extras[index])
    for index, limits in found.items():
        low, high = min(limits, default=0), max(limits, default=0)
        extras[index] = replace(extras[index], limits=(low, high) if high > low else (low - 1, high + 1))
    return (*bands[:3], *map(str, extras))


def _limits(imagery: Imagery, index: int, extra: ExtraBand) -> Sequence[float]:
    dataset, band = imagery.dataset, imagery.bands[index]
    if (described := extra.described_in(dataset)) and described[1].limits:
        return described[1].limits
    if dataset.dtypes[band - 1] == "uint8":
        low, high = 0, 255
    elif (values := imagery.sample(imagery.bands)[index]).size:
        low, high = np.percentile(values, (0.1, 99.9))
        low, high = low - 0.05 * (high - low), high + 0.05 * (high - low)
    else:
        return ()
    return [float(each * dataset.scales[band - 1] + dataset.offsets[band - 1]) for each in (low, high)]
