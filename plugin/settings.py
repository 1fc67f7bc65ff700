"""What the plugin keeps in the user's QGIS profile."""

from __future__ import annotations

import os
from pathlib import Path

from qgis.core import QgsApplication, QgsSettings

DEVICES = ("auto", "cpu", "cuda", "mps")


def profile_folder() -> Path:
    return Path(QgsApplication.qgisSettingsDirPath(), "landgraph").resolve()


def get(name: str) -> str:
    """`python` and `device` are the user's choices. Empty means the default."""
    return QgsSettings().value(f"landgraph/{name}", "", type=str)


def put(name: str, value: str) -> None:
    QgsSettings().setValue(f"landgraph/{name}", value)


def chosen_python() -> str:
    """The Python that the user named, if any. Explorer's "Copy as path" adds quotes."""
    return os.path.expanduser((os.environ.get("LANDGRAPH_PYTHON") or get("python")).strip().strip('"'))


def device() -> str:
    return get("device") or "auto"
