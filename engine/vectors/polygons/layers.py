"""The finished vector layers of a land-cover map."""

from contextlib import closing
from pathlib import Path

import numpy as np
import shapely

from engine.progress import Progress
from engine.rasters.cache import block_cache
from engine.rasters.saved_map import SavedMap
from engine.vectors import geopackage, styles
from engine.vectors.geopackage import LayerWriter
from engine.vectors.measures import areas_m2, min_pixels
from engine.vectors.polygons.tracing import trace_polygons
from engine.vectors.settings import VectorSettings

LAYERS = ("landcover", "landcover_summary")


def write_landcover(source: Path, out: Path, settings: VectorSettings, progress: Progress) -> None:
    with (
        closing(SavedMap(source)) as cover,
        block_cache(cover.dataset, 0),
        geopackage.updating(out, cover.grid) as package,
    ):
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
    shares = (
        f"{name} {area:,.1f} ha ({share:.0f}%)" if cover.is_measured else f"{name} {share:.0f}%"
        for name, area, share in zip(names[values], hectares, percent, strict=True)
    )
    unknown = "" if cover.is_measured else " For hectares, give the picture's pixel size."
    progress.note(f"Land cover: {'; '.join(shares)}.{unknown}")
