"""Running the engine's commands in warm worker processes. `engine/worker.py` has the protocol."""

from __future__ import annotations

import atexit
import contextlib
import glob
import json
import os
import queue
import re
import shutil
import subprocess  # nosec B404
import threading
import time
from collections.abc import Mapping
from typing import Any

from qgis.core import QgsProcessingException, QgsProcessingFeedback

from . import overwriting, processes
from .install import environment
from .resources import ROOT, tr

REUSE_SECONDS = 540
"""A little under the time after which an idle worker ends itself."""
EXIT_SECONDS = 0.3
BOOTSTRAP = "import sys; sys.path[0] = sys.argv[1]; from engine.worker import main; main()"


class Cancelled(Exception):
    pass


class Unopenable(QgsProcessingException):
    """The engine's GDAL cannot open a raster, which QGIS's may."""


class Worker:
    def __init__(self, python: str) -> None:
        self.python, self.network, self.last_used = python, processes.network_variables(), time.monotonic()
        try:
            self.process = processes.start([python, "-c", BOOTSTRAP, str(ROOT)])
        except OSError as error:
            message = tr("Cannot start the engine's Python, {python}: {cause}. Check it in LandGraph's settings.")
            raise QgsProcessingException(message.format(python=python, cause=error.strerror)) from None
        self.scratch: str | None = None
        """How its hidden folders' names begin. Ours may be the process id of a launcher, as on Windows."""
        self.replies: queue.Queue[str | None] = queue.Queue()
        self.errors: queue.Queue[str | None] = queue.Queue()
        processes.forward(self.process.stdout, self.replies)
        processes.forward(self.process.stderr, self.errors)

    def serves(self, python: str) -> bool:
        fresh = self.process.poll() is None and time.monotonic() - self.last_used < REUSE_SECONDS
        return fresh and (self.python, self.network) == (python, processes.network_variables())

    def run(self, command: str, request: Mapping[str, Any], feedback: QgsProcessingFeedback, grace: float) -> Any:
        consent = overwriting.current.get() or overwriting.Consent()
        given = {name: value for name, value in request.items() if value is not None}
        self.send(command=command, request={"overwrite": consent.to_all, **given}, confirmed=consent.paths)
        deadline = None
        while True:
            if feedback.isCanceled() and deadline is None:
                self.send(cancel=True)
                deadline = time.monotonic() + grace
            if deadline and time.monotonic() > deadline:
                self.send(exit=True)  # killing a launcher need not end the engine behind it
                self.stop(EXIT_SECONDS)
                raise Cancelled
            try:
                line = self.replies.get(timeout=processes.POLL_SECONDS)
            except queue.Empty:
                continue
            if line is None:
                raise self._died()
            # A wrapper script or a site hook may print before the worker starts.
            reply: dict[str, Any] = json.loads(line) if line.startswith('{"') else {"progress": 0}
            if "note" in reply:
                feedback.pushInfo(reply["note"])
            elif "warning" in reply:
                feedback.pushWarning(reply["warning"])
            elif "progress" in reply:
                feedback.setProgress(100 * reply["progress"])
            elif "scratch" in reply:
                self.scratch = reply["scratch"]
            else:
                self.last_used = time.monotonic()
                if "would_replace" in reply:
                    consent.obtain(*reply["would_replace"])
                    return self.run(command, request, feedback, grace)
                return _outcome(reply, feedback)

    def stop(self, patience: float = 2) -> None:
        with contextlib.suppress(OSError):
            if self.process.stdin:
                self.process.stdin.close()
        try:
            self.process.wait(patience)
        except subprocess.TimeoutExpired:
            self.process.kill()
            self.process.wait()

    def send(self, **message: object) -> None:
        # If the worker has died, the end of its replies says so.
        with contextlib.suppress(OSError, ValueError):
            print(json.dumps(message), file=self.process.stdin, flush=True)

    def _died(self) -> QgsProcessingException:
        self.stop()
        last = ""
        with contextlib.suppress(queue.Empty):
            while (line := self.errors.get(timeout=1)) is not None:
                last = re.sub(r"\S*://\S*", "…", line.strip()) or last  # an address may hold a password
        message = tr(
            "The engine stopped unexpectedly ({cause}). If memory ran out, close other programs and run it again. "
            "Otherwise repair the engine in LandGraph's settings."
        )
        return QgsProcessingException(message.format(cause=last or f"exit code {self.process.returncode}"))


def _outcome(reply: dict[str, Any], feedback: QgsProcessingFeedback) -> Any:
    if "cancelled" in reply:
        raise Cancelled
    if "refusal" in reply:
        raise (Unopenable if reply["error"] == "RasterOpenError" else QgsProcessingException)(reply["refusal"])
    if "failure" in reply:
        feedback.pushDebugInfo(reply["failure"])
        cause = reply["failure"].strip().splitlines()[-1]
        raise QgsProcessingException(
            tr("The engine failed: {cause}. Please report it, with this log.").format(cause=cause)
        )
    return reply["result"]


_lock = threading.Lock()
_idle: list[Worker] = []
_busy: set[Worker] = set()


def run(
    command: str,
    request: Mapping[str, Any],
    feedback: QgsProcessingFeedback,
    python: str | None = None,
    grace: float = 1.2,
) -> Any:
    """Run a job on the warm worker, or on a new one if that is busy. Cancel kills it after `grace` seconds.

    `request` has the fields of the job's request in `engine/jobs`, where None means the default. The result's fields
    come back.
    """
    python = python or environment.engine_python()
    with _lock:
        worker = _idle.pop() if _idle else None
    if worker and not worker.serves(python):
        worker.stop()
        worker = None
    worker = worker or Worker(python)
    _busy.add(worker)
    began = time.monotonic()
    try:
        return worker.run(command, request, feedback, grace)
    finally:
        _busy.discard(worker)
        with _lock:
            # One that did not give its final reply may still be at work.
            keep = not _idle and worker.last_used >= began and worker.process.poll() is None
            if keep:
                _idle.append(worker)
        if not keep:
            worker.stop()
            if worker.scratch:
                _remove_scratch(worker.scratch, request)


def _remove_scratch(prefix: str, request: Mapping[str, Any]) -> None:
    """A killed worker leaves its hidden folders beside its outputs."""
    paths = (each for each in request.values() if isinstance(each, str))
    for folder in {os.path.dirname(path) for path in paths if os.path.isabs(path)}:
        for scratch in glob.glob(glob.escape(os.path.join(folder, prefix)) + "*"):
            shutil.rmtree(scratch, ignore_errors=True)


def warm_up() -> None:
    """Start loading the engine, while the user is still filling in a dialog."""
    with _lock, contextlib.suppress(QgsProcessingException):
        if not _idle and not _busy:
            _idle.append(Worker(environment.engine_python()))
            _idle[0].send(preload=True)


def is_using(python: str) -> bool:
    return any(worker.python == python for worker in list(_busy))


def shut_down(*, busy_too: bool = True) -> None:
    with _lock:
        workers = [*_idle, *(_busy if busy_too else ())]
        _idle.clear()
    for worker in workers:
        worker.stop()


atexit.register(shut_down)
