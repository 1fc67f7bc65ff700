"""The main job: one raster in, finished layers out."""

import functools
import itertools
import json
import math
import time
from collections.abc import Mapping
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from pathlib import Path

from engine import __version__
from engine.errors import InputError, ModelError, TooLargeError
from engine.files import check_outputs, check_suffix, staged
from engine.inference.segmenter import Layer, Segmenter
from engine.inference.stream import Stream
from engine.models import file as model_file
from engine.models.card import MapClass, ModelCard
from engine.progress import Progress, Stage
from engine.rasters.imagery import Imagery
from engine.rasters.options import ReadOptions
from engine.rasters.result import Legend, ResultWriter, pixel_size_tags
from engine.rasters.source import files_of
from engine.runtimes.device import Device, device_names
from engine.vectors.settings import VectorSettings

MAX_PIXELS = 200e9
BORDER_CLASSES = (MapClass(0, "background", "#000000"), MapClass(1, "road border", "#00e5ff"))


@dataclass(frozen=True)
class Prediction:
    task: str
    image: str
    rasters: Mapping[Layer, Path]
    """Where each wanted layer goes. `classes` is required."""
    vectors: Path | None = None
    model: Path | None = None
    device: str = "auto"
    scheduler: str | None = None
    area: str | None = None
    reading: ReadOptions = field(default_factory=ReadOptions)
    vector_settings: VectorSettings = field(default_factory=VectorSettings)

    @property
    def model_path(self) -> Path:
        return self.model or model_file.shipped_path(self.task)


def predict(job: Prediction, progress: Progress) -> None:
    """Write every output of the job, or none."""
    started = time.monotonic()
    for path in job.rasters.values():
        check_suffix(path, "a GeoTIFF", ".tif", ".tiff")
    segmenters = _segmenters_for(job)
    with Imagery(job.image, job.reading, segmenters[0].card.bands) as imagery, ExitStack() as outputs:
        stream = _plan(job, imagery, segmenters, progress)
        scratch = {layer: outputs.enter_context(staged(path)) for layer, path in job.rasters.items()}
        if job.vectors:
            _write_with_vectors(job, stream, scratch, job.vectors, progress)
        else:
            _write_rasters(job, stream, scratch, progress)
    stream.release()
    progress.note(f"Wrote {job.rasters['classes']} in {time.monotonic() - started:.1f} s.")


def _segmenters_for(job: Prediction) -> list[Segmenter]:
    path = job.model_path
    # A cluster's workers choose their own devices.
    segmenters = _load(path, path.is_file() and path.stat().st_mtime_ns, "cpu" if job.scheduler else job.device)
    segmenter = segmenters[0]
    if segmenter.card.task != job.task:
        raise ModelError(f"{path} is a model for {segmenter.card.task}. Choose one for {job.task}.")
    if "borders" in job.rasters and not segmenter.has_borders:
        raise ModelError("This model finds no road borders. Leave the border map out.")
    return segmenters


@functools.lru_cache(maxsize=4)
def _load(path: Path, _changed: int, device: str) -> list[Segmenter]:
    return [Segmenter(model_file.load(path), Device(name)) for name in device_names(device)]


def _plan(job: Prediction, imagery: Imagery, segmenters: list[Segmenter], progress: Progress) -> Stream:
    inputs = itertools.chain(files_of(imagery.dataset), [str(job.model_path), (job.area or "").partition("|")[0]])
    check_outputs([*job.rasters.values(), *([job.vectors] if job.vectors else [])], inputs)
    if "LANDGRAPH_VERSION" in imagery.dataset.tags():  # QGIS makes each result the active layer
        raise InputError(f"{job.image} is a map that LandGraph made. Choose the aerial image instead.")
    area = None
    if job.area:
        from engine.rasters.area import Area  # slow to import, and often not wanted

        area = Area(job.area, imagery.grid)
    stream = Stream(imagery, *segmenters, area=area)
    if job.scheduler:
        from engine.inference.cluster import Cluster, ClusterStream  # needs an optional extra

        cluster = Cluster(job.scheduler, job.model_path, job.device, Path(f"{job.rasters['classes']}.blocks"))
        stream = ClusterStream(imagery, segmenters[0], area, cluster)
    size = f"{stream.window.width:,} x {stream.window.height:,} pixels"
    if stream.window.width * stream.window.height * max(1, math.prod(stream.scales)) > MAX_PIXELS:
        raise TooLargeError(
            f"The job is {size}, past the limit of {MAX_PIXELS / 1e9:.0f} gigapixels. Limit it to an area."
        )
    progress.note(f"Image: {size}; {imagery.describe()}; {_describe_pixels(stream)}.")
    progress.note(f"Running {stream.card.architecture.upper()} on {stream.place}.")
    return stream


def _describe_pixels(stream: Stream) -> str:
    if stream.pixel_size_m is None:
        return "no georeference, so taken at the model's pixel size"
    height, width = (f"{side:.3g}" for side in stream.pixel_size_m)
    text = f"pixels of {width} m" if height == width else f"pixels of {width} x {height} m"
    if not (stream.imagery.grid.crs or stream.imagery.options.pixel_size_m):
        text += " (assumed, as it has no coordinate system)"
    return (
        text if stream.scales == (1, 1) else f"{text}, resampled to {stream.pixel_size_m[0] / stream.scales[0]:.3g} m"
    )


def _write_with_vectors(
    job: Prediction, stream: Stream, paths: dict[Layer, Path], out: Path, progress: Progress
) -> None:
    from engine.vectors import geopackage  # slow to import, and often not wanted
    from engine.vectors.polygons import layers as polygons
    from engine.vectors.roads import layers as roads

    names = roads.LAYERS if job.task == "roads" else polygons.LAYERS
    geopackage.check(out, stream.window.width * stream.window.height, names)
    if job.task == "roads":
        # The network is built from these, whether or not the user keeps them.
        needed: list[Layer] = ["confidence", "borders"] if stream.segmenters[0].has_borders else ["confidence"]
        paths = {each: Path(f"{paths['classes']}.{each}.tif") for each in needed} | paths
    _write_rasters(job, stream, paths, Stage(progress, 0, 0.85))
    tracing = Stage(progress, 0.85, 1)
    if job.task == "roads":
        roads.write_roads(paths["confidence"], paths.get("borders"), out, job.vector_settings, tracing)
    else:
        polygons.write_landcover(paths["classes"], out, job.vector_settings, tracing)


def _write_rasters(job: Prediction, stream: Stream, paths: Mapping[Layer, Path], progress: Progress) -> None:
    card = stream.card
    grid, tags = stream.imagery.grid.cropped(stream.window), _provenance(job, stream)
    with ExitStack() as stack:
        writers = {
            layer: stack.enter_context(
                closing(
                    ResultWriter(
                        path,
                        job.rasters.get(layer, job.rasters["classes"]),
                        grid,
                        _legend(card, layer),
                        tags,
                        kept=layer in job.rasters,
                    )
                )
            )
            for layer, path in paths.items()
        }
        started, mapped, estimated = time.monotonic(), False, False
        for blocks, done in stack.enter_context(closing(stream.blocks(paths.keys()))):
            for block in blocks:
                for layer, writer in writers.items():
                    writer.write(stream.within(block), block.layers[layer])
                mapped = True
            if not estimated and blocks and (elapsed := time.monotonic() - started) > 2 and done < 1:
                progress.note(f"About {_duration(elapsed * (1 - done) / done)} left.")
                estimated = True
            progress.advance(0.97 * done)
        if not mapped:
            progress.note("Every pixel is no-data, and so is the result.")
        for writer in writers.values():
            writer.finish()
        progress.advance(1)


def _duration(seconds: float) -> str:
    if seconds < 100:
        return f"{math.ceil(seconds)} s"
    return f"{seconds / 60:.0f} minutes" if seconds < 7200 else f"{seconds / 3600:.1f} hours"


def _legend(card: ModelCard, layer: Layer) -> Legend:
    roads = card.task == "roads"
    if layer == "confidence":
        return Legend("road probability" if roads else "confidence")
    if layer == "borders":
        return Legend("road borders", BORDER_CLASSES, clear_zero=True)
    return Legend("roads" if roads else "land cover", card.classes, clear_zero=roads)


def _provenance(job: Prediction, stream: Stream) -> dict[str, str]:
    card = stream.card
    settings = {
        "task": job.task,
        "read_as": stream.imagery.describe(),
        "pixels": _describe_pixels(stream),
        "threshold": card.threshold if job.task == "roads" else None,
        "limited_to_area": bool(job.area),
        "device": "a cluster" if job.scheduler else stream.place,
    }
    tags = {
        "LANDGRAPH_VERSION": __version__,
        "LANDGRAPH_MODEL": f"{card.architecture}, {job.model_path.name}",
        "LANDGRAPH_SETTINGS": json.dumps(settings),
    }
    if job.reading.pixel_size_m or stream.pixel_size_m is None:
        tags |= pixel_size_tags(
            job.reading.pixel_size_m or card.pixel_size_m[1], stream.imagery.grid.cropped(stream.window)
        )
    return tags
