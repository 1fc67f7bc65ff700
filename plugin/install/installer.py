"""Building a new environment beside the one in use, and switching to it only once it has passed its test."""

from __future__ import annotations

import queue
import re
import shutil
import sys
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

from qgis.core import QgsProcessingException, QgsProcessingFeedback, QgsProcessingMultiStepFeedback
from qgis.PyQt.QtCore import QLockFile

from .. import client, processes, settings
from ..resources import tr
from . import environment, uv

PYTHON = "3.12"
TESTED_TORCH = "torch<2.14"
CPU_GIGABYTES, CUDA_GIGABYTES = 3, 12


def install(wheels: Path | None, gpu: bool, feedback: QgsProcessingFeedback) -> tuple[str, str]:
    """Returns the new Python, and the device on which it passed."""
    uv.this_machine()
    home = environment.environments_folder()
    home.mkdir(parents=True, exist_ok=True)
    lock = QLockFile(str(settings.profile_folder() / "setup.lock"))
    lock.setStaleLockTime(0)
    if not lock.tryLock(0):
        raise QgsProcessingException(tr("The engine is already being set up. Wait for that to end."))
    try:
        _remove_unused()
        _check_space(home, gpu and bool(shutil.which("nvidia-smi")))
        folder = Path(tempfile.mkdtemp(prefix="env-", dir=home))
        steps = QgsProcessingMultiStepFeedback(10, feedback)
        _build(folder, wheels, gpu, steps)
        steps.setCurrentStep(9)
        steps.pushInfo(tr("Testing the engine."))
        python = str(environment.python_in(folder))
        report = client.run("check", ["--device=cpu"], steps, python)
        environment.switch_to(folder)
        if gpu and (shutil.which("nvidia-smi") or sys.platform == "darwin"):
            # After the switch: a driver that needs fixing should not cost the download.
            report = client.run("check", [f"--device={settings.device()}"], steps, python)
        return python, report["device"]
    finally:
        client.shut_down(busy_too=False)
        _remove_unused()
        lock.unlock()


def _remove_unused() -> None:
    current = environment.installed()
    for folder in environment.environments_folder().glob("env-*"):
        if not (current and folder == current[0]) and not client.is_using(str(environment.python_in(folder))):
            shutil.rmtree(folder, ignore_errors=True)


def _check_space(folder: Path, cuda: bool) -> None:
    needed, free = CUDA_GIGABYTES if cuda else CPU_GIGABYTES, shutil.disk_usage(folder).free / 1e9
    if free < needed:
        message = tr("The engine needs {needed} GB in {folder}, where {free:.1f} GB is free. Make room, and try again.")
        raise QgsProcessingException(message.format(needed=needed, folder=folder, free=free))


def _build(folder: Path, wheels: Path | None, gpu: bool, steps: QgsProcessingMultiStepFeedback) -> None:
    if wheels:
        torch = sorted(wheels.glob("torch-*-cp3*.whl"))
        if not torch:
            raise QgsProcessingException(
                tr("{folder} has no wheel of torch. Choose the folder of wheels.").format(folder=wheels)
            )
        python = "3." + re.findall(r"-cp3(\d+)", torch[-1].name)[0]
        shared, source = ["--offline"], ["--no-index", "--find-links", str(wheels)]
    else:
        # uv's own Python, as one on the machine may be QGIS's, or be for another processor.
        python, shared = PYTHON, ["--managed-python"]
        source = ["--torch-backend", "auto" if gpu else "cpu", TESTED_TORCH]
    program = uv.locate(wheels, steps)
    shared += ["--no-config", "--no-progress", "--color", "never"]
    variables = {
        "UV_PYTHON_INSTALL_DIR": str(settings.profile_folder() / "python"),
        # On the environment's disk, where files are linked rather than copied. It goes with a failed attempt.
        "UV_CACHE_DIR": str(folder.with_name(f"{folder.name}-cache")),
        **processes.certificate_variables(),
    }
    steps.setCurrentStep(1)
    steps.pushInfo(tr("Making a Python environment in {folder}.").format(folder=folder))
    _run([program, "venv", *shared, "--no-project", "--python", python, str(folder)], variables, steps)
    steps.pushInfo(tr("Installing PyTorch and the other libraries. This can take several minutes."))
    target = ["--python", str(environment.python_in(folder)), "--only-binary", ":all:", "--compile-bytecode"]
    _run([program, "pip", "install", *shared, *target, *source, *environment.requirements()], variables, steps)


def _run(command: Sequence[str], variables: Mapping[str, str], steps: QgsProcessingMultiStepFeedback) -> None:
    lines: queue.Queue[str | None] = queue.Queue()
    said: list[str] = []
    with processes.start(command, variables) as process:
        processes.forward(process.stderr, lines)
        while True:
            if steps.isCanceled():
                process.kill()
                raise client.Cancelled
            try:
                line = lines.get(timeout=processes.POLL_SECONDS)
            except queue.Empty:
                continue
            if line is None:
                break
            said.append(re.sub(r"(?<=://)[^/\s]*@", "", line.strip()))
            steps.pushConsoleInfo(said[-1])
            begun, ended = (sum(each.startswith(word) for each in said) for word in ("Downloading", "Downloaded"))
            steps.setCurrentStep(2 + 6 * ended // max(begun, ended, 1))
    if process.returncode:
        message = tr("The set-up failed, and nothing was changed. Fix this and run it again: {cause}")
        raise QgsProcessingException(message.format(cause=" ".join(said[-4:])))
