"""Options that several jobs take. A request inherits those that it needs."""

from dataclasses import KW_ONLY, replace
from typing import Annotated, Any, TypeAlias

from pydantic import BeforeValidator

from engine import defaults
from engine.jobs.job import Request
from engine.options import Count, Flag, Many, Metres, Source, options
from engine.rasters.options import ReadOptions


def _band_numbers(value: Any) -> object:
    words = value if isinstance(value, list | tuple) else [value]
    return [number for word in words for number in str(word).replace(",", " ").split()]


def _value_range(value: Any) -> object:
    """A number, or LOW:HIGH. 'none' is a range that holds nothing."""
    if not isinstance(value, str):
        return value if isinstance(value, list | tuple) else (value, value)
    low, _, high = value.partition(":")
    return (1, -1) if value.casefold() == "none" else (low, high or low)


Bands: TypeAlias = Annotated[Many[Count], BeforeValidator(_band_numbers), Flag("R,G,B", one_word=True)]
Crs = Annotated[str, Flag("CRS")]
NoData: TypeAlias = Annotated[
    Many[Annotated[tuple[float, float], BeforeValidator(_value_range)]], Flag("VALUE", one_word=True)
]
ModelName: TypeAlias = Annotated[Source, Flag("MODEL")]


@options
class OnDevice(Request):
    _: KW_ONLY
    device: str = "auto"
    """auto (a GPU if there is one), cpu, cuda, cuda:N or mps."""


@options
class ChoosesTier(OnDevice):
    """For a job that knows its task."""

    _: KW_ONLY
    model: ModelName = defaults.SHIPPED
    """accurate, fast or a model file. shipped is accurate or, if its download cannot be had, fast."""


@options
class NamesModel(Request):
    """For a job that takes its task from the model."""

    _: KW_ONLY
    model: ModelName
    """A model file, or a shipped one such as roads:fast. landcover and roads are the default ones."""


@options
class RunsModel(NamesModel, OnDevice):
    _: KW_ONLY
    flips: bool = False
    """Average the four mirror images (test-time augmentation)."""


@options
class ReadsMap(Request):
    _: KW_ONLY
    crs: Crs | None = None
    """The raster's true coordinate system."""
    nodata: NoData | None = None
    """The raster's true no-data: a value, LOW:HIGH, or none."""

    @property
    def reading(self) -> ReadOptions:
        return ReadOptions(crs=self.crs, nodata=self.nodata)


@options
class ReadsBands(ReadsMap):
    _: KW_ONLY
    bands: Bands | None = None
    """Which bands to use, from 1."""

    @property
    def reading(self) -> ReadOptions:
        return replace(super().reading, bands=self.bands or None)


@options
class ReadsImagery(ReadsBands):
    _: KW_ONLY
    pixel_size: Metres | None = None
    """The image's true ground pixel size."""

    @property
    def reading(self) -> ReadOptions:
        return replace(super().reading, pixel_size_m=self.pixel_size)
