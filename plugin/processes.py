"""Starting programs from QGIS without handing them QGIS's own libraries."""

from __future__ import annotations

import os
import queue
import subprocess  # nosec B404
import sys
import threading
import uuid
from collections.abc import Mapping, Sequence
from typing import IO
from urllib.parse import quote

from qgis.core import QgsApplication, QgsNetworkAccessManager
from qgis.PyQt.QtCore import QUrl
from qgis.PyQt.QtNetwork import QNetworkProxy, QNetworkProxyFactory, QNetworkProxyQuery

from . import settings

POLL_SECONDS = 0.1

_QGIS_OWN = {
    "PYTHONHOME", "PYTHONPATH", "PYTHONSTARTUP", "PYTHONEXECUTABLE", "__PYVENV_LAUNCHER__", "VIRTUAL_ENV",
    "CONDA_PREFIX", "PROJ_DATA", "PROJ_LIB", "GDAL_DATA", "GDAL_DRIVER_PATH", "GEOTIFF_CSV", "LD_PRELOAD",
    "DYLD_LIBRARY_PATH", "DYLD_FRAMEWORK_PATH", "DYLD_FALLBACK_LIBRARY_PATH", "QT_PLUGIN_PATH",
}  # fmt: skip


def start(command: Sequence[str], extra: Mapping[str, str] | None = None) -> subprocess.Popen[str]:
    return subprocess.Popen(  # nosec B603
        command,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        encoding="utf-8",
        errors="replace",
        env={**environment(), **(extra or {})},
        creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
    )


def forward(pipe: IO[str] | None, lines: queue.Queue[str | None]) -> None:
    """Feed a pipe's lines, and None at its end, to a queue, so that its reader can also watch for Cancel."""

    def pump() -> None:
        if pipe:
            with pipe:
                for line in pipe:
                    lines.put(line)
        lines.put(None)

    threading.Thread(target=pump, daemon=True).start()


def environment() -> dict[str, str]:
    variables = {name: value for name, value in os.environ.items() if name.upper() not in _QGIS_OWN}
    libraries = variables.pop("LD_LIBRARY_PATH", "").split(os.pathsep)
    # Some systems, WSL and clusters among them, have their GPU driver only here.
    if drivers := [each for each in libraries if each and os.path.exists(os.path.join(each, "libcuda.so.1"))]:
        variables["LD_LIBRARY_PATH"] = os.pathsep.join(drivers)
    if sys.platform == "win32":
        own = os.path.normcase(os.environ.get("OSGEO4W_ROOT") or os.path.dirname(os.path.dirname(sys.executable)))
        folders = variables.get("PATH", "").split(os.pathsep)
        variables["PATH"] = os.pathsep.join(each for each in folders if not os.path.normcase(each).startswith(own))
    return {**variables, "PYTHONUTF8": "1", **proxy_variables()}


def proxy_variables() -> dict[str, str]:
    """QGIS's proxy, as uv and GDAL expect it."""
    manager = QgsNetworkAccessManager.instance()
    proxy = manager.fallbackProxy()
    if manager.useSystemProxy():
        proxy = QNetworkProxyFactory.systemProxyForQuery(QNetworkProxyQuery(QUrl("https://github.com")))[0]
    if not proxy.hostName():
        return {}
    scheme = "socks5h" if proxy.type() == QNetworkProxy.ProxyType.Socks5Proxy else "http"
    login = f"{quote(proxy.user(), safe='')}:{quote(proxy.password(), safe='')}@" if proxy.user() else ""
    address = f"{scheme}://{login}{proxy.hostName()}:{proxy.port()}"
    direct = [QUrl.fromUserInput(each).host() for each in [*manager.noProxyList(), *manager.excludeList()]]
    variables = {"http_proxy": address, "https_proxy": address, "no_proxy": ",".join(filter(None, direct))}
    return {**variables, **{name.upper(): value for name, value in variables.items()}}


def certificate_variables() -> dict[str, str]:
    """The authorities that QGIS trusts, which include any that the user added."""
    trusted = bytes(QgsApplication.authManager().trustedCaCertsPemText())
    if not trusted:
        return {}
    path = settings.profile_folder() / "certificates.pem"
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_suffix(f".{uuid.uuid4().hex}")
    scratch.write_bytes(trusted)
    scratch.replace(path)
    return {"SSL_CERT_FILE": str(path)}
