"""What an output may be named, and what it may replace."""

import os
import stat
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path

from engine.errors import OutputError, OverwriteError
from engine.files.seals import is_untouched

_allowed: ContextVar[tuple[bool | Path, ...]] = ContextVar("overwriting", default=())


@contextmanager
def overwriting(*allowed: bool | Path) -> Iterator[None]:
    """Within this, outputs may replace the user's own work: all of them for True, or those at the given paths."""
    token = _allowed.set(_allowed.get() + allowed)
    try:
        yield
    finally:
        _allowed.reset(token)


def may_overwrite(path: Path) -> bool:
    return any(each if isinstance(each, bool) else each.resolve() == path.resolve() for each in _allowed.get())


def check_outputs(outputs: Sequence[Path], inputs: Iterable[str | Path]) -> None:
    """Refuse, before the work, outputs that would replace an input, each other, or the user's own work."""
    for path, times in Counter(path.resolve() for path in outputs).items():
        if times > 1:
            raise OutputError(f"{path} is named for two outputs. Give each its own name.")
    existing = {_identity(path): path for path in outputs if os.path.exists(path)}
    for source in inputs if existing else ():
        if os.path.exists(source) and (same := existing.get(_identity(source))):
            raise OutputError(f"The output {same} is also an input. Choose another name for it.")
    for path in existing.values():
        if path.suffix.lower() != ".gpkg":  # which is added to, and is checked layer by layer
            check_replaceable(path)


def check_replaceable(path: Path) -> None:
    if not path.exists():
        return
    if not path.is_file():
        raise OutputError(f"The output {path} is a {'folder' if path.is_dir() else 'device'}. Give a file name.")
    if may_overwrite(path):
        return
    status = path.stat()
    if not status.st_mode & stat.S_IWUSR:
        raise OverwriteError(path, "is read-only")
    if status.st_size and not is_untouched(path):  # scripts reserve a name with an empty file
        raise OverwriteError(path, "is there already, and LandGraph did not make it or it has been edited since")


def check_suffix(path: Path, kind: str, *suffixes: str) -> None:
    if path.suffix.lower() not in suffixes:
        raise OutputError(f"{path} would be {kind}. Give it a name that ends in {suffixes[0]}.")


def _identity(path: str | Path) -> object:
    """The same through links and changes of case. Some network drives number every file 0."""
    status = os.stat(path)
    return (status.st_dev, status.st_ino) if status.st_ino else Path(path).resolve()
