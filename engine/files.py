"""Outputs that appear whole or not at all."""

import os
import platform
import shutil
import sys
import tempfile
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import psutil

from engine.errors import OutputError

SCRATCH_PREFIX = f".landgraph-{platform.node()}-"
RASTER_SIDECARS = (".aux.xml", ".ovr", ".msk")


@contextmanager
def staged(path: Path, *, keep: bool = True) -> Iterator[Path]:
    """Yield a scratch path beside `path` and, if `keep`, move it there, with its sidecars, if the block ends well."""
    path = path.resolve()
    try:
        if path.is_dir():
            raise OutputError(f"The output {path} is a folder. Give a file name.")
        if keep and sys.platform == "win32" and path.exists():
            _check_not_open(path)
        path.parent.mkdir(parents=True, exist_ok=True)
        _sweep(path.parent)
        with tempfile.TemporaryDirectory(prefix=f"{SCRATCH_PREFIX}{os.getpid()}-", dir=path.parent) as folder:
            scratch = Path(folder, path.name)
            yield scratch
            if not keep:
                return
            os.replace(scratch, path)
            for suffix in RASTER_SIDECARS:
                # An earlier result's statistics and overviews would be shown as this one's.
                Path(f"{path}{suffix}").unlink(missing_ok=True)
                if Path(f"{scratch}{suffix}").exists():
                    os.replace(f"{scratch}{suffix}", f"{path}{suffix}")
    except OSError as error:
        raise cannot_write(path, error.strerror) from error


def cannot_write(path: Path, cause: str | None = None) -> OutputError:
    return OutputError(
        f"Cannot write {path}: {cause or 'the disk may be full'}. "
        "Choose a folder that you can write to and that has room."
    )


def check_outputs(outputs: Sequence[Path], inputs: Iterable[str | Path]) -> None:
    """Refuse outputs that would overwrite an input or each other."""
    for path, times in Counter(path.resolve() for path in outputs).items():
        if times > 1:
            raise OutputError(f"{path} is named for two outputs. Give each its own name.")
    existing = {_identity(path): path for path in outputs if os.path.exists(path)}
    for source in inputs if existing else ():
        if os.path.exists(source) and (same := existing.get(_identity(source))):
            raise OutputError(f"The output {same} is also an input. Choose another name for it.")


def _identity(path: str | Path) -> object:
    """The same through links and changes of case. Some network drives number every file 0."""
    status = os.stat(path)
    return (status.st_dev, status.st_ino) if status.st_ino else Path(path).resolve()


def check_suffix(path: Path, kind: str, *suffixes: str) -> None:
    if path.suffix.lower() not in suffixes:
        raise OutputError(f"{path} would be {kind}. Give it a name that ends in {suffixes[0]}.")


def _check_not_open(path: Path) -> None:
    """Windows cannot replace an open file, and it is better to learn that before the work."""
    try:
        os.rename(path, path)
    except PermissionError as error:
        raise OutputError(
            f"{path} is open in a program. Remove its layer from QGIS, or choose another name."
        ) from error


def _sweep(folder: Path) -> None:
    """Remove what killed processes of this machine left behind."""
    for name in os.listdir(folder):
        owner = name.removeprefix(SCRATCH_PREFIX).partition("-")[0]
        if name.startswith(SCRATCH_PREFIX) and owner.isdigit() and not psutil.pid_exists(int(owner)):
            shutil.rmtree(folder / name, ignore_errors=True)
