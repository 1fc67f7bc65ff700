"""The plugin's own files: icons and translations."""

from __future__ import annotations

import gettext
from pathlib import Path

from qgis.core import QgsApplication
from qgis.PyQt.QtGui import QIcon

ROOT = Path(__file__).resolve().parents[1]

tr = gettext.translation("landgraph", ROOT / "resources" / "i18n", [QgsApplication.locale()], fallback=True).gettext


def icon(name: str) -> QIcon:
    return QIcon(str(ROOT / "resources" / "icons" / f"{name}.svg"))
