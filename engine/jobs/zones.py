"""Shares of each class by parcel or district."""

from contextlib import closing
from dataclasses import KW_ONLY, dataclass
from pathlib import Path
from typing import Annotated

from engine.jobs.job import Job
from engine.jobs.shared import ReadsMap
from engine.options import File, Flag, Many, Source, options
from engine.progress import Progress, Stage


@options
class ZonesRequest(ReadsMap):
    """Add the hectares and percent of each class of a map to each parcel or district."""

    map: Annotated[Source, Flag("MAP.tif")]
    """A map of classes."""
    polygons: Annotated[Source, Flag("POLYGONS")]
    """Parcels or districts, in any coordinate system. They may overlap."""
    _: KW_ONLY
    out: Annotated[File, Flag("X.gpkg|X.csv|X.xlsx")]
    """A GeoPackage, which gets the layer `zones`, or a table for a spreadsheet."""
    sealed: Annotated[Many[str | int], Flag("CLASS", default="building road paved")] | None = None
    """The classes that count as sealed surface."""
    colour_by: Annotated[str, Flag("CLASS", default="sealed")] | int | None = None
    """The share that colours the layer: a class, sealed or unmapped."""


@dataclass(frozen=True)
class ZonesResult:
    out: Path
    zones: int
    columns: list[str]
    """Those that were added."""
    partly_unmapped: int
    """How many of the zones the map covers less than 99% of."""


def run(request: ZonesRequest, progress: Progress) -> ZonesResult:
    from engine.files import check_outputs, check_suffix
    from engine.rasters.cache import block_cache
    from engine.rasters.class_map import ClassMap
    from engine.rasters.source import files_of
    from engine.vectors import geopackage
    from engine.vectors.user_layer import read_layer
    from engine.vectors.zones import layers
    from engine.vectors.zones.shares import sealed_classes, shares_of

    out = request.out
    check_suffix(out, "a GeoPackage, or a table in .csv or .xlsx", ".gpkg", ".csv", ".xlsx")
    with closing(ClassMap(request.map, request.reading)) as cover, block_cache(cover.dataset, 1024):
        is_layer = out.suffix.lower() == ".gpkg"
        # A layer may join the polygons in their own GeoPackage, which protects them itself.
        check_outputs([out], [*files_of(cover.dataset), *([] if is_layer else [request.polygons])])
        if is_layer:
            geopackage.check(out, 0, [layers.LAYER])
        sealed = sealed_classes(cover, request.sealed or ())
        shown = layers.shown_share(cover, bool(sealed), request.colour_by)
        zones = read_layer(request.polygons)
        shares = shares_of(zones, cover, sealed, Stage(progress, 0, 0.9))
        layers.write_zones(out, zones, shares, shown, cover.grid)
    progress.advance(1)

    columns, partly = list(layers.share_columns(shares)), int((list(shares.values())[-1].percent > 1).sum())
    progress.note(f"Zones: {len(zones):,}, with the new columns {', '.join(columns)}.")
    if sealed:
        progress.note(f"Sealed surface is {' + '.join(each.name for each in sealed)}.")
    if partly:
        progress.note(f"The map leaves {partly:,} of them partly unmapped. Percentages are of each whole polygon.")
    return ZonesResult(out, len(zones), columns, partly)


JOB = Job(ZonesRequest, run)
