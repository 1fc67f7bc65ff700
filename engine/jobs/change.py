"""What changed between two dates."""

import json
import math
from contextlib import ExitStack
from dataclasses import KW_ONLY, dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from pydantic import Field

from engine import __version__, defaults
from engine.errors import without_secrets
from engine.jobs.job import Job
from engine.jobs.shared import Bands, ChoosesTier, Crs, NoData, ReadsImagery
from engine.options import Flag, GeoPackage, GeoTiff, Source, options
from engine.progress import Progress, Stage
from engine.rasters.options import ReadOptions
from engine.vectors.settings import Size

if TYPE_CHECKING:
    from engine.changes.layers import Transition

SHOWN_TRANSITIONS = 6


@options
class ChangeRequest(ChoosesTier, ReadsImagery):
    """Find what changed between two images, or two land-cover maps."""

    before: Annotated[Source, Flag("BEFORE")]
    """The earlier image or map. Images are better: they show whether a difference between maps is real."""
    after: Annotated[Source, Flag("AFTER")]
    """The later one, on any grid."""
    _: KW_ONLY
    out: GeoTiff
    """0 where nothing changed, and otherwise the new class, on the later grid. In a folder, it is STEM_change.tif."""
    vectors: GeoPackage | None = None
    """Also the layer changes, and the from-to table changes_summary."""
    area: Source | None = None
    """Polygons that limit the work."""
    min_area: Size = defaults.MIN_AREA
    """The smallest change, in square metres."""
    min_confidence: Annotated[float, Field(ge=0, le=100), Flag("PERCENT")] = defaults.MIN_CHANGE_CONFIDENCE
    """The least evidence of a change between images. Lower finds more changes, and more false ones."""
    before_crs: Crs | None = None
    """As crs, which is for both rasters, but for the earlier alone."""
    before_nodata: NoData | None = None
    """As nodata, for the earlier alone."""
    before_bands: Bands | None = None
    """As bands, for the earlier alone."""
    after_crs: Crs | None = None
    """As crs, for the later alone."""
    after_nodata: NoData | None = None
    """As nodata, for the later alone."""
    after_bands: Bands | None = None
    """As bands, for the later alone."""

    def reading_of(self, date: str) -> ReadOptions:
        own = {name: getattr(self, f"{date}_{name}") for name in ("crs", "nodata", "bands")}
        return replace(self.reading, **{name: value for name, value in own.items() if value})


@dataclass(frozen=True)
class ChangeResult:
    out: Path
    vectors: Path | None
    changed_percent: float
    """Of the area that both dates show."""
    transitions: list["Transition"]
    """What became what, the largest first."""
    shift_m: float
    """How far the earlier date was moved to fit the later: the median of its tiles."""
    model: str | None
    """None for two maps."""


def run(request: ChangeRequest, progress: Progress) -> ChangeResult:
    from engine.changes import layers
    from engine.changes.comparison import compared, write_change_map
    from engine.changes.detection import Detector
    from engine.changes.opening import Input, Pair
    from engine.files import check_outputs, check_suffix, staged
    from engine.rasters.cache import block_cache
    from engine.vectors import geopackage

    out = _file_for(request.out, request.after, ".tif")
    vectors = request.vectors and _file_for(request.vectors, request.after, ".gpkg")
    check_suffix(out, "a GeoTIFF", ".tif", ".tiff")
    pair = Pair(
        Input.of(request.before, request.reading_of("before")),
        Input.of(request.after, request.reading_of("after")),
        request.area,
    )
    check_outputs([out, *([vectors] if vectors else [])], [*pair.files, request.model])
    if vectors:
        geopackage.check(vectors, pair.window.width * pair.window.height, layers.LAYERS)

    mapping = 0.8 if pair.has_images else 0.0
    with staged(out) as scratch, ExitStack() as stack:
        dates = stack.enter_context(pair.opened(request.model, request.device, scratch, Stage(progress, 0, mapping)))
        stack.enter_context(block_cache((dates.after.imagery or dates.after.cover).dataset, 2048))
        if len({date.tags.get("LANDGRAPH_MODEL") for date in (dates.before, dates.after)} - {None}) > 1:
            progress.warn("Two models mapped these dates, and their differences count as changes. Give the two images.")
        rest = Stage(progress, mapping, 1)
        detector = Detector(dates.cells, dates.classes, request.min_area, request.min_confidence)
        comparison = stack.enter_context(compared(dates.before, detector, pair.area, scratch, Stage(rest, 0, 0.8)))
        settings = {"task": "change", "min_area": request.min_area, "min_confidence": request.min_confidence}
        tags = dates.after.tags | {"LANDGRAPH_VERSION": __version__, "LANDGRAPH_SETTINGS": json.dumps(settings)}
        write_change_map(comparison, dates.classes, pair.extent, (scratch, out), tags, Stage(rest, 0.8, 0.9))
        if vectors:
            layers.write_changes(comparison, dates.classes, vectors, Stage(rest, 0.9, 1))
        found = layers.transitions(comparison, dates.classes)
        progress.advance(1)
    result = ChangeResult(
        out, vectors, math.fsum(each.percent for each in found), found, comparison.shift_m, dates.model
    )
    progress.note(_summary(result))
    return result


def _file_for(path: Path, after: str, suffix: str) -> Path:
    return path / f"{Path(without_secrets(after)).stem}_change{suffix}" if path.is_dir() else path


def _summary(result: ChangeResult) -> str:
    moved = f"The earlier date was moved {result.shift_m:.1f} m to fit. " if result.shift_m else ""
    largest = (
        f"{each.from_name} to {each.to_name} "
        + (f"{each.percent:.2f}%" if each.hectares is None else f"{each.hectares:,.2f} ha")
        for each in result.transitions[:SHOWN_TRANSITIONS]
    )
    return moved + (
        f"{result.changed_percent:.2f}% changed: {'; '.join(largest)}." if result.transitions else "Nothing changed."
    )


JOB = Job(ChangeRequest, run)
