"""What every command shares: its options, a progress bar, and refusals as one line.

A command is a module with `job(arguments, progress)`, which imports the heavy libraries only after it has
read its arguments. The worker calls the same function.
"""

import argparse
import functools
import signal
import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NoReturn

from tqdm import tqdm

from engine.errors import OptionError, Refusal, without_secrets
from engine.memory import collect_seldom
from engine.progress import Progress
from engine.rasters.options import ReadOptions


class Parser(argparse.ArgumentParser):
    def __init__(self, command: str, description: str | None) -> None:
        super().__init__(prog=f"python -m engine.{command}", description=description)

    def error(self, message: str) -> NoReturn:
        raise OptionError(f"{message[0].upper()}{message[1:]}. See {self.prog} --help.")

    def add_device(self) -> None:
        self.add_argument("--device", default="auto", help="auto (a GPU if there is one), cpu, cuda, cuda:N or mps")

    def add_model(self) -> None:
        self.add_argument("--model", required=True, metavar="FILE", help="or landcover or roads, for a shipped one")

    def add_reading(self, action: type[argparse.Action] | str = "extend", prefix: str = "", bands: bool = True) -> None:
        """Options that override what a raster says of itself. Each gives a list."""
        add = functools.partial(self.add_argument, action=action, nargs=1)
        if bands:
            add("--bands", type=band_numbers, nargs="+", metavar="R,G,B", help="which bands to use, from 1")
        add(f"--{prefix}crs", metavar="CRS", help="the raster's true coordinate system")
        add(f"--{prefix}nodata", type=value_range, metavar="VALUE", help="the raster's true no-data, or none")


def reading_options(given: Mapping[str, Any], prefix: str = "") -> ReadOptions:
    """From what `add_reading` parsed."""
    bands = [band for group in given.get("bands") or () for band in group]
    crs = (given.get(f"{prefix}crs") or [None])[-1]
    return ReadOptions(bands or None, given.get("pixel_size"), crs, given.get(f"{prefix}nodata"))


def value_range(text: str) -> tuple[float, float]:
    """A number, or LOW:HIGH. 'none' is a range that holds nothing."""
    low, _, high = text.partition(":")
    return (1, -1) if text == "none" else (float(low), float(high or low))


def positive(text: str) -> float:
    if not 0 < float(text) < float("inf"):
        raise argparse.ArgumentTypeError(f"{text} is not a number above zero")
    return float(text)


def count(text: str) -> int:
    positive(text)
    return int(text)


def band_numbers(text: str) -> list[int]:
    return [int(number) for number in text.replace(",", " ").split()]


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


def run(job: Callable[[Sequence[str], Progress], object]) -> None:
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    collect_seldom()
    progress = ConsoleProgress()
    try:
        with progress.bar:
            job(sys.argv[1:], progress)
    except Refusal as refusal:
        sys.exit(str(refusal))
    except OSError as error:
        sys.exit(
            f"Cannot use {error.filename or 'a file'}: {error.strerror or error}. Check the path and its permissions."
        )
    except KeyboardInterrupt:
        print("Stopped.", file=sys.stderr)
        sys.exit(130)
