"""Threads for work that releases the interpreter lock, in bounded memory."""

import functools
import itertools
import os
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from typing import TypeVar

import psutil

from engine.errors import Cancelled
from engine.progress import Progress

Item = TypeVar("Item")
Result = TypeVar("Result")

MAX_THREADS = 4
"""Each thread holds a tile's worth of memory."""


def cores() -> int:
    """For one job. OMP_NUM_THREADS can say how many."""
    given = os.environ.get("OMP_NUM_THREADS", "")
    return (given.isdigit() and int(given)) or usable_cores()


@functools.cache
def usable_cores() -> int:
    """Those that this process may use, without hyperthreads."""
    allowed = os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else range(os.cpu_count() or 1)
    return min(len(allowed), psutil.cpu_count(logical=False) or len(allowed))


def ordered_map(
    work: Callable[[Item], Result],
    items: Iterable[Item],
    workers: int = min(MAX_THREADS, os.cpu_count() or 1),
    stop: Callable[[], object] = lambda: None,
) -> Generator[Result, None, None]:
    """Like `Executor.map`, which would take in all the items at once, but only just ahead of its consumer.

    `stop` is called at the end, before waiting for the work that is under way.
    """
    waiting = iter(items)
    pool = ThreadPoolExecutor(workers)
    try:
        running = deque(pool.submit(work, item) for item in itertools.islice(waiting, workers))
        while running:
            running.extend(pool.submit(work, item) for item in itertools.islice(waiting, 1))
            yield running.popleft().result()
    finally:
        stop()
        pool.shutdown(cancel_futures=True)


class Stoppable(Progress):
    stopped = False

    def advance(self, done: float, detail: str = "") -> None:
        if self.stopped:
            raise Cancelled


@contextmanager
def in_background(work: Callable[[Progress], None]) -> Iterator[Future[None]]:
    """Run `work` beside the block. It is stopped if the block fails, and its own failure is raised after it."""
    progress = Stoppable()
    with ThreadPoolExecutor(1) as pool:
        future = pool.submit(work, progress)
        try:
            yield future
            future.result()
        finally:
            progress.stopped = True
