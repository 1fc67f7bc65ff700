"""Telling LandGraph's untouched results from every other file, by a checksum taken as each is written."""

import contextlib
import hashlib
from pathlib import Path

ALLOW_A_TRAILER = (".tif", ".tiff", ".png", ".html", ".htm")
"""Readers of these ignore what follows their end, so they carry their checksum from computer to computer."""
TRAILER = "\n<!-- LandGraph sha256:{} -->\n"
TRAILER_START = TRAILER.partition("{")[0].encode()
TRAILER_BYTES = len(TRAILER.format("0" * 64))


def seal(path: Path) -> None:
    checksum = _checksum(path, path.stat().st_size)
    if path.suffix.lower() in ALLOW_A_TRAILER:
        with path.open("ab") as file:
            file.write(TRAILER.format(checksum).encode())
    else:
        with contextlib.suppress(OSError):  # unrecorded, it is merely protected
            _records().mkdir(parents=True, exist_ok=True)
            (_records() / checksum).touch()


def is_untouched(path: Path) -> bool:
    size = path.stat().st_size
    if path.suffix.lower() not in ALLOW_A_TRAILER:
        return (_records() / _checksum(path, size)).exists()
    with path.open("rb") as file:
        file.seek(max(0, size - TRAILER_BYTES))
        trailer = file.read()
    # A photo of many gigabytes is known by its end alone.
    return (
        trailer.startswith(TRAILER_START) and trailer == TRAILER.format(_checksum(path, size - len(trailer))).encode()
    )


def _records() -> Path:
    """An empty file for each result that has no room for a trailer, named by its checksum."""
    import platformdirs  # not needed for a map

    return platformdirs.user_state_path("landgraph", appauthor=False) / "results"


def _checksum(path: Path, size: int) -> str:
    digest = hashlib.sha256()
    with path.open("rb") as file:
        for start in range(0, size, 2**20):
            digest.update(file.read(min(2**20, size - start)))
    return digest.hexdigest()
