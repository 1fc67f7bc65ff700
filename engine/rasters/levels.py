"""What is decided once for a whole raster, from a sample of its values, so that all of its parts are read alike."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray
from rasterio.windows import Window

from engine.errors import InputError
from engine.rasters.bands import ExtraBand
from engine.rasters.elevation import is_elevation
from engine.rasters.exposure import Exposure, decide_exposure
from engine.rasters.scaling import Scaling, decide_scaling
from engine.rasters.stored_bands import Stored, StoredBands

CORNER = 12
"""A corner of this many pixels a side, all pure black or all pure white, shows that there is a collar."""
CHIP_TAG = "LANDGRAPH_CHIP"
"""Marks a piece of a raster that was saved as the networks see it, and must not be corrected again."""


@dataclass(frozen=True)
class Levels:
    scaling: Scaling | None = None
    """Of the colours. None where they are 8-bit."""
    extra_scalings: tuple[Scaling | None, ...] = ()
    exposure: Exposure | None = None
    alpha_is_transparency: bool = True
    collars: tuple[int, ...] = ()
    """The black or white that surrounds the image, in a file that marks no no-data at all."""


def decide_levels(stored: StoredBands, extras: Sequence[ExtraBand], *, may_be_elevation: bool) -> Levels:
    dataset = stored.dataset
    is_8_bit = stored.palette is not None or all(dataset.dtypes[band - 1] == "uint8" for band in stored.bands[:3])
    sample = stored.sample(step=4 if is_8_bit else 1)
    if may_be_elevation and stored.palette is None and is_elevation(dataset, sample.values[0]):
        raise InputError(
            f"{dataset.name} looks like an elevation model or other measurements, and not like a photo. "
            "Choose aerial imagery or, if this is a grey photo, name its band with --bands 1."
        )
    transparent = _is_transparency(sample)
    values = shown_values(sample)
    gains, offsets = (tuple(each[band - 1] for band in stored.bands) for each in (dataset.scales, dataset.offsets))
    scaling = None if is_8_bit else decide_scaling(values[:3], gains[:3], offsets[:3])
    extra_scalings = tuple(
        _extra_scaling(stored, index, extra, values[index], scaling) for index, extra in enumerate(extras, 3)
    )
    levels = Levels(scaling, extra_scalings, alpha_is_transparency=transparent)
    if CHIP_TAG in dataset.tags():
        return levels
    marked = stored.marks_nodata or (stored.alpha and transparent) or stored.palette is not None
    colours = to_pixels(stored, levels, values[:, :: 1 if is_8_bit else 4])[:3]
    return replace(levels, exposure=decide_exposure(colours), collars=() if marked else _corner_colours(stored))


def to_pixels(stored: StoredBands, levels: Levels, values: NDArray) -> NDArray[np.uint8]:
    """Stored values as 8 bits. They may be changed in place."""
    if stored.palette is not None:
        colours = stored.palette[:3].take(values[0], axis=1, mode="clip")
    else:
        colours = _scaled(values[:3], levels.scaling)
    if levels.exposure:
        levels.exposure.apply(colours)
    extras = [_scaled(band[None], each) for band, each in zip(values[3:], levels.extra_scalings, strict=True)]
    return np.concatenate([colours, *extras]) if extras else colours


def shown_values(sample: Stored) -> NDArray:
    """Without what is black or transparent."""
    shown = sample.values[:3].any(0)
    if sample.alpha is not None and _is_transparency(sample):
        shown &= sample.alpha > 0
    return sample.values.compress(shown, 1)


def _scaled(values: NDArray, scaling: Scaling | None) -> NDArray[np.uint8]:
    return scaling.apply(values) if scaling else values.astype(np.uint8, copy=False)


def _is_transparency(sample: Stored) -> bool:
    """Transparency is one value nearly wherever it is not zero. Near-infrared is not."""
    shown = np.zeros(0) if sample.alpha is None else sample.alpha[sample.alpha > 0]
    return not shown.size or bool((shown == shown.max()).mean() > 0.5)


def _extra_scaling(
    stored: StoredBands, index: int, extra: ExtraBand, sample: NDArray, colours: Scaling | None
) -> Scaling | None:
    dataset, band = stored.dataset, stored.bands[index]
    gain, offset, is_8_bit = dataset.scales[band - 1], dataset.offsets[band - 1], dataset.dtypes[band - 1] == "uint8"
    if not extra.limits:
        colours = colours or Scaling((1.0,), (0.0,), 0, 255)
        own = set(colours.gains) != {1}
        return replace(colours, gains=(gain if own else 1.0,), offsets=(offset if own else 0.0,))
    if extra.described_in(dataset) == (band, extra) and is_8_bit:
        return None
    (low, high), values = extra.limits, sample * gain + offset
    outside = values.size and ((values < low) | (values > high)).mean() > 0.9
    if outside or (values.size and is_8_bit and 255 * abs(gain) < (high - low) / 4):
        raise InputError(
            f"Band {band} of {dataset.name} runs from {values.min():.6g} to {values.max():.6g}, and the model learned "
            f"it from {low:.6g} to {high:.6g}. Give it in the same units, or train on imagery like this."
        )
    return Scaling((gain,), (offset,), low, high)


def _corner_colours(stored: StoredBands) -> tuple[int, ...]:
    height, width = stored.dataset.shape
    if min(height, width) < CORNER:
        return ()
    places = itertools.product((0, width - CORNER), (0, height - CORNER))
    corners = [stored.read(Window(*place, CORNER, CORNER)).values[:3] for place in places]
    white = 65535 if corners[0].dtype == np.uint16 else 255
    return tuple(colour for colour in (0, white) if any((corner == colour).all() for corner in corners))
