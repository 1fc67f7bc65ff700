"""Each job is one function from a typed request to a typed result.

The command line, the worker and the `landgraph` package are fronts on these. A job's module imports the heavy
libraries inside its function, so that help and a refused option come at once.
"""

import importlib
from typing import TYPE_CHECKING

from engine.errors import OptionError

if TYPE_CHECKING:
    from engine.jobs.job import Job

COMMANDS = (
    "predict",
    "network",
    "footprints",
    "zones",
    "sample",
    "change",
    "assess",
    "train",
    "evaluate",
    "relabel",
    "export",
    "download",
    "check",
    "demo",
)
"""Each is a module here that has a `JOB`."""


def load(command: str) -> "Job":
    if command not in COMMANDS:
        raise OptionError(f"There is no command '{command}'. Choose one of {', '.join(COMMANDS)}.")
    return importlib.import_module(f"engine.jobs.{command}").JOB
