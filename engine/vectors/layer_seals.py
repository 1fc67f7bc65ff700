"""Telling LandGraph's untouched layers from the user's, by a checksum in each layer's description."""

import hashlib
import sqlite3
from collections.abc import Iterable
from pathlib import Path

from engine.errors import OverwriteError
from engine.files import may_overwrite

DESCRIPTION = "Made by LandGraph. sha256:"


def seal(database: sqlite3.Connection, layer: str) -> None:
    description = DESCRIPTION + _checksum(database, layer)
    database.execute("UPDATE gpkg_contents SET description = ? WHERE table_name = ?", [description, layer])


def check_replaceable(database: sqlite3.Connection, layers: Iterable[str], path: Path) -> None:
    """Refuse to replace any of `layers` that the user made or changed in the GeoPackage at `path`."""
    if may_overwrite(path):
        return
    wanted = {layer.lower() for layer in layers}
    described = dict(database.execute("SELECT table_name, description FROM gpkg_contents"))
    theirs = []
    for (name,) in database.execute("SELECT name FROM sqlite_master WHERE type IN ('table', 'view')").fetchall():
        if name.lower() in wanted:
            if not (described.get(name) or "").startswith(DESCRIPTION):
                theirs.append(f"a layer '{name}' that LandGraph did not make")
            elif described[name] != DESCRIPTION + _checksum(database, name):
                theirs.append(f"edits in its layer '{name}'")
    if theirs:
        raise OverwriteError(path, f"has {' and '.join(theirs)}")


def _checksum(database: sqlite3.Connection, layer: str) -> str:
    """Of the coordinate system, the fields, and every row."""
    system = database.execute("SELECT srs_id FROM gpkg_contents WHERE table_name = ?", [layer]).fetchone()
    quoted = layer.replace('"', '""')
    rows = database.execute(f'SELECT * FROM "{quoted}" ORDER BY 1')  # nosec B608
    digest = hashlib.sha256(ascii((system, [field[0] for field in rows.description])).encode())
    while batch := rows.fetchmany(1024):
        for column in zip(*batch, strict=True):
            digest.update(b"".join(column) if set(map(type, column)) == {bytes} else ascii(column).encode())
    return digest.hexdigest()
