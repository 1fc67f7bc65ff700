"""Building footprints from a saved raster."""

from contextlib import ExitStack, closing
from dataclasses import KW_ONLY, dataclass
from pathlib import Path
from typing import Annotated

from engine import defaults
from engine.jobs.job import Job
from engine.jobs.shared import ReadsMap
from engine.options import Flag, GeoPackage, Source, options
from engine.progress import Progress
from engine.vectors.settings import Size


@options
class FootprintsRequest(ReadsMap):
    """Outline each building of a saved land-cover map or a mask, with straight walls."""

    map: Annotated[Source, Flag("MAP.tif")]
    """A land-cover map, or a mask of 0 and one other value."""
    _: KW_ONLY
    out: GeoPackage
    """Gets the layer `buildings`."""
    confidence: Source | None = None
    """The confidence raster of the same run. It gives each building its confidence, and parts more neighbours."""
    building_class: Annotated[str, Flag("NAME")] | int | None = None
    """The class to outline, by name or value, if it is not called building."""
    min_area: Size = defaults.MIN_BUILDING
    """The smallest building, in square metres."""


@dataclass(frozen=True)
class FootprintsResult:
    out: Path
    buildings: int
    hectares: float | None
    """Of all their roofs. None if the map has no pixel size."""


def run(request: FootprintsRequest, progress: Progress) -> FootprintsResult:
    from engine.files import check_outputs
    from engine.rasters.cache import block_cache
    from engine.rasters.source import files_of, open_raster
    from engine.vectors import geopackage
    from engine.vectors.footprints import layers
    from engine.vectors.footprints.roof_map import RoofMap, opened_confidence

    with open_raster(request.map) as dataset:
        check_outputs([request.out], [*files_of(dataset), request.confidence or ""])
        geopackage.check(request.out, dataset.width * dataset.height, [layers.LAYER])
    with ExitStack() as stack:
        roofs = stack.enter_context(closing(RoofMap(request.map, request.building_class, request.reading)))
        confidence = stack.enter_context(opened_confidence(request.confidence, roofs))
        stack.enter_context(block_cache(roofs.dataset, 1024))
        package = stack.enter_context(geopackage.updating(request.out, roofs.grid))
        totals = layers.write_buildings(roofs, confidence, package, request.min_area, progress)
    progress.note(str(totals))
    return FootprintsResult(request.out, totals.count, totals.hectares)


JOB = Job(FootprintsRequest, run)
