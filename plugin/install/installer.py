"""Building a new environment beside the one in use, and switching to it only once it has passed its test."""

from __future__ import annotations

import queue
import re
import shutil
import sys
import uuid
from collections.abc import Mapping, Sequence
from pathlib import Path

from qgis.core import QgsProcessingException, QgsProcessingFeedback, QgsProcessingMultiStepFeedback
from qgis.PyQt.QtCore import QLockFile

from .. import client, processes, settings
from ..resources import tr
from . import environment, torch_builds, uv, windows

PYTHON = "3.12"
TESTED_TORCH = "torch<2.14"
CPU_GIGABYTES, CUDA_GIGABYTES = 3, 12


def install(wheels: Path | None, gpu: bool, feedback: QgsProcessingFeedback) -> tuple[str, str]:
    """Returns the new Python, and the device on which it passed."""
    uv.this_machine()
    if windows.is_here():
        windows.check_visual_cpp()
    home = environment.environments_folder()
    for each in (home, settings.profile_folder()):
        each.mkdir(parents=True, exist_ok=True)
    lock = QLockFile(str(settings.profile_folder() / "setup.lock"))
    lock.setStaleLockTime(0)
    if not lock.tryLock(0):
        raise QgsProcessingException(tr("The engine is already being set up. Wait for that to end."))
    try:
        _remove_unused()
        build = torch_builds.choose(gpu, feedback)
        _check_space(home, build != torch_builds.CPU)
        folder = home / f"env-{uuid.uuid4().hex[:5]}"
        steps = QgsProcessingMultiStepFeedback(10, feedback)
        _build(folder, wheels, build, steps)
        steps.setCurrentStep(9)
        python = str(environment.python_in(folder))
        if wheels:
            _take_weights(wheels, python, steps)
        steps.pushInfo(tr("Testing the engine."))  # which downloads DINOv2, or says why it cannot
        report = client.run("check", {"device": "cpu"}, steps, python)
        environment.switch_to(folder)
        if build != torch_builds.CPU or (gpu and sys.platform == "darwin"):
            # After the switch: a driver that needs fixing should not cost the download.
            report = client.run("check", {"device": settings.device()}, steps, python)
        return python, report["device"]
    finally:
        client.shut_down(busy_too=False)
        _remove_unused()
        lock.unlock()


def _take_weights(wheels: Path, python: str, feedback: QgsProcessingFeedback) -> None:
    try:
        client.run("download", {"carried": str(wheels)}, feedback, python)
    except QgsProcessingException as error:
        feedback.pushWarning(f"{error} " + tr("The fast models work without it."))


def _remove_unused() -> None:
    current = environment.installed()
    homes = {environment.environments_folder(), settings.profile_folder() / "environments"}  # 0.1's, on Windows too
    for folder in (each for home in homes for each in home.glob("env-*")):
        if not (current and folder == current[0]) and not client.is_using(str(environment.python_in(folder))):
            shutil.rmtree(windows.extended(folder), ignore_errors=True)


def _check_space(folder: Path, cuda: bool) -> None:
    needed, free = CUDA_GIGABYTES if cuda else CPU_GIGABYTES, shutil.disk_usage(folder).free / 1e9
    if free < needed:
        message = tr("The engine needs {needed} GB in {folder}, where {free:.1f} GB is free. Make room, and try again.")
        raise QgsProcessingException(message.format(needed=needed, folder=folder, free=free))


def _build(folder: Path, wheels: Path | None, build: str, steps: QgsProcessingMultiStepFeedback) -> None:
    torch = sorted(wheels.glob("torch-*-cp3*.whl")) if wheels else []
    if wheels and not torch:
        raise QgsProcessingException(
            tr("{folder} has no wheel of torch. Choose the folder of wheels.").format(folder=wheels)
        )
    program = [uv.locate(wheels, steps), "--no-config", "--no-progress", "--color", "never"]
    # On the environment's disk, where files are linked rather than copied. It goes with a failed attempt.
    variables = {"UV_CACHE_DIR": str(folder.with_name(f"{folder.name}-cache"))}
    steps.setCurrentStep(1)
    if wheels:
        program.append("--offline")
        python, source = "3." + re.findall(r"-cp3(\d+)", torch[-1].name)[0], ["--no-index", "--find-links", str(wheels)]
    else:
        python, source = _own_python(program, variables, steps), ["--torch-backend", build, TESTED_TORCH]
    steps.pushInfo(tr("Making a Python environment in {folder}.").format(folder=folder))
    _run([*program, "venv", "--no-project", "--python", python, str(folder)], variables, steps)
    steps.pushInfo(tr("Installing PyTorch and the other libraries. This can take several minutes."))
    target = ["--python", str(environment.python_in(folder)), "--only-binary", ":all:", "--compile-bytecode"]
    _run([*program, "pip", "install", *target, *source, *environment.requirements()], variables, steps)


def _own_python(program: Sequence[str], variables: Mapping[str, str], steps: QgsProcessingMultiStepFeedback) -> str:
    """uv's own Python, as one on the machine may be QGIS's, or be for another processor.

    uv's last step is a link to it, which OneDrive's Files On-Demand can forbid. Named by its path, it needs none.
    """
    home = environment.environments_folder() / "python"

    def unpacked() -> list[Path]:
        name = "python.exe" if windows.is_here() else f"bin/python{PYTHON}"
        return sorted(home.glob(f"cpython-{PYTHON}.*/{name}"))

    if not unpacked():
        steps.pushInfo(tr("Downloading Python {version}.").format(version=PYTHON))
        install = [*program, "python", "install", "--no-bin", "--no-registry", "--install-dir", str(home), PYTHON]
        try:
            _run(install, variables, steps)
        except QgsProcessingException:
            if not unpacked():  # it appears whole or not at all
                raise
    return str(unpacked()[-1])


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
