"""Typed options. A field's type is its limits, its value its default, and its docstring its help."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, TypeAlias, TypeVar, dataclass_transform

import pydantic
from pydantic import BeforeValidator, Field, PlainValidator

T = TypeVar("T")


@dataclass_transform(frozen_default=True)
def options(cls: type[T]) -> type[T]:
    """A frozen dataclass that checks its values. On the command line, fields after `_: KW_ONLY` are flags."""
    config = pydantic.ConfigDict(extra="forbid", use_attribute_docstrings=True, arbitrary_types_allowed=True)
    return pydantic.dataclasses.dataclass(cls, frozen=True, config=config)  # type: ignore[return-value]


@dataclass(frozen=True)
class Flag:
    """How a field is typed on the command line. It goes in the field's `Annotated`."""

    metavar: str | None = None
    name: str | None = None
    """If it is not the field's own."""
    default: object = None
    """For the help, where the field's None stands for a default that is kept elsewhere."""
    one_word: bool = False
    """A list that takes one word and any whole numbers after it, so that it never swallows a file name."""
    scopes: tuple[str, ...] = ()
    """Fields that, when typed after an item of this list, are for that item alone."""


def _path_text(value: object) -> str:
    # Not pydantic's str, which refuses a file name that is not Unicode.
    if not isinstance(value, str | os.PathLike) or not os.fspath(value):
        raise ValueError("Input should be a path")
    return os.path.expanduser(value)


def _listed(value: object) -> object:
    alone = isinstance(value, str | Mapping) or not isinstance(value, Iterable)
    return [value] if alone else value


def _assignments(value: Any) -> object:
    if isinstance(value, Mapping):
        return value
    words = [value] if isinstance(value, str) else value
    if not isinstance(words, list | tuple) or not all(isinstance(word, str) and "=" in word for word in words):
        raise ValueError("Input should be NAME=VALUE")
    return dict(word.rsplit("=", 1) for word in words)


if TYPE_CHECKING:
    # A job gets the first type. `Any` lets a caller give the other forms that are converted to it.
    Source: TypeAlias = str | Any
    File: TypeAlias = Path | Any
    Many: TypeAlias = list[T] | Any
    Named: TypeAlias = dict[str, T] | Any
else:
    Source = Annotated[str, PlainValidator(_path_text), Flag("FILE")]
    """Something to read, as text: a path, an address, or `file|layername=name`."""
    File = Annotated[Path, PlainValidator(lambda value: Path(_path_text(value))), Flag("FILE")]
    """A file or a folder, given as text or as a `Path`."""
    Many = Annotated[list[T], BeforeValidator(_listed)]
    """A list, of which a single item may stand alone."""
    Named = Annotated[dict[str, T], BeforeValidator(_assignments)]
    """Values by name, or words of the form NAME=VALUE."""

Positive = Annotated[float, Field(gt=0, allow_inf_nan=False)]
Count = Annotated[int, Field(gt=0), Flag("N")]
Share = Annotated[float, Field(ge=0, le=1), Flag("SHARE")]
Metres = Annotated[Positive, Flag("METRES")]
Seed = Annotated[int, Field(ge=0, lt=2**63), Flag("N")]
Folder: TypeAlias = Annotated[File, Flag("DIR")]
GeoTiff: TypeAlias = Annotated[File, Flag("X.tif")]
GeoPackage: TypeAlias = Annotated[File, Flag("X.gpkg")]


def first_problem(error: pydantic.ValidationError) -> tuple[tuple[int | str, ...], str]:
    """Where the first fault is, and what it is, in lower case and with no full stop."""
    first = error.errors()[0]
    text = first["msg"].removeprefix("Value error, ").rstrip(".")
    if text.startswith("Input should"):
        text = f"{first['input']!r:.60} {text.removeprefix('Input ').partition(', unable to')[0]}"
    else:
        text = text[0].lower() + text[1:]
    return first["loc"], text
