"""A run's folder may hold the user's own files too, under the same names. None of them is lost."""

import os
from itertools import count
from pathlib import Path

from engine.errors import OutputError, OverwriteError
from engine.files import check_outputs, check_replaceable
from engine.training.plan import CHECKPOINT_FILE, LOG_FILE, MODEL_FILE, PLAN_FILE

REPORT_FILES = ("report.html", "curves.svg", "samples.png")
OWN_DATASET = "your-labels"


def prepare_to_start(out: Path) -> None:
    if any((out / name).exists() for name in (MODEL_FILE, CHECKPOINT_FILE)):
        raise OutputError(f"{out} already holds a run. Choose another folder, or add --resume to go on with it.")
    check_outputs([out / name for name in (PLAN_FILE, LOG_FILE, *REPORT_FILES)], [])
    if (out / LOG_FILE).exists():  # the run would add to it
        (out / LOG_FILE).unlink()


def keep_edited_reports(out: Path) -> None:
    """A report that was edited, or that an older version left unsealed, stays under another name."""
    for name in REPORT_FILES:
        try:
            check_replaceable(out / name)
        except OverwriteError:
            (out / name).rename(_unused(out / f"earlier-{name}"))


def own_dataset_in(out: Path) -> Path:
    """A new folder, for the dataset that is cut from the user's images."""
    return _unused(out.resolve() / OWN_DATASET)


def _unused(path: Path) -> Path:
    names = (path if number == 1 else path.with_stem(f"{path.stem}-{number}") for number in count(1))
    return next(each for each in names if not os.path.lexists(each))
