"""Where the engine's Python is."""

from __future__ import annotations

import json
import re
import sys
from pathlib import Path

from qgis.core import QgsProcessingException

from .. import settings
from ..resources import ROOT, tr
from . import windows


def requirements() -> list[str]:
    """The engine's dependencies. Python 3.9 has no TOML reader, and this list is plain."""
    listed = (ROOT / "pyproject.toml").read_text(encoding="utf-8").partition("\ndependencies = [")[2]
    return re.findall(r'"([^"]+)"', listed.partition("\n]")[0])


def python_in(folder: Path) -> Path:
    return folder / "Scripts" / "python.exe" if sys.platform == "win32" else folder / "bin" / "python"


def environments_folder() -> Path:
    profile = settings.profile_folder()
    return windows.engine_folder(profile) if windows.is_here() else profile / "environments"


def installed() -> tuple[Path, list[str]] | None:
    """The environment in use, and the requirements that it was built for."""
    try:
        record = json.loads((settings.profile_folder() / "engine.json").read_bytes())
        return environments_folder() / record["name"], record["requirements"]
    except (OSError, ValueError, LookupError):
        return None


def switch_to(folder: Path) -> None:
    scratch = settings.profile_folder() / "engine.json.part"
    scratch.write_text(json.dumps({"name": folder.name, "requirements": requirements()}), encoding="utf-8")
    scratch.replace(scratch.with_suffix(""))


def engine_python() -> str:
    if chosen := settings.chosen_python():
        return chosen
    current = installed()
    if current and python_in(current[0]).exists():
        if current[1] == requirements():
            return str(python_in(current[0]))
        problem = tr("This version of LandGraph needs its engine updated.")
    elif python_in(ROOT / ".venv").exists():  # run from a checkout
        return str(python_in(ROOT / ".venv"))
    else:
        problem = tr("LandGraph's engine is not set up yet.")
    raise QgsProcessingException(f"{problem} " + tr("Run 'Set up the engine' (landgraph:setup) once."))


def problem() -> str | None:
    try:
        engine_python()
    except QgsProcessingException as error:
        return str(error)
    return None
