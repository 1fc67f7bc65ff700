"""Tables for spreadsheets."""

import csv
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import pyogrio.errors
import pyogrio.raw
from numpy.typing import NDArray

from engine.files import cannot_write, staged

FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "\n")
ROWS_AT_ONCE = 10_000


def write_csv(path: Path, columns: Mapping[str, NDArray]) -> None:
    """The byte-order mark tells Excel that it is UTF-8."""
    with staged(path) as scratch, scratch.open("w", encoding="utf-8-sig", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(map(_as_text, columns))
        for start in range(0, len(next(iter(columns.values()))), ROWS_AT_ONCE):
            cells = (_cells(values[start : start + ROWS_AT_ONCE]) for values in columns.values())
            writer.writerows(zip(*cells, strict=True))


def write_workbook(path: Path, sheet: str, columns: Mapping[str, NDArray]) -> None:
    """Unlike a CSV, it says which cells are text, so that 007 and 1-2 stay as they are."""
    # A spreadsheet keeps 15 digits of a number.
    values = [
        each.astype(str).astype(object) if each.dtype == np.int64 and (np.abs(each) >= 1e15).any() else each
        for each in map(np.ma.getdata, columns.values())
    ]
    masks = [np.ma.getmaskarray(each) for each in columns.values()]
    with staged(path) as scratch:
        try:
            pyogrio.raw.write(scratch, None, values, list(columns), masks, sheet, "XLSX")
        except (pyogrio.errors.DataSourceError, pyogrio.errors.DataLayerError) as error:
            raise cannot_write(path) from error


def _cells(values: NDArray) -> list[object]:
    if values.dtype == object:
        return [each and _as_text(each) for each in values]
    if values.dtype.kind == "f":
        return np.where(np.isnan(values), "", values.astype(str)).tolist()
    return values.tolist()


def _as_text(text: str) -> str:
    """An apostrophe stops a spreadsheet from running the text as a formula."""
    return f"'{text}" if text.lstrip(" ").startswith(FORMULA_STARTS) else text
