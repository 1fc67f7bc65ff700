"""The QGIS side of LandGraph. It imports only QGIS and the standard library, and runs on Python 3.9."""

from __future__ import annotations

from typing import Any


def classFactory(iface: Any) -> Any:
    from .main import LandGraphPlugin

    return LandGraphPlugin(iface)
