"""Random points to label, for an area estimate."""

from contextlib import closing
from dataclasses import KW_ONLY, dataclass
from pathlib import Path
from typing import Annotated

from pydantic import Field

from engine import defaults
from engine.jobs.job import Job
from engine.jobs.shared import ReadsMap
from engine.options import Count, Flag, GeoPackage, Seed, Source, options
from engine.progress import Progress


@options
class SampleRequest(ReadsMap):
    """Draw random points, stratified by a map's classes, to label and then give to assess."""

    map: Annotated[Source, Flag("MAP.tif")]
    """A map of classes or of roads."""
    _: KW_ONLY
    out: GeoPackage
    """Gets the layer `sample`, whose field `class` is yours to fill in."""
    points: Annotated[Count, Field(le=defaults.MAX_SAMPLE_POINTS)] = defaults.SAMPLE_POINTS
    """How many in all. Four times as many halve the margins."""
    min_per_class: Count = defaults.MIN_POINTS_PER_CLASS
    """The fewest for a rare class, or an equal share of the points if that is less."""
    seed: Seed = 0
    """The same seed gives the same points."""


@dataclass(frozen=True)
class SampleResult:
    out: Path
    points: dict[str, int]
    """How many fell on each class of the map."""


def run(request: SampleRequest, progress: Progress) -> SampleResult:
    from engine.files import check_outputs
    from engine.rasters.cache import block_cache
    from engine.rasters.class_map import ClassMap
    from engine.rasters.source import files_of
    from engine.vectors import geopackage, sampling

    with closing(ClassMap(request.map, request.reading)) as cover, block_cache(cover.dataset, 2048):
        check_outputs([request.out], files_of(cover.dataset))
        geopackage.check(request.out, 0, [sampling.LAYER])
        values, names = [each.value for each in cover.classes], [each.name for each in cover.classes]
        points, counts = sampling.draw_points(
            cover, values, request.points, request.min_per_class, request.seed, progress
        )
        sampling.write_sample(points, names, request.out, cover.grid)
    drawn = dict(zip(names, counts.tolist(), strict=True))
    shares = ", ".join(f"{count:,} on {name}" for name, count in drawn.items() if count) or "the map has no data"
    progress.note(f"Points: {len(points):,} ({shares}). Fill in their field `class`, and assess this map with them.")
    return SampleResult(request.out, drawn)


JOB = Job(SampleRequest, run)
