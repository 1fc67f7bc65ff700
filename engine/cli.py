"""The command line: a job's request as options, a progress bar, and refusals as one line."""

import argparse
import re
import signal
import sys
from collections.abc import Iterator, Sequence
from types import TracebackType
from typing import Any, Literal, NoReturn

from tqdm import tqdm

from engine import __version__, jobs
from engine.errors import OptionError, Refusal, without_secrets
from engine.jobs.job import Job, Parameter
from engine.memory import collect_seldom
from engine.progress import Progress


class Parser(argparse.ArgumentParser):
    """It only sorts words into fields. The request converts and checks them, and has the defaults."""

    def __init__(self, job: Job, prog: str) -> None:
        super().__init__(prog=prog, description=job.description)
        self.parameters = job.parameters
        self.scoped_by = {name: each.name for each in job.parameters for name in each.flag.scopes}
        for each in job.parameters:
            self._add(each)
        self.add_argument("--json", action="store_true", help="Print only the result, as JSON.")

    def _add(self, parameter: Parameter) -> None:
        parts, flag = parameter.parts, parameter.flag
        how: dict[str, Any] = {"help": parameter.description.replace("%", "%%"), "default": None}
        if not parameter.positional:
            how |= {"dest": parameter.name, "required": parameter.required}
        if bool in parts:
            how["action"] = argparse.BooleanOptionalAction if parameter.default is True else "store_true"
        else:
            how |= {"action": _Store, "metavar": flag.metavar}
            if Literal in parts:
                how["choices"] = [each for each in parts if isinstance(each, str)]
            if parameter.positional and not parameter.required:
                how["nargs"] = "?"
            if list in parts or dict in parts:
                how["nargs"] = 1 if flag.one_word else "+"
        self.add_argument(parameter.option, **how)

    def values(self, arguments: Sequence[str]) -> dict[str, Any]:
        given = vars(self.parse_intermixed_args(list(self._bound(arguments))))
        return {name: value for name, value in given.items() if value is not None}

    def _bound(self, arguments: Sequence[str]) -> Iterator[str]:
        """`--bands 3 2 1` as `--bands=3 --bands=2 --bands=1`. The first word may then be negative, too."""
        one_word, words = {each.option for each in self.parameters if each.flag.one_word}, list(arguments)
        while words:
            word = words.pop(0)
            if word not in one_word or not words:
                yield word
                continue
            yield f"{word}={words.pop(0)}"
            while words and re.fullmatch(r"[\d,]+", words[0]):
                yield f"{word}={words.pop(0)}"

    def error(self, message: str) -> NoReturn:
        raise OptionError(f"{message[0].upper()}{message[1:]}. See {self.prog} --help.")


class _Store(argparse.Action):
    """A list grows with each use. A scoped field goes to the last item before it or, ahead of any, to them all."""

    def __call__(self, parser: Any, given: argparse.Namespace, values: Any, option: str | None = None) -> None:
        fields = vars(given)
        if items := fields.get(parser.scoped_by.get(self.dest)):
            fields = items[-1] = items[-1] if isinstance(items[-1], dict) else {"source": items[-1]}
        fields[self.dest] = [*(fields.get(self.dest) or ()), *values] if isinstance(values, list) else values


class ConsoleProgress(Progress):
    """Notes on standard output and, in a terminal, a bar. Standard error is left for a refusal."""

    def __init__(self) -> None:
        self.bar = tqdm(total=1, disable=None, leave=False, bar_format="{l_bar}{bar}| {elapsed}<{remaining}{postfix}")

    def note(self, text: str) -> None:
        self.bar.write(without_secrets(text))
        sys.stdout.flush()

    def advance(self, done: float, detail: str = "") -> None:
        if not self.bar.disable:
            self.bar.set_postfix_str(detail, refresh=False)
            self.bar.update(min(done, 1) - self.bar.n)


class _BarOnly(Progress):
    """With --json, nothing else may be on standard output."""

    def __init__(self, whole: Progress) -> None:
        self.whole = whole

    def warn(self, text: str) -> None:
        tqdm.write(without_secrets(text), sys.stderr)

    def advance(self, done: float, detail: str = "") -> None:
        self.whole.advance(done, detail)


def execute(command: str, arguments: Sequence[str], progress: Progress, prog: str = "landgraph ") -> Any:
    job = jobs.load(command)
    values = Parser(job, prog + command).values(arguments)
    if not values.pop("json", False):
        return job(values, progress, as_flags=True)
    result = job(values, _BarOnly(progress), as_flags=True)
    progress.note(job.to_json(result))
    return result


def _hide_garbled_gdal_messages() -> None:
    """GDAL quotes the bytes of a damaged file, and rasterio's logger prints a traceback if they are not UTF-8."""

    def uncaught(kind: type[BaseException], error: BaseException, trace: TracebackType | None) -> None:
        if trace or kind is not UnicodeDecodeError:
            sys.__excepthook__(kind, error, trace)

    sys.excepthook = uncaught
    sys.unraisablehook = lambda lost: None if lost.exc_type is UnicodeDecodeError else sys.__unraisablehook__(lost)


def run(command: str, arguments: Sequence[str] | None = None, prog: str = "python -m engine.") -> None:
    """A command as a whole process."""
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    _hide_garbled_gdal_messages()
    collect_seldom()
    progress = ConsoleProgress()
    try:
        with progress.bar:
            execute(command, sys.argv[1:] if arguments is None else arguments, progress, prog)
    except Refusal as refusal:
        sys.exit(str(refusal))
    except KeyboardInterrupt:
        print("Stopped.", file=sys.stderr)
        sys.exit(130)


def main() -> None:
    """The `landgraph` command."""
    command, *arguments = sys.argv[1:] or ["--help"]
    if command == "--version":
        print(f"LandGraph {__version__}")
    elif command in ("-h", "--help"):
        print("usage: landgraph COMMAND ...\n\nEach command has its own --help.\n")
        for name in jobs.COMMANDS:
            print(f"  {name:12}{jobs.load(name).description.splitlines()[0]}")
    else:
        run(command, arguments, "landgraph ")
