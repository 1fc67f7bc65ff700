"""What a front knows of a job: its parameters, how to run it, and its result as JSON."""

import dataclasses
import inspect
import json
import os
from collections.abc import Callable, Iterator, Mapping
from dataclasses import KW_ONLY, dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, Generic, ParamSpec, TypeVar, get_args, get_origin

from pydantic import ValidationError

from engine.errors import MissingDependencyError, OptionError, Refusal
from engine.files import overwriting
from engine.options import Flag, first_problem, options
from engine.progress import Progress

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")
DLL_NOT_LOADED = (126, 1114)
"""Windows' errors for a library whose runtime is missing, or too old."""


@options
class Request:
    """A subclass's docstring is its command's description."""

    _: KW_ONLY
    overwrite: bool = False
    """Let outputs replace files and layers that LandGraph did not make, or that were edited."""
    if TYPE_CHECKING:  # the keyword that each function of the Python API takes besides its request's fields
        progress: Progress | Callable[[float], object] | None = None


@dataclass(frozen=True)
class Parameter:
    name: str
    annotation: Any
    default: Any
    """`inspect.Parameter.empty` if it is required."""
    positional: bool
    help: str

    @property
    def required(self) -> bool:
        return self.default is inspect.Parameter.empty

    @property
    def parts(self) -> list[Any]:
        """The types and markers that its annotation is made of, from the inside out."""
        return list(_parts(self.annotation))

    @property
    def flag(self) -> Flag:
        return next((each for each in reversed(self.parts) if isinstance(each, Flag)), Flag())

    @property
    def option(self) -> str:
        """Its name on the command line."""
        return self.name if self.positional else f"--{self.flag.name or self.name.replace('_', '-')}"

    @property
    def description(self) -> str:
        default = self.flag.default if self.default is None else self.default
        if self.required or default is None or default is False:
            return self.help
        return f"{self.help} Default: {f'{default:g}' if isinstance(default, float) else default}."


def _parts(annotation: Any) -> Iterator[Any]:
    for each in get_args(annotation):
        yield from _parts(each)
    yield get_origin(annotation) or annotation


@dataclass(frozen=True)
class Job(Generic[Arguments, Result]):
    request: Callable[Arguments, Request]
    run: Callable[[Any, Progress], Result]
    inline: str | None = None
    """A field of the result whose own fields stand at the top level of the JSON."""

    @property
    def description(self) -> str:
        return inspect.cleandoc(self.request.__doc__ or "")

    @cached_property
    def parameters(self) -> list[Parameter]:
        """The request's own first, and then those that it shares with others."""
        kind: Any = self.request
        owners: dict[str, Any] = {}
        for base in kind.__mro__:
            for name in inspect.get_annotations(base):
                owners.setdefault(name, base)
        fields = {each.name: each for each in dataclasses.fields(kind)}
        return [
            Parameter(
                name,
                fields[name].type,
                inspect.Parameter.empty if fields[name].default is dataclasses.MISSING else fields[name].default,
                not fields[name].kw_only,
                " ".join((owner.__pydantic_fields__[name].description or "").split()),
            )
            for name, owner in owners.items()
            if name in fields
        ]

    def __call__(self, values: Mapping[str, Any], progress: Progress, *, as_flags: bool = False) -> Result:
        """Every front comes through here. `as_flags` has a refusal name an option as the command line does."""
        try:
            request = self.request(**values)  # type: ignore[call-arg]
        except ValidationError as error:
            place, problem = first_problem(error)
            names = {each.name: each.option for each in self.parameters if as_flags}
            where = names.get(str(place[0]), place[0]) if place else "options"
            raise OptionError(f"Wrong {where}: {problem}.") from None
        try:
            with overwriting(request.overwrite):
                return self.run(request, progress)
        except OSError as error:
            if getattr(error, "winerror", None) in DLL_NOT_LOADED:
                raise MissingDependencyError(
                    f"A library did not load: {error.strerror} PyTorch needs Microsoft's Visual C++ runtime. "
                    "Install or update it from https://aka.ms/vs/17/release/vc_redist.x64.exe."
                ) from error
            raise Refusal(
                f"Cannot use {error.filename or 'a file'}: {error.strerror or error}. "
                "Check the path and its permissions."
            ) from error

    def to_json(self, result: Any) -> str:
        fields = dataclasses.asdict(result)
        if self.inline:
            fields = (fields.pop(self.inline) or {}) | fields
        return json.dumps(fields, default=_plain)


def _plain(value: Any) -> object:
    return os.fspath(value) if isinstance(value, os.PathLike) else value.tolist()  # NumPy's numbers and arrays
