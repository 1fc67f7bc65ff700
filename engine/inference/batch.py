"""Many rasters in a row. Small ones go side by side, a core to each, as one of them cannot keep the cores busy."""

import contextvars
import itertools
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import replace

from engine.errors import BatchError, Refusal
from engine.inference.prediction import Mapped, Prediction, predict, segmenters_for
from engine.inference.stream import tiles_at_once
from engine.parallel import Stoppable, ordered_map
from engine.progress import Progress, Stage

SMALL_BYTES = 8 << 20


class _Deferred(Stoppable):
    """Keeps what a job says, so that the log has each image's lines together."""

    def __init__(self, whole: Progress) -> None:
        self.whole, self.lines = whole, list[tuple[Callable[[str], None], str]]()

    def note(self, text: str) -> None:
        self.lines.append((self.whole.note, text))

    def warn(self, text: str) -> None:
        self.lines.append((self.whole.warn, text))


def predict_each(jobs: Sequence[Prediction], progress: Progress) -> list[Mapped]:
    """A bad image does not stop the rest."""
    mapped, failures = [], []
    for job, outcome in zip(jobs, _outcomes(jobs, progress), strict=True):
        if isinstance(outcome, Mapped):
            mapped.append(outcome)
        else:
            failures.append(f"{job.image}: {outcome}")
            progress.warn(f"Skipped {failures[-1]}")
    if failures:
        raise BatchError(f"{len(failures)} of {len(jobs)} images were not mapped. The first: {failures[0]}")
    return mapped


def _outcomes(jobs: Sequence[Prediction], progress: Progress) -> Iterator[Mapped | Refusal]:
    done = 0
    for small, group in itertools.groupby(jobs, _is_small):
        waiting = list(group)
        if small and len(waiting) >= tiles_at_once() > 1:
            share = Stage(progress, done / len(jobs), (done + len(waiting)) / len(jobs))
            yield from _side_by_side(waiting, share)
        else:
            for number, job in enumerate(waiting, done):
                yield _outcome(job, Stage(progress, number / len(jobs), (number + 1) / len(jobs)))
        done += len(waiting)


def _side_by_side(jobs: list[Prediction], progress: Progress) -> Iterator[Mapped | Refusal]:
    segmenters_for(jobs[0].task, jobs[0].model, jobs[0].device, progress)  # or each thread would load the model
    logs, context = [_Deferred(progress) for _ in jobs], contextvars.copy_context()

    def work(number: int) -> Mapped | Refusal:
        return context.copy().run(_outcome, replace(jobs[number], cores=1), logs[number])

    def stop() -> None:
        for log in logs:
            log.stopped = True

    with closing(ordered_map(work, range(len(jobs)), tiles_at_once(), stop)) as outcomes:
        for number, outcome in enumerate(outcomes):
            for say, text in logs[number].lines:
                say(text)
            progress.advance((number + 1) / len(jobs))
            yield outcome


def _outcome(job: Prediction, progress: Progress) -> Mapped | Refusal:
    try:
        return predict(job, progress)
    except Refusal as refusal:
        return refusal


def _is_small(job: Prediction) -> bool:
    is_own_file = os.path.isfile(job.image) and not job.image.lower().endswith((".vrt", ".xml"))
    return is_own_file and not job.scheduler and os.path.getsize(job.image) <= SMALL_BYTES
