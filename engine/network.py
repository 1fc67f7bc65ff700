"""Build the road network from a saved road mask or confidence raster."""

from collections.abc import Sequence
from pathlib import Path

from engine import cli
from engine.progress import Progress
from engine.vectors.settings import VectorSettings


def job(arguments: Sequence[str], progress: Progress) -> None:
    parser = cli.Parser("network", __doc__)
    parser.add_argument("roads", metavar="ROADS.tif", help="a mask or, better for bridging gaps, a confidence raster")
    parser.add_argument("--out", type=Path, required=True, metavar="X.gpkg")
    parser.add_argument("--borders", metavar="X.tif", help="the border map of the same run")
    parser.add_reading(bands=False)
    VectorSettings.add_to(parser)
    given = parser.parse_args(arguments)

    from engine.files import check_outputs
    from engine.rasters.source import files_of, open_raster
    from engine.vectors import geopackage
    from engine.vectors.roads import layers

    with open_raster(given.roads) as roads:
        check_outputs([given.out], [*files_of(roads), given.borders or ""])
        geopackage.check(given.out, roads.width * roads.height, layers.LAYERS)
    layers.write_roads(
        given.roads,
        given.borders,
        given.out,
        VectorSettings.from_arguments(given),
        progress,
        cli.reading_options(vars(given)),
    )


if __name__ == "__main__":
    cli.run(job)
