"""A training run, from dataset folders or from a layer of labels."""

import os
import time
from dataclasses import KW_ONLY, dataclass, fields, replace
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from engine import defaults
from engine.errors import OptionError
from engine.jobs.job import Job
from engine.jobs.shared import ReadsBands
from engine.metrics.held_out import HeldOutScore
from engine.models.card import ArchitectureName
from engine.options import Count, Flag, Folder, Many, Metres, Named, Positive, Seed, Share, Source, options
from engine.progress import Progress
from engine.training.plan import MODEL_FILE, Crop, Plan, Zoom
from engine.training.planning import make_plan
from engine.training.presets import PresetName


@options
class TrainingImage(ReadsBands):
    """A raster, with the options that are for it alone."""

    source: Source


_Image = Annotated[TrainingImage, BeforeValidator(lambda each: each if isinstance(each, dict) else {"source": each})]


@options
class TrainRequest(ReadsBands):
    """Train a network. The best model is OUT/model.safetensors."""

    # None leaves a choice to the preset, to the run that is resumed, or else to the plan's default.
    _: KW_ONLY
    out: Folder
    """The run's folder."""
    model: Annotated[ArchitectureName, Flag("NETWORK")] | None = None
    """gib-rss for land cover, or hns-gnn for roads."""
    data: Many[Folder] | None = None
    """Dataset folders."""
    val: Many[Folder] | None = None
    """The datasets whose val splits score the run, if not those that it trains on."""
    image: Annotated[Many[_Image], Flag("X.tif", scopes=("bands", "crs", "nodata"))] | None = None
    """Rasters, in place of datasets."""
    labels: Source | None = None
    """Class polygons, or road lines, on those rasters."""
    field: Annotated[str, Flag("NAME")] | None = None
    """The field with each polygon's class."""
    only_drawn: bool = False
    """Give just the drawn classes, and drop the starting model's."""
    width: Metres = defaults.ROAD_WIDTH
    """The width of the road lines."""
    area: Source | None = None
    """Polygons in which every road is drawn."""
    minutes: Annotated[Positive, Flag(default=Plan.minutes)] | None = None
    """The time for the whole job. Teaching from labels takes seconds, and fine-tunes for the rest."""
    steps: Count | None = None
    """A length in steps, in place of minutes."""
    preset: PresetName | None = None
    """A paper's recipe for that benchmark."""
    start: Annotated[Source, Flag("START", "from")] | None = None
    """imagenet (the default for datasets), shipped (for labels), accurate, fast, scratch or a model file."""
    resume: bool = False
    """Go on with the run that is in the folder."""
    shares: Annotated[Many[Positive], Flag("SHARE")] | None = None
    """How often each dataset is drawn from."""
    favour: Annotated[Named[Positive], Flag("DATASET/WHAT=N")] | None = None
    """Sample a class, or some images, N times as often."""
    pixel_size: Annotated[Many[Metres], Field(max_length=2)] | None = None
    """The ground pixel size to learn, or the two ends of a range."""
    extra_bands: Annotated[Many[Count], Flag("BAND")] | None = None
    """Bands besides red, green and blue."""
    crop: Annotated[Crop, Flag("PIXELS", default=Plan.crop)] | None = None
    """The side of a training crop, a multiple of 32."""
    batch: Annotated[Count, Flag("CROPS", default=Plan.batch)] | None = None
    """The batch size."""
    optimiser: Literal["adamw", "muon"] | None = None
    """adamw by default. muon learns more from each step, and takes about a tenth longer over it."""
    learning_rate: Annotated[Positive, Flag("RATE", default=Plan.learning_rate)] | None = None
    """The peak learning rate."""
    encoder_rate: Annotated[Positive, Flag("SHARE", default=Plan.encoder_rate)] | None = None
    """The encoder's learning rate, as a share of the rest's."""
    keep_statistics: bool | None = None
    """Freeze batch norms' statistics as the starting model has them."""
    augment: Annotated[Share, Flag("STRENGTH", default=Plan.augment)] | None = None
    """The strength of colour changes, from 0 to 1."""
    synthesis: Annotated[Share, Flag("STRENGTH", default=Plan.synthesis)] | None = None
    """How often dirt roads, muddy water and roofs are painted into crops, from 0 to 1."""
    grey: Annotated[Share, Flag("SHARE", default=Plan.grey)] | None = None
    """The share of crops that are shown in grey, at full strength."""
    zoom: Annotated[Zoom, Flag("FACTOR", default=Plan.zoom)] | None = None
    """The most that a crop is enlarged or reduced by, beyond the model's pixel sizes."""
    settings: Annotated[Named[Any], Flag("NAME=VALUE", "set")] | None = None
    """Settings of the network and its loss."""
    seed: Annotated[Seed, Flag("N", default=Plan.seed)] | None = None
    """The random seed."""
    device: Annotated[str, Flag(default=Plan.device)] | None = None
    """Where to train, as for predict."""


@dataclass(frozen=True)
class TrainResult:
    out: Path
    model: Path
    """The best model's file."""
    steps: int
    score: float | None
    """Its road IoU, or mean IoU, on held-out labels. None if they are too few to tell."""
    teaching: HeldOutScore | None = None
    """For drawn labels: the taught head's scores beside the starting model's."""


def run(request: TrainRequest, progress: Progress) -> TrainResult:
    started = time.monotonic()
    plan = _plan(request)
    if request.image and not request.resume:
        return _from_labels(request, plan, progress, started)
    if request.resume and (request.image or request.labels):
        progress.note("The run goes on with the images and labels that it began with. For others, start a new one.")

    from engine.training.run import Run

    training = Run(plan, request.out, progress, resume=request.resume)
    training.train(started)
    return TrainResult(request.out, request.out / MODEL_FILE, training.trainer.steps, training.position.best)


def _plan(request: TrainRequest) -> Plan:
    from_labels = bool(request.image and request.labels)
    if not request.resume and not ((request.model or request.preset) and from_labels != bool(request.data)):
        raise OptionError("Say what to train with --model, and on what with either --data, or --image and --labels.")
    if request.image and request.data and not request.resume:
        raise OptionError("Train on either --data, or --image and --labels.")
    chosen = {each.name: getattr(request, each.name, None) for each in fields(Plan)} | {
        "architecture": request.model,
        "data": request.data and [str(folder.resolve()) for folder in request.data],
        "val": request.val and [str(folder.resolve()) for folder in request.val],
        "pixel_size_m": request.pixel_size,
    }
    chosen = {name: value for name, value in chosen.items() if value is not None}
    return make_plan(chosen, request.preset, request.out, resume=request.resume)


def _from_labels(request: TrainRequest, plan: Plan, progress: Progress, started: float) -> TrainResult:
    if int(os.environ.get("WORLD_SIZE", 1)) > 1:
        raise OptionError("Training from --image takes one process. Run it without torchrun.")
    from engine.datasets.drawn_labels import VectorLabels
    from engine.training.teaching.rounds import Round

    images = []
    for image in request.image or ():
        own = {name: value for name, value in vars(image.reading).items() if value is not None}
        images.append((image.source, replace(request.reading, **own)))
    labels = VectorLabels(request.labels or "", request.field, request.width, request.area, request.only_drawn)
    outcome = Round(plan, request.out, progress, started).run(images, labels, timed=request.minutes is not None)
    return TrainResult(request.out, request.out / MODEL_FILE, outcome.steps, outcome.score, outcome.held_out)


JOB = Job(TrainRequest, run)
