"""What Windows needs of an installation that other systems do not."""

from __future__ import annotations

import hashlib
import os
from pathlib import Path, PurePath

from qgis.core import QgsProcessingException

from ..resources import tr

VISUAL_CPP_FILES = ("msvcp140.dll", "vcruntime140.dll", "vcruntime140_1.dll")


def is_here() -> bool:
    return os.name == "nt"


def engine_folder(profile: Path) -> Path:
    """Not in the profile: that roams, OneDrive may watch it, and PyTorch's paths would pass 260 characters there."""
    return Path(os.environ["LOCALAPPDATA"], "LandGraph", hashlib.sha256(os.fsencode(profile)).hexdigest()[:4])


def extended(path: PurePath) -> str:
    """The form of an absolute path that may pass 260 characters."""
    text = str(path)
    if not path.drive or text.startswith("\\\\?\\"):
        return text
    return "\\\\?\\UNC" + text[1:] if text.startswith("\\\\") else "\\\\?\\" + text


def check_visual_cpp() -> None:
    """Looks in the system's folder, as QGIS may run on copies of its own that the engine does not see."""
    if not all(Path(os.environ["SYSTEMROOT"], "System32", name).exists() for name in VISUAL_CPP_FILES):
        raise QgsProcessingException(
            tr(
                "PyTorch needs Microsoft's Visual C++ runtime, which this computer lacks. Install it from "
                "https://aka.ms/vs/17/release/vc_redist.x64.exe and set up again."
            )
        )
