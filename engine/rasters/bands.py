"""Which of a raster's bands are red, green and blue, and which are a model's others."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from numpy.typing import NDArray
from rasterio.enums import ColorInterp
from rasterio.io import DatasetReader

from engine.errors import InputError
from engine.rasters.band_order import is_red_first
from engine.rasters.names import words_in

COLOURS = ("red", "green", "blue")
NAME_THE_BANDS = "with --bands R,G,B, in QGIS under 'Red, green and blue bands', or as \"bands\" in a classes.json"
_SHORT_NAMES = {"r": "red", "g": "green", "b": "blue", "n": "other", "b04": "red", "b03": "green", "b02": "blue"}
_OTHER_BANDS = {"infrared", "infra", "nir", "ir", "edge", "rededge", "coastal", "deep", "swir", "thermal", "ndvi"}
_WAVELENGTHS_NM = {"red": (620, 690), "green": (530, 580), "blue": (450, 510)}
_EXTRA_BAND = re.compile(r"band (\d+)(?: from (\S+) to (\S+))?")


@dataclass(frozen=True)
class ExtraBand:
    """A band besides the colours. A model lists it as 'band 4 from 395 to 435'."""

    number: int
    limits: tuple[float, float] | None = None
    """The values that become 0 and 255. A format 1 model has none, and takes the colours' stretch."""

    @staticmethod
    def parse(name: str) -> "ExtraBand":
        if not (found := _EXTRA_BAND.fullmatch(name)):
            raise InputError(f"The model asks for '{name}', which is not a band such as 'band 4'. Train it again.")
        return ExtraBand(int(found[1]), (float(found[2]), float(found[3])) if found[2] else None)

    def __str__(self) -> str:
        return f"band {self.number}" + (" from {:.8g} to {:.8g}".format(*self.limits) if self.limits else "")

    def described_in(self, dataset: DatasetReader) -> "tuple[int, ExtraBand] | None":
        """Its place and its scale in a training chip, which holds it as 8 bits already."""
        for place, name in enumerate(dataset.descriptions, 1):
            if _EXTRA_BAND.fullmatch(name or "") and (stored := ExtraBand.parse(name)).number == self.number:
                return place, stored
        return None


def choose_bands(
    dataset: DatasetReader,
    chosen: Sequence[int] | None,
    wanted: Sequence[str],
    sample: Callable[[Sequence[int]], NDArray],
) -> tuple[int, ...]:
    """A band number for each of a model's bands. `sample` gives [bands, pixels] of valid values."""
    if any(kind.startswith("complex") for kind in dataset.dtypes):
        raise InputError(f"{dataset.name} holds complex numbers, as radar does. Choose an optical image.")
    extra = tuple((each.described_in(dataset) or (each.number,))[0] for each in map(ExtraBand.parse, wanted[3:]))
    colours = tuple(chosen or _colour_bands(dataset, extra, sample))
    bands = {1: colours * 3 + extra, 3: colours + extra}.get(len(colours), colours)
    if len(bands) != len(wanted):
        raise InputError(
            f"The model takes {len(wanted)} bands ({', '.join(wanted)}). Name that many, or one grey band."
        )
    for band in bands:
        if not 1 <= band <= dataset.count:
            raise InputError(f"{dataset.name} has no band {band}. Choose bands from 1 to {dataset.count}.")
    return bands


def _colour_bands(
    dataset: DatasetReader, extra: Sequence[int], sample: Callable[[Sequence[int]], NDArray]
) -> tuple[int, ...]:
    named = [_meaning(description or "") for description in dataset.descriptions]
    measured = [_colour_at(_wavelength_nm(dataset, band)) for band in dataset.indexes]
    tagged = [_meaning(interpretation.name) for interpretation in dataset.colorinterp]
    # Tags come last, because GDAL tags any three 8-bit bands as red, green and blue unasked.
    for meanings in (named, measured, tagged):
        if len(set(meanings)) == 1:
            continue  # a word in every band's name is of the file, as in 'Green Bay' or 'RGB NIR ortho'
        if all(colour in meanings for colour in COLOURS):
            return tuple(meanings.index(colour) + 1 for colour in COLOURS)
        if dataset.count >= 3 and any(said not in (None, own) for said, own in zip(meanings, COLOURS, strict=False)):
            raise InputError(
                f"{dataset.name} is a false-colour image, without all of red, green and blue, and the model needs "
                f"true colour. Choose a true-colour image, or name the bands to use anyway {NAME_THE_BANDS}."
            )
    others = {*extra, *(band for band, tag in enumerate(dataset.colorinterp, 1) if tag == ColorInterp.alpha)}
    left = [band for band in dataset.indexes if band not in others or band <= 3]
    if len(left) < 3:
        return (1,)
    if len(left) == 3 or (len(left) == 4 and (dataset.dtypes[0] == "uint8" or is_red_first(sample(left)))):
        return 1, 2, 3
    raise InputError(
        f"{dataset.name} has {dataset.count} bands, and does not say which are red, green and blue. Name them "
        f"{NAME_THE_BANDS}. Satellites often have 3,2,1 of four bands and 5,3,2 of eight, and aerial photos 1,2,3."
    )


def _meaning(description: str) -> str | None:
    if short := _SHORT_NAMES.get(description.strip().lower()):
        return short
    words = words_in(description)
    return "other" if words & _OTHER_BANDS else next((colour for colour in COLOURS if colour in words), None)


def _wavelength_nm(dataset: DatasetReader, band: int) -> float | None:
    """From GDAL's own item, ENVI's, or a name such as '660 nm'."""
    tags = {key.lower(): text for key, text in (dataset.tags(band) | dataset.tags(band, "IMAGERY")).items()}
    in_name = re.search(r"(?i)[\d.]+(?= ?n(m|anomet))", dataset.descriptions[band - 1] or "")
    text = tags.get("central_wavelength_um") or tags.get("wavelength") or (in_name[0] if in_name else "")
    number = re.match(r"\d*\.?\d+", text.strip())
    return float(number[0]) * (1000 if float(number[0]) < 100 else 1) if number else None


def _colour_at(nanometres: float | None) -> str | None:
    if nanometres is None:
        return None
    return next((colour for colour, (low, high) in _WAVELENGTHS_NM.items() if low <= nanometres <= high), "other")
