"""The plugin's own files: icons, translations and the engine's defaults."""

from __future__ import annotations

import gettext
import runpy
from pathlib import Path
from types import SimpleNamespace

from qgis.core import QgsApplication
from qgis.PyQt.QtGui import QIcon

ROOT = Path(__file__).resolve().parents[1]
DEFAULTS = SimpleNamespace(**runpy.run_path(str(ROOT / "engine" / "defaults.py")))  # QGIS never imports the engine

tr = gettext.translation("landgraph", ROOT / "resources" / "i18n", [QgsApplication.locale()], fallback=True).gettext


def icon(name: str) -> QIcon:
    return QIcon(str(ROOT / "resources" / "icons" / f"{name}.svg"))
