"""Outputs that appear whole or not at all."""

import os
import platform
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import psutil

from engine.errors import OutputError
from engine.files.checks import check_replaceable
from engine.files.seals import seal

MACHINE_PREFIX = f".landgraph-{platform.node()}-"
RASTER_SIDECARS = (".aux.xml", ".ovr", ".msk")


@contextmanager
def staged(path: Path, *, keep: bool = True, protect: bool = True) -> Iterator[Path]:
    """Yield a scratch path beside `path` and, if `keep`, move it there, with its sidecars, if the block ends well.

    Without `protect` it replaces whatever is there, which is for working files in a place that the job has checked.
    """
    path, protect = path.resolve(), protect and keep
    try:
        if path.is_dir():
            raise OutputError(f"The output {path} is a folder. Give a file name.")
        if protect:
            check_replaceable(path)
        if keep and sys.platform == "win32" and path.exists():
            _check_not_open(path)
        with _scratch_folder(path.parent) as folder:
            scratch = folder / path.name
            yield scratch
            if protect:
                seal(scratch)
                check_replaceable(path)  # again, as it may have been edited during the work
            if keep:
                _move(scratch, path)
    except OSError as error:
        raise cannot_write(path, error.strerror) from error


def cannot_write(path: Path, cause: str | None = None) -> OutputError:
    return OutputError(
        f"Cannot write {path}: {cause or 'the disk may be full'}. "
        "Choose a folder that you can write to and that has room."
    )


def scratch_prefix() -> str:
    """How the names of this process's hidden folders begin, for whoever clears up after killing it."""
    return f"{MACHINE_PREFIX}{os.getpid()}-"


@contextmanager
def _scratch_folder(parent: Path) -> Iterator[Path]:
    # Not tempfile's: on Windows a file moved out of that keeps its owner-only access, and where folders may not be
    # made it tries again almost without end.
    parent.mkdir(parents=True, exist_ok=True)
    _sweep(parent)
    folder = parent / f"{scratch_prefix()}{os.urandom(4).hex()}"
    folder.mkdir()
    try:
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def _move(scratch: Path, path: Path) -> None:
    os.replace(scratch, path)
    for suffix in RASTER_SIDECARS:
        # An earlier result's statistics and overviews would be shown as this one's.
        Path(f"{path}{suffix}").unlink(missing_ok=True)
        if Path(f"{scratch}{suffix}").exists():
            os.replace(f"{scratch}{suffix}", f"{path}{suffix}")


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
        owner = name.removeprefix(MACHINE_PREFIX).partition("-")[0]
        if name.startswith(MACHINE_PREFIX) and owner.isdigit() and not psutil.pid_exists(int(owner)):
            shutil.rmtree(folder / name, ignore_errors=True)
