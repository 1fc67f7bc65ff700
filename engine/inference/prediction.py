"""One raster in, finished layers out: open, plan, stream and write, vectorise."""

import itertools
import math
import time
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path

from engine.errors import ModelError, TooLargeError
from engine.files import check_outputs, check_suffix, staged
from engine.inference.provenance import describe_pixels, result_tags
from engine.inference.segmenter import Segmenter, load_segmenters
from engine.inference.stream import Stream
from engine.inference.writing import write_rasters
from engine.models.catalogue import ChosenModel
from engine.progress import Progress, Stage
from engine.rasters.imagery import Imagery
from engine.rasters.options import ReadOptions
from engine.rasters.source import files_of
from engine.tasks.task import Layer, Summary
from engine.vectors.settings import VectorSettings

MAX_PIXELS = 200e9
RASTERS_SHARE = 0.85
"""Of the progress, when vectors follow."""


@dataclass(frozen=True)
class Prediction:
    task: str
    image: str
    model: ChosenModel
    rasters: Mapping[Layer, Path]
    """Where each wanted layer goes. `classes` is required."""
    vectors: Path | None = None
    device: str = "auto"
    scheduler: str | None = None
    area: str | None = None
    reading: ReadOptions = field(default_factory=ReadOptions)
    vector_settings: VectorSettings = field(default_factory=VectorSettings)
    cores: int | None = None
    """All, by default."""


@dataclass(frozen=True)
class Mapped:
    classes: dict[int, str]
    summary: "Summary | None"
    """Of the vector layers, if there are any."""


def predict(job: Prediction, progress: Progress) -> Mapped:
    """Write every output of the job, or none."""
    started = time.monotonic()
    for path in job.rasters.values():
        check_suffix(path, "a GeoTIFF", ".tif", ".tiff")
    # A cluster's workers choose their own devices.
    segmenters = segmenters_for(job.task, job.model, "cpu" if job.scheduler else job.device, progress)
    task, card = segmenters[0].task, segmenters[0].card
    if not job.rasters.keys() <= task.legends(card).keys():
        raise ModelError("This model finds no road borders. Leave the border map out.")

    with Imagery(job.image, job.reading, card.bands) as imagery, ExitStack() as outputs:
        stream = _plan(job, imagery, segmenters, progress)
        scratch = {layer: outputs.enter_context(staged(path)) for layer, path in job.rasters.items()}
        for layer in task.vector_inputs(card) if job.vectors else ():
            scratch.setdefault(layer, Path(f"{scratch['classes']}.{layer}.tif"))
        tags = result_tags(stream, job.model, on_cluster=bool(job.scheduler))
        write_rasters(stream, scratch, job.rasters, tags, Stage(progress, 0, RASTERS_SHARE if job.vectors else 1))
        tracing = Stage(progress, RASTERS_SHARE, 1)
        summary = task.vectorise(scratch, job.vectors, job.vector_settings, tracing) if job.vectors else None
    stream.release()
    progress.note(f"Wrote {job.rasters['classes']} in {time.monotonic() - started:.1f} s.")
    return Mapped({each.value: each.name for each in card.classes}, summary)


def segmenters_for(task: str, model: ChosenModel, device: str, progress: Progress) -> list[Segmenter]:
    segmenters = load_segmenters(model.path, device, progress)
    if segmenters[0].card.task != task:
        raise ModelError(f"{model.name} is a model for {segmenters[0].card.task}. Choose one for {task}.")
    return segmenters


def _plan(job: Prediction, imagery: Imagery, segmenters: list[Segmenter], progress: Progress) -> Stream:
    """Everything that can be refused before the work begins."""
    inputs = itertools.chain(files_of(imagery.dataset), [str(job.model.path), (job.area or "").partition("|")[0]])
    check_outputs([*job.rasters.values(), *([job.vectors] if job.vectors else [])], inputs)
    stream = _stream(job, imagery, segmenters)
    pixels = stream.window.width * stream.window.height
    size = f"{stream.window.width:,} x {stream.window.height:,} pixels"
    if pixels * max(1, math.prod(stream.scales)) > MAX_PIXELS:
        raise TooLargeError(
            f"The job is {size}, past the limit of {MAX_PIXELS / 1e9:.0f} gigapixels. Limit it to an area."
        )
    if job.vectors:
        from engine.vectors import geopackage  # slow to import, and often not wanted

        geopackage.check(job.vectors, pixels, segmenters[0].task.vector_layers)
        if existing := job.vector_settings.existing:
            segmenters[0].task.check_existing(existing, imagery.grid.cropped(stream.window), job.vectors)
    progress.note(f"Image: {size}; {imagery.describe()}; {describe_pixels(stream)}.")
    progress.note(f"Running {job.model.name} ({stream.card.architecture.upper()}) on {stream.place}.")
    return stream


def _stream(job: Prediction, imagery: Imagery, segmenters: list[Segmenter]) -> Stream:
    area = None
    if job.area:
        from engine.rasters.area import Area  # slow to import, and often not wanted

        area = Area(job.area, imagery.grid)
    if not job.scheduler:
        return Stream(imagery, *segmenters, area=area, cores=job.cores)
    from engine.inference.cluster import Cluster, ClusterStream  # needs an optional extra

    cluster = Cluster(job.scheduler, job.model.path, job.device, Path(f"{job.rasters['classes']}.blocks"))
    return ClusterStream(imagery, segmenters[0], area, cluster)
