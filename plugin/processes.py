"""Starting programs from QGIS without handing them QGIS's own libraries."""

from __future__ import annotations

import hashlib
import importlib.util
import os
import queue
import subprocess  # nosec B404
import sys
import threading
import uuid
from collections.abc import Mapping, Sequence
from pathlib import Path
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
_CERTIFICATE_VARIABLES = ("SSL_CERT_FILE", "CURL_CA_BUNDLE", "GDAL_CURL_CA_BUNDLE", "REQUESTS_CA_BUNDLE")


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


def output_of(command: Sequence[str]) -> str:
    """What a quick program prints. Nothing, if it cannot start or hangs."""
    try:
        process = start(command)
        return process.communicate(timeout=30)[0]
    except subprocess.TimeoutExpired:
        process.kill()
    except OSError:
        pass
    return ""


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
    return {**variables, "PYTHONUTF8": "1", **network_variables()}


def network_variables() -> dict[str, str]:
    return {**proxy_variables(), **certificate_variables()}


def proxy_variables() -> dict[str, str]:
    """QGIS's proxy, as uv, GDAL and Python's clients expect it."""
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
    """The authorities that QGIS trusts, which include any that the user added.

    These variables replace a program's own list, and Windows lists a public authority only once it has needed it.
    So Mozilla's list, which QGIS carries as certifi, goes in too, with any that the variables named before.
    """
    certifi = importlib.util.find_spec("certifi")
    lists = {os.environ.get(name, "") for name in _CERTIFICATE_VARIABLES}
    lists.add(os.path.join(os.path.dirname(certifi.origin), "cacert.pem") if certifi and certifi.origin else "")
    texts = [Path(each).read_bytes() for each in sorted(lists) if os.path.isfile(each)]
    texts.append(bytes(QgsApplication.authManager().trustedCaCertsPemText()))
    trusted = b"\n".join(filter(None, texts))
    if not trusted:
        return {}
    # Named by its content, so that a warm engine is replaced when the list changes.
    path = settings.profile_folder() / "certificates" / f"{hashlib.sha256(trusted).hexdigest()[:16]}.pem"
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        scratch = path.with_suffix(f".{uuid.uuid4().hex}")
        scratch.write_bytes(trusted)
        scratch.replace(path)
    return dict.fromkeys(_CERTIFICATE_VARIABLES, str(path))
