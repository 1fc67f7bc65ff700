"""The warm engine that the plugin talks to: the jobs, over JSON lines.

In:  {"command": "predict", "request": the request's fields, "confirmed": paths that the user agreed to replace}.
     {"cancel": true} asks the job to stop, and {"exit": true} ends the process at once.
     {"preload": true} loads the libraries ahead of a job, and gets no reply.
Out: first {"scratch": how the names of its hidden folders begin}. For each job,
     any number of {"note": text}, {"warning": text} and {"progress": 0 to 1}, and then one of
     {"result": the result's fields}, {"refusal": text, "error": its class's name}, {"cancelled": true}
     and {"failure": traceback}. A refusal that consent would lift has "would_replace": [path, problem].

It ends when its input closes, which happens however its parent ends, or after a long idle time.
"""

import contextlib
import importlib
import json
import os
import queue
import sys
import threading
import time
import traceback
from pathlib import Path
from typing import TYPE_CHECKING, Any, TextIO

from engine import jobs
from engine.errors import Cancelled, MissingDependencyError, OverwriteError, Refusal, without_secrets
from engine.files import overwriting, scratch_prefix
from engine.memory import collect_seldom
from engine.progress import Progress

if TYPE_CHECKING:
    from engine.jobs.job import Job

PLUGINS_OWN = ("copy", "preview")
"""Jobs that are no commands."""
REPAIR = "Set up or repair the engine in LandGraph's settings."
IDLE_SECONDS = 600
GRACE_SECONDS = 5


class Channel(Progress):
    def __init__(self, requests: TextIO, replies: TextIO) -> None:
        self.requests, self.replies = requests, replies
        self.jobs: queue.Queue[dict[str, Any] | None] = queue.Queue()
        self.cancelled = threading.Event()

    def listen(self) -> None:
        for line in self.requests:
            message = json.loads(line)
            if message.get("exit"):
                os._exit(1)
            if message.get("cancel"):
                self.cancelled.set()
            else:
                self.cancelled.clear()
                self.jobs.put(message)
        self.cancelled.set()
        self.jobs.put(None)
        # A job that is stuck, on a dead server say, must not outlive QGIS.
        time.sleep(GRACE_SECONDS)
        os._exit(1)

    def send(self, **message: object) -> None:
        try:
            print(json.dumps(message), file=self.replies, flush=True)
        except OSError:
            self.cancelled.set()

    def note(self, text: str) -> None:
        self.send(note=without_secrets(text))

    def warn(self, text: str) -> None:
        self.send(warning=without_secrets(text))

    def advance(self, done: float, detail: str = "") -> None:
        if self.cancelled.is_set():
            raise Cancelled
        self.send(progress=done)


def serve(channel: Channel) -> None:
    while True:
        try:
            request = channel.jobs.get(timeout=IDLE_SECONDS)
        except queue.Empty:
            return
        if request is None:
            return
        if request.get("preload"):
            with contextlib.suppress(Exception):  # the job that follows reports it
                jobs.load("predict")
                importlib.import_module("engine.inference.prediction")
                importlib.import_module("engine.runtimes.choice").preload()
            continue
        try:
            job = _load(request["command"])
            with overwriting(*map(Path, request.get("confirmed", ()))):
                channel.send(result=json.loads(job.to_json(job(request["request"], channel))))
        except OverwriteError as kept:
            channel.send(refusal=str(kept), error=type(kept).__name__, would_replace=[str(kept.path), kept.problem])
        except Refusal as refusal:
            channel.send(refusal=str(refusal), error=type(refusal).__name__)
        except ImportError as error:
            cause = f"{sys.executable} cannot run the engine: {error}. {REPAIR}"
            channel.send(refusal=cause, error=MissingDependencyError.__name__)
        except Cancelled:
            channel.send(cancelled=True)
        except Exception:
            channel.send(failure=without_secrets(traceback.format_exc()))


def _load(command: str) -> "Job":
    return importlib.import_module(f"engine.jobs.{command}").JOB if command in PLUGINS_OWN else jobs.load(command)


def main() -> None:
    # The protocol gets private copies of the pipes: libraries print to standard output, and on Windows
    # loading one hangs while a thread waits on standard input.
    requests, replies = os.fdopen(os.dup(0), encoding="utf-8"), os.fdopen(os.dup(1), "w", encoding="utf-8")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    collect_seldom()
    channel = Channel(requests, replies)
    channel.send(scratch=scratch_prefix())
    threading.Thread(target=channel.listen, daemon=True).start()
    serve(channel)
    sys.stderr.flush()
    os._exit(0)  # the listener may be blocked on the pipe


if __name__ == "__main__":
    main()
