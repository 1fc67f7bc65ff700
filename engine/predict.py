"""Map land cover or roads in a raster."""

import os
from collections.abc import Sequence
from pathlib import Path

from engine import cli
from engine.progress import Progress
from engine.vectors.settings import VectorSettings


def job(arguments: Sequence[str], progress: Progress) -> None:
    parser = cli.Parser("predict", __doc__)
    add = parser.add_argument
    add("task", choices=["landcover", "roads"])
    add(
        "images",
        nargs="+",
        metavar="IMAGE",
        help="a file, a /vsi path or an address; with several, outputs are folders",
    )
    add("--out", type=Path, required=True, metavar="X.tif", help="the map")
    add("--vectors", type=Path, metavar="X.gpkg", help="also polygons, or the road network")
    add("--confidence", type=Path, metavar="X.tif", help="also the confidence, in percent")
    add("--borders", type=Path, metavar="X.tif", help="also the road borders")
    add("--model", type=Path, metavar="FILE", help="a model other than the shipped one")
    parser.add_device()
    add("--scheduler", metavar="ADDRESS", help="of a Dask cluster to spread the work over")
    parser.add_reading()
    add("--pixel-size", type=cli.positive, metavar="METRES", help="the image's true ground pixel size")
    add("--area", metavar="FILE", help="polygons that limit the work")
    VectorSettings.add_to(parser)
    given = parser.parse_intermixed_args(arguments)

    from engine.inference.many import predict_many
    from engine.inference.prediction import Prediction, predict
    from engine.inference.segmenter import Layer

    rasters: dict[Layer, Path] = {"classes": given.out, "confidence": given.confidence, "borders": given.borders}
    prediction = Prediction(
        task=given.task,
        image=given.images[0],
        rasters={layer: path for layer, path in rasters.items() if path},
        vectors=given.vectors,
        model=None if given.model == Path("shipped") else given.model,
        device=given.device,
        scheduler=given.scheduler,
        area=given.area,
        reading=cli.reading_options(vars(given)),
        vector_settings=VectorSettings.from_arguments(given),
    )
    if len(given.images) > 1 or (os.path.isdir(given.out) and not given.out.suffix):
        predict_many(prediction, given.images, progress)
    else:
        predict(prediction, progress)


if __name__ == "__main__":
    cli.run(job)
