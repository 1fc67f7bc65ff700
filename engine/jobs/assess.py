"""A finished map's accuracy."""

from dataclasses import KW_ONLY
from typing import TYPE_CHECKING, Annotated

from engine import defaults
from engine.jobs.job import Job
from engine.jobs.shared import Crs, NoData, ReadsMap
from engine.options import File, Flag, GeoTiff, Metres, Source, options
from engine.progress import Progress
from engine.rasters.options import ReadOptions

if TYPE_CHECKING:
    from engine.evaluation.comparison import Assessment


@options
class AssessRequest(ReadsMap):
    """Score a finished map against a reference."""

    result: Annotated[Source, Flag("RESULT")]
    """A map of classes or of roads."""
    reference: Annotated[Source, Flag("REFERENCE")]
    """A raster, polygons, points or road lines, in any coordinate system."""
    _: KW_ONLY
    field: Annotated[str, Flag("NAME")] | None = None
    """The field with each feature's class, as a name or a value."""
    buildings: bool = False
    """The reference has no classes: it is polygons or a mask of every building on the map."""
    confidence: Source | None = None
    """The map's confidence raster, so that buildings are counted as they were outlined with its help."""
    width: Metres = defaults.ROAD_WIDTH
    """The width of road lines."""
    skip_unmatched: bool = False
    """Leave out reference classes that the map lacks."""
    report: Annotated[File, Flag("X.html")] | None = None
    """Also a page with every figure."""
    disagreement: GeoTiff | None = None
    """Also a layer of where the two differ."""
    reference_crs: Crs | None = None
    """The reference's true coordinate system."""
    reference_nodata: NoData | None = None
    """The reference's true no-data."""


def run(request: AssessRequest, progress: Progress) -> "Assessment":
    from engine.evaluation.comparison import Comparison, assess
    from engine.reports.text import building_line, estimate_lines, score_lines

    found = assess(
        Comparison(
            request.result,
            request.reference,
            request.field,
            request.width,
            request.skip_unmatched,
            request.report,
            request.disagreement,
            request.reading,
            ReadOptions(crs=request.reference_crs, nodata=request.reference_nodata),
            request.buildings,
            request.confidence,
        ),
        progress,
    )
    lines = score_lines(found.scores)
    if network := found.network:
        lines.append(
            f"Completeness {network.completeness:.3f}, correctness {network.correctness:.3f}, APLS {network.apls:.3f}."
        )
    if found.buildings:
        lines.append(building_line(found.buildings))
    if found.area_weighted:
        lines += estimate_lines(found.area_weighted)
    if found.unlabelled_points:
        lines.append(f"Points with no class yet were left out: {found.unlabelled_points:,}.")
    if found.matched_by_value:
        lines.append(f"The reference's numbers were read as: {', '.join(found.matched_by_value)}.")
    if found.left_out:
        lines.append(f"Left out, as the map lacks them: {', '.join(found.left_out)}.")
    progress.note("\n".join(lines))
    return found


JOB = Job(AssessRequest, run, inline="scores")
