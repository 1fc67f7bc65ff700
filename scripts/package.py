"""Build the plugin's zip for QGIS."""

import configparser
import sys
import zipfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
CONTENTS = (
    "plugin",
    "engine",
    "resources",
    "docs",
    "metadata.txt",
    "pyproject.toml",
    "README.md",
    "CHANGELOG.md",
    "LICENSE",
)
ENTRY = 'from .plugin import classFactory\n\n__all__ = ["classFactory"]\n'


def build(folder: Path) -> Path:
    metadata = configparser.ConfigParser()
    metadata.read(ROOT / "metadata.txt", encoding="utf-8")
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / f"landgraph-{metadata['general']['version']}.zip"
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr(zipfile.ZipInfo.from_file(ROOT / "metadata.txt", "landgraph/__init__.py"), ENTRY)
        for name in CONTENTS:
            (ROOT / name).stat()  # fails if it is missing
            for file in sorted([ROOT / name, *(ROOT / name).rglob("*")]):
                inside = file.relative_to(ROOT)
                if file.is_file() and not any(part.startswith((".", "__pycache__")) for part in inside.parts):
                    archive.write(file, f"landgraph/{inside.as_posix()}")
    return path


if __name__ == "__main__":
    print(build(Path(sys.argv[1])))
