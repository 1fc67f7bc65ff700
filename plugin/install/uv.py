"""Getting uv, the installer that needs no pip, compiler or administrator."""

from __future__ import annotations

import hashlib
import io
import platform
import re
import shutil
import sys
import tarfile
import zipfile
from pathlib import Path, PurePosixPath

from qgis.core import QgsBlockingNetworkRequest, QgsProcessingException, QgsProcessingFeedback
from qgis.PyQt.QtCore import QUrl
from qgis.PyQt.QtNetwork import QNetworkRequest

from .. import processes, settings
from ..client import Cancelled
from ..resources import tr

VERSION = "0.11.12"
MIN_VERSION = (0, 10)
"""Of a uv on the path. An older one may not know today's builds of PyTorch."""
RELEASES = "https://github.com/astral-sh/uv/releases/download"
ARCHIVES = {
    ("Linux", "x86_64"): "uv-x86_64-unknown-linux-musl.tar.gz"
    " sha256:591a7557f5ba7e51565f338dd4c50cebc12820ec2ebb8403a4304685f8d53ab9",
    ("Linux", "aarch64"): "uv-aarch64-unknown-linux-musl.tar.gz"
    " sha256:b70e87f15f12d750d218042c4ed36e41de0757eab249d332ee2e242e4174b5d5",
    ("Darwin", "arm64"): "uv-aarch64-apple-darwin.tar.gz"
    " sha256:bb7c6ef869ec00cd1452f4884acf23d00b153c356ba9197ae99a1bc1ceadb7f3",
    ("Windows", "x86_64"): "uv-x86_64-pc-windows-msvc.zip"
    " sha256:e46956a6b088a0382101c797eef945c1b03826e629e968d434cf838d42d85b6b",
}
PROGRAM = "uv.exe" if sys.platform == "win32" else "uv"


def this_machine() -> tuple[str, str]:
    system, processor = platform.system(), platform.machine().lower()
    # An Intel build of QGIS under Rosetta reports x86_64, but the kernel's version names the real chip.
    if system == "Darwin" and "ARM64" in platform.version():
        processor = "arm64"
    # Windows on Arm runs x64 programs, and rasterio has no wheels of its own there.
    machine = (system, "x86_64" if system == "Windows" and processor in ("amd64", "arm64") else processor)
    if machine not in ARCHIVES:
        message = tr(
            "PyTorch has no current build for {system} on {processor}, so the engine cannot run here. "
            "Use 64-bit Windows or Linux, or a Mac with Apple silicon."
        )
        raise QgsProcessingException(message.format(system=system.replace("Darwin", "macOS"), processor=processor))
    return machine


def locate(wheels: Path | None, feedback: QgsProcessingFeedback) -> str:
    """uv from the folder of wheels, from the path, or else from its makers' releases."""
    own = settings.profile_folder() / f"uv-{VERSION}" / PROGRAM
    if wheels and (wheel := next(wheels.glob("uv-*.whl"), None)):
        return _unpack(wheel.read_bytes(), settings.profile_folder() / "uv-from-wheel" / PROGRAM)
    found = str(own) if own.exists() else shutil.which("uv")
    if found and (wheels or own.exists() or _version(found) >= MIN_VERSION):
        return found
    if wheels:
        raise QgsProcessingException(tr("{folder} has no wheel of uv. Add one.").format(folder=wheels))

    name, _, checksum = ARCHIVES[this_machine()].partition(" sha256:")
    feedback.pushInfo(tr("Downloading the installer, uv {version}.").format(version=VERSION))
    download = QgsBlockingNetworkRequest()
    outcome = download.get(QNetworkRequest(QUrl(f"{RELEASES}/{VERSION}/{name}")), True, feedback)
    if feedback.isCanceled():
        raise Cancelled
    if outcome != QgsBlockingNetworkRequest.ErrorCode.NoError:
        message = tr("Cannot download uv: {cause}. Check QGIS's network settings, or set up from a folder of wheels.")
        raise QgsProcessingException(message.format(cause=download.errorMessage()))
    archive = bytes(download.reply().content())
    if hashlib.sha256(archive).hexdigest() != checksum:
        raise QgsProcessingException(tr("The download of uv does not match its checksum, and was not used. Try again."))
    return _unpack(archive, own)


def _version(program: str) -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d+", processes.output_of([program, "--version"]))[:3]))


def _unpack(archive: bytes, target: Path) -> str:
    """Take the one program out of the archive."""
    target.parent.mkdir(parents=True, exist_ok=True)
    scratch = target.with_suffix(".part")
    try:
        if archive.startswith(b"PK"):
            with zipfile.ZipFile(io.BytesIO(archive)) as zipped:
                names = [each.filename for each in zipped.infolist() if not each.is_dir()]
                scratch.write_bytes(zipped.read({PurePosixPath(name).name: name for name in names}[PROGRAM]))
        else:
            with tarfile.open(fileobj=io.BytesIO(archive)) as tarred:
                member = tarred.extractfile({PurePosixPath(name).name: name for name in tarred.getnames()}[PROGRAM])
                scratch.write_bytes(member.read() if member else b"")
    except (KeyError, zipfile.BadZipFile, tarfile.TarError):
        raise QgsProcessingException(tr("The copy of uv is damaged, or is for another system. Replace it.")) from None
    scratch.chmod(0o700)
    return str(scratch.replace(target))
