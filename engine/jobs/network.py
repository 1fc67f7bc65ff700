"""Road vectors from a saved raster."""

from dataclasses import KW_ONLY, dataclass
from pathlib import Path
from typing import Annotated

from engine.jobs.job import Job
from engine.jobs.shared import ReadsMap
from engine.options import Flag, GeoPackage, Source, options
from engine.progress import Progress
from engine.vectors.settings import VectorSettings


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


@dataclass(frozen=True)
class NetworkResult:
    out: Path


def run(request: NetworkRequest, progress: Progress) -> NetworkResult:
    from engine.files import check_outputs
    from engine.rasters.source import files_of, open_raster
    from engine.vectors import geopackage
    from engine.vectors.roads import layers

    with open_raster(request.roads) as roads:
        check_outputs([request.out], [*files_of(roads), request.borders or ""])
        geopackage.check(request.out, roads.width * roads.height, layers.LAYERS)
    layers.write_roads(request.roads, request.borders, request.out, request, progress, request.reading)
    return NetworkResult(request.out)


JOB = Job(NetworkRequest, run)
