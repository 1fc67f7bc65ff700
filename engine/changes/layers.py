"""The changes as polygons, and the table of what became what."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import shapely
from numpy.typing import NDArray
from rasterio.windows import Window

from engine.changes.comparison import Comparison
from engine.errors import TooLargeError
from engine.models.card import MapClass
from engine.progress import Progress
from engine.rasters.result import NODATA
from engine.vectors import geopackage, styles
from engine.vectors.geopackage import LayerWriter
from engine.vectors.measures import areas_m2
from engine.vectors.polygons.tracing import trace_polygons

LAYERS = ("changes", "changes_summary")


@dataclass(frozen=True)
class Transition:
    from_class: int
    from_name: str
    to_class: int
    to_name: str
    hectares: float | None
    """None for pictures with no pixel size."""
    percent: float
    """Of the area that both dates show."""


def transitions(comparison: Comparison, classes: Sequence[MapClass]) -> list[Transition]:
    """The largest first."""
    names, measured = {each.value: each.name for each in classes}, comparison.cells.after.cover.is_measured
    found = [
        Transition(
            old,
            names[old],
            new,
            names[new],
            area / 1e4 if measured else None,
            100 * area / comparison.compared_square_metres,
        )
        for old, new in np.argwhere(comparison.square_metres).tolist()
        for area in [float(comparison.square_metres[old, new])]
    ]
    return sorted(found, key=lambda each: -each.percent)


def write_changes(comparison: Comparison, classes: Sequence[MapClass], out: Path, progress: Progress) -> None:
    cells, kinds = comparison.cells, transitions(comparison, classes)
    if len(kinds) >= NODATA:
        raise TooLargeError(f"There are {len(kinds):,} kinds of change, and polygons hold 254. Merge classes first.")
    types = {"from_class": np.int32, "from_name": object, "to_class": np.int32, "to_name": object}
    columns: dict[str, NDArray] = {
        name: np.array([getattr(each, name) for each in kinds], kind) for name, kind in types.items()
    }
    numbers = np.full((256, 256), NODATA, np.uint8)
    numbers[columns["from_class"], columns["to_class"]] = np.arange(len(kinds))

    def read(window: Window) -> NDArray[np.uint8]:
        return numbers[comparison.before.read(window), comparison.after.read(window)]

    with geopackage.updating(out, cells.after.grid) as package:
        writer = LayerWriter(package, "changes", "Polygon")
        for traced in trace_polygons(read, cells.grid, 0, progress):
            confidence = comparison.confidence.sample(
                shapely.get_coordinates(shapely.point_on_surface(traced.polygons))
            )
            polygons = shapely.transform(traced.polygons, cells.to_pixels)
            in_cover = shapely.transform(polygons, lambda pixels: pixels - cells.after.window.flatten()[:2])
            figures = {"area_m2": areas_m2(in_cover, cells.after.cover), "confidence": confidence.astype(float)}
            writer.add(polygons, {name: values[traced.values] for name, values in columns.items()} | figures)
        writer.flush()
        shares = {name: np.array([getattr(each, name) for each in kinds], float) for name in ("hectares", "percent")}
        package.write("changes_summary", None, None, columns | shares)
        package.set_styles({"changes": styles.changes_style(classes)})
