"""The zones, written out with their shares."""

from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from engine.models.card import name_key
from engine.rasters.class_map import ClassMap
from engine.rasters.grid import Grid
from engine.vectors import geopackage, styles
from engine.vectors.user_layer import UserLayer
from engine.vectors.zones.shares import Share
from engine.vectors.zones.tables import write_csv, write_workbook

LAYER = "zones"


def shown_share(cover: ClassMap, has_sealed: bool, chosen: str | int | None) -> str:
    """The name of the share to colour by: by default sealed surface, or the first class that is not background."""
    sums = ["sealed", "unmapped"] if has_sealed else ["unmapped"]
    if chosen is None:
        return "sealed" if has_sealed else next((each.name for each in cover.classes if each.value), "unmapped")
    return name if (name := name_key(str(chosen))) in sums else cover.class_named(chosen).name


def write_zones(out: Path, zones: UserLayer, shares: dict[str, Share], shown: str, grid: Grid) -> None:
    """A GeoPackage is coloured by the share `shown`. Its polygons are the user's own, in their coordinate system."""
    columns = zones.columns | share_columns(shares)
    if out.suffix.lower() == ".csv":
        write_csv(out, columns)
    elif out.suffix.lower() == ".xlsx":
        write_workbook(out, LAYER, columns)
    else:
        field = f"{shares[shown].stem}_percent"
        style = styles.share_style(field, shown, shares[shown].colour, np.fmax.reduce(columns[field], initial=0))
        with geopackage.updating(out, replace(grid, crs=zones.crs or grid.crs)) as package:
            package.write(LAYER, zones.kind, zones.shapes, columns)
            package.set_styles({LAYER: style})


def share_columns(shares: dict[str, Share]) -> dict[str, NDArray[np.float64]]:
    """Rounded to a square centimetre, which is about as far as the sums are exact."""
    columns = {}
    for share in shares.values():
        columns[f"{share.stem}_ha"], columns[f"{share.stem}_percent"] = share.hectares.round(8), share.percent.round(4)
    return columns
