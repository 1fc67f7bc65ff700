"""Road vectors from a saved raster."""

from dataclasses import KW_ONLY, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from engine.jobs.job import Job
from engine.jobs.shared import ReadsMap
from engine.options import Flag, GeoPackage, Source, options
from engine.progress import Progress
from engine.vectors.settings import VectorSettings

if TYPE_CHECKING:
    from engine.vectors.roads.layers import RoadSummary


@options
class NetworkRequest(ReadsMap, VectorSettings):
    """Build the road network from a saved road mask or confidence raster."""

    roads: Annotated[Source, Flag("ROADS.tif")]
    """A mask or, better for bridging gaps, a confidence raster."""
    _: KW_ONLY
    out: GeoPackage
    """The network's layers."""
    borders: Source | None = None
    """The border map of the same run."""
    landcover: Source | None = None
    """A land-cover map of the same place, so that no gap is bridged across a building or water."""


@dataclass(frozen=True)
class NetworkResult:
    out: Path
    roads: "RoadSummary"


def run(request: NetworkRequest, progress: Progress) -> NetworkResult:
    from engine.files import check_outputs
    from engine.rasters.grid import Grid
    from engine.rasters.source import files_of, open_raster
    from engine.vectors import geopackage
    from engine.vectors.roads import layers

    with open_raster(request.roads) as roads:
        check_outputs([request.out], [*files_of(roads), request.borders or "", request.landcover or ""])
        geopackage.check(request.out, roads.width * roads.height, layers.LAYERS)
        if request.existing:
            layers.check_update(request.out, Grid.of(roads, request.crs), request.existing)
    summary = layers.write_roads(
        request.roads, request.borders, request.out, request, progress, request.reading, request.landcover
    )
    return NetworkResult(request.out, summary)


JOB = Job(NetworkRequest, run, inline="roads")
