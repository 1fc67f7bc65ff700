"""What every command shares: its options, a progress bar, and refusals as one line.

A command is a module with `job(arguments, progress)`, which imports the heavy libraries only after it has
read its arguments. The worker calls the same function.
"""

import argparse
import signal
import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NoReturn

from tqdm import tqdm

from engine.errors import Refusal, without_secrets
from engine.progress import Progress


class Parser(argparse.ArgumentParser):
    def __init__(self, command: str, description: str | None) -> None:
        super().__init__(prog=f"python -m engine.{command}", description=description)

    def error(self, message: str) -> NoReturn:
        raise Refusal(f"{message[0].upper()}{message[1:]}. See {self.prog} --help.")

    def add_device(self) -> None:
        self.add_argument("--device", default="auto", help="auto (a GPU if there is one), cpu, cuda, cuda:N or mps")

    def add_model(self) -> None:
        self.add_argument("--model", required=True, metavar="FILE", help="or landcover or roads, for a shipped one")

    def add_reading(self, action: type[argparse.Action] | str = "extend") -> None:
        """Options that override what a raster says of itself. Each gives a list."""
        add = self.add_argument
        add("--bands", type=band_numbers, nargs="+", action=action, metavar="R,G,B", help="which bands to use, from 1")
        add("--crs", nargs=1, action=action, help="the image's true coordinate system")
        add("--nodata", type=value_range, nargs=1, action=action, metavar="VALUE", help="its true no-data, or none")


def reading_options(given: Mapping[str, Any]) -> dict[str, Any]:
    """`ReadOptions` fields from what `add_reading` parsed."""
    bands = [band for group in given.get("bands") or () for band in group]
    return {"bands": bands or None, "crs": (given.get("crs") or [None])[-1], "nodata": given.get("nodata")}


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
    progress = ConsoleProgress()
    try:
        with progress.bar:
            job(sys.argv[1:], progress)
    except Refusal as refusal:
        sys.exit(str(refusal))
    except KeyboardInterrupt:
        print("Stopped.", file=sys.stderr)
        sys.exit(130)
