"""Which of a raster's bands are red, green and blue."""

import re
from collections.abc import Sequence

from rasterio.io import DatasetReader

from engine.errors import InputError

COLOURS = ("red", "green", "blue")
_SHORT_NAMES = {"r": "red", "g": "green", "b": "blue", "n": "other", "b04": "red", "b03": "green", "b02": "blue"}
_OTHER_BANDS = {"infrared", "infra", "nir", "ir", "edge", "coastal", "deep"}


def choose_bands(dataset: DatasetReader, chosen: Sequence[int] | None, wanted: Sequence[str]) -> tuple[int, ...]:
    """A band number for each of a model's bands, which are red, green, blue and then any 'band N'."""
    named = dataset.descriptions
    extra = tuple(named.index(name) + 1 if name in named else int(name.split()[-1]) for name in wanted[3:])
    if not chosen:
        bands = _colour_bands(dataset) + extra
    else:
        bands = tuple(chosen) * 3 + extra if len(chosen) == 1 else tuple(chosen)
    if len(bands) != len(wanted):
        raise InputError(
            f"The model takes {len(wanted)} bands ({', '.join(wanted)}). Name that many, or one grey band."
        )
    for band in bands:
        if not 1 <= band <= dataset.count:
            raise InputError(f"{dataset.name} has no band {band}. Choose bands from 1 to {dataset.count}.")
        if dataset.dtypes[band - 1].startswith("complex"):
            raise InputError(f"{dataset.name} holds complex numbers, as radar does. Choose an optical image.")
    return bands


def _colour_bands(dataset: DatasetReader) -> tuple[int, ...]:
    named = [_meaning(description or "") for description in dataset.descriptions]
    tagged = [_meaning(interpretation.name) for interpretation in dataset.colorinterp]
    # Names come first, because GDAL tags any three 8-bit bands as red, green and blue unasked.
    for meanings in (named, tagged):
        if all(colour in meanings for colour in COLOURS):
            return tuple(meanings.index(colour) + 1 for colour in COLOURS)
        if {"red", "green", "other"} <= set(meanings):
            raise InputError(
                f"{dataset.name} is a false-colour image with no blue band, and the model needs true colour. "
                "Choose a true-colour image, or name the bands to use them anyway."
            )
    return (1, 2, 3) if dataset.count >= 3 else (1, 1, 1)


def _meaning(description: str) -> str | None:
    if short := _SHORT_NAMES.get(description.strip().lower()):
        return short
    words = set(re.findall("[a-z]+", re.sub("(?<=[a-z])(?=[A-Z])", " ", description).lower()))
    return "other" if words & _OTHER_BANDS else next((colour for colour in COLOURS if colour in words), None)
