"""The finished vector layers of a land-cover map."""

from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import shapely

from engine.progress import Progress, Stage
from engine.rasters.cache import block_cache
from engine.rasters.saved_map import SavedMap
from engine.vectors import geopackage, styles
from engine.vectors.footprints import layers as footprints
from engine.vectors.footprints.roof_map import RoofMap, building_class, opened_confidence
from engine.vectors.geopackage import GeoPackage, LayerWriter
from engine.vectors.measures import areas_m2, min_pixels
from engine.vectors.polygons.tracing import trace_polygons
from engine.vectors.settings import VectorSettings

LAYERS = ("landcover", "landcover_summary", footprints.LAYER)


@dataclass(frozen=True)
class CoverSummary:
    percent: dict[str, float]
    """By class name."""
    hectares: dict[str, float] | None
    """None for a picture with no pixel size."""

    def __str__(self) -> str:
        shares = (
            f"{name} {self.hectares[name]:,.1f} ha ({share:.0f}%)" if self.hectares else f"{name} {share:.0f}%"
            for name, share in self.percent.items()
        )
        unknown = "" if self.hectares else " For hectares, give the picture's pixel size."
        return f"Land cover: {'; '.join(shares)}.{unknown}"


def write_landcover(
    source: Path, out: Path, settings: VectorSettings, progress: Progress, confidence: Path | None = None
) -> CoverSummary:
    """With no class of buildings, their layer is empty."""
    with (
        closing(SavedMap(source)) as cover,
        block_cache(cover.dataset, 0),
        geopackage.updating(out, cover.grid) as package,
    ):
        summary = _write_polygons(cover, package, settings, Stage(progress, 0, 0.6))
        notes = [str(summary)]
        if building_class(cover.classes):
            with closing(RoofMap(source)) as roofs, opened_confidence(confidence, roofs) as sure:
                rest = Stage(progress, 0.6, 1)
                notes.append(str(footprints.write_buildings(roofs, sure, package, settings.min_building, rest)))
        else:
            footprints.begin_layer(package, cover)
    for note in notes:
        progress.note(note)
    return summary


def _write_polygons(cover: SavedMap, package: GeoPackage, settings: VectorSettings, progress: Progress) -> CoverSummary:
    classes, names, totals = cover.classes, np.empty(256, object), np.zeros(256)
    values = np.array([each.value for each in classes], np.int32)
    names[values] = [each.name for each in classes]
    writer = LayerWriter(package, "landcover", "Polygon")
    for traced in trace_polygons(cover.read, cover.grid, min_pixels(cover, settings), progress):
        area = areas_m2(traced.polygons, cover)
        totals += np.bincount(traced.values, area if cover.is_measured else shapely.area(traced.polygons), 256)
        writer.add(
            traced.polygons,
            {"class": traced.values.astype(np.int32), "name": names[traced.values], "area_m2": area},
        )
    writer.flush()
    hectares, percent = (
        totals[values] / (1e4 if cover.is_measured else np.nan),
        100 * totals[values] / (totals.sum() or 1),
    )
    table = {"class": values, "name": names[values], "hectares": hectares, "percent": percent}
    package.write("landcover_summary", None, None, table)
    package.set_styles({"landcover": styles.landcover_style(classes)})
    shares, areas = (dict(zip(names[values], each.tolist(), strict=True)) for each in (percent, hectares))
    return CoverSummary(shares, areas if cover.is_measured else None)
