"""The Python front: a job as an ordinary function, with its request's fields as parameters."""

import inspect
import logging
from collections.abc import Callable
from typing import Any

from engine.errors import without_secrets
from engine.jobs.job import Arguments, Job, Result
from engine.progress import Progress

PROGRESS_HELP = "A function that gets the share done, from 0 to 1, or a Progress. It may raise Cancelled."

_log = logging.getLogger("landgraph")


class _Logged(Progress):
    def __init__(self, on_advance: Callable[[float], object] | None) -> None:
        self.on_advance = on_advance

    def note(self, text: str) -> None:
        _log.info(without_secrets(text))

    def warn(self, text: str) -> None:
        _log.warning(without_secrets(text))

    def advance(self, done: float, detail: str = "") -> None:
        if self.on_advance:
            self.on_advance(done)


def function(job: Job[Arguments, Result]) -> Callable[Arguments, Result]:
    def call(*arguments: Any, progress: Any = None, **keywords: Any) -> Result:
        values = signature.bind(*arguments, **keywords).arguments
        return job(values, progress if isinstance(progress, Progress) else _Logged(progress))

    kinds = {True: inspect.Parameter.POSITIONAL_OR_KEYWORD, False: inspect.Parameter.KEYWORD_ONLY}
    parameters = [inspect.Parameter(each.name, kinds[each.positional], default=each.default) for each in job.parameters]
    signature = inspect.Signature([*parameters, inspect.Parameter("progress", kinds[False], default=None)])
    helps = {each.name: each.description for each in job.parameters} | {"progress": PROGRESS_HELP}
    call.__doc__ = "\n".join([job.description, "", "Args:", *(f"    {name}: {text}" for name, text in helps.items())])
    call.__name__ = call.__qualname__ = job.run.__module__.rpartition(".")[2]
    call.__module__ = "landgraph"  # where pickle, and so multiprocessing, finds it
    call.__signature__ = signature  # type: ignore[attr-defined]
    return call
