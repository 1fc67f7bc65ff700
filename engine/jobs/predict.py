"""Map one raster, or many."""

from collections import Counter
from dataclasses import KW_ONLY, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from pydantic import Field

from engine.errors import OptionError, without_secrets
from engine.jobs.job import Job
from engine.jobs.shared import ChoosesTier, ReadsImagery
from engine.models.card import TaskName
from engine.options import Flag, GeoPackage, GeoTiff, Many, Source, options
from engine.progress import Progress
from engine.vectors.settings import VectorSettings

if TYPE_CHECKING:
    from engine.inference.prediction import Prediction
    from engine.models.catalogue import ChosenModel
    from engine.tasks.task import Layer, Summary


@options
class PredictRequest(ChoosesTier, ReadsImagery, VectorSettings):
    """Map land cover or roads in a raster."""

    task: TaskName
    """What to map."""
    images: Annotated[Many[Source], Field(min_length=1), Flag("IMAGE")]
    """A file, a /vsi path or an address. With several, each output is a folder."""
    _: KW_ONLY
    out: GeoTiff
    """The map. In a folder, it is STEM_TASK.tif."""
    vectors: GeoPackage | None = None
    """Also polygons and buildings, or the road network."""
    confidence: GeoTiff | None = None
    """Also the confidence, in percent."""
    borders: GeoTiff | None = None
    """Also the road borders."""
    area: Source | None = None
    """Polygons that limit the work."""
    scheduler: Annotated[str, Flag("ADDRESS")] | None = None
    """A Dask cluster to spread the work over."""


@dataclass(frozen=True)
class PredictResult:
    out: Path
    """The map or, for several images, their folder. The other outputs are likewise."""
    vectors: Path | None
    confidence: Path | None
    borders: Path | None
    maps: list[Path]
    """Each image's map."""
    summaries: list["Summary"]
    """With `vectors`, each image's totals: hectares by class, or kilometres of road."""
    classes: dict[int, str]
    """The name of each value of the map."""
    model: str
    """A shipped model's name, such as roads:fast, or else the file's."""
    tier: str | None


def run(request: PredictRequest, progress: Progress) -> PredictResult:
    from engine.inference.batch import predict_each
    from engine.inference.prediction import predict
    from engine.models import catalogue

    if request.existing and not request.vectors:
        raise OptionError("The roads that your layer lacks go in a GeoPackage. Name one with --vectors.")
    model = catalogue.choose(request.model, request.task, progress)
    first, *others = predictions = [_prediction(request, image, model) for image in request.images]
    if others:
        _check_names(predictions)
        mapped = predict_each(predictions, progress)
        outputs = request.out, request.vectors, request.confidence, request.borders
    else:
        mapped = [predict(first, progress)]
        outputs = first.rasters["classes"], first.vectors, first.rasters.get("confidence"), first.rasters.get("borders")
    maps = [each.rasters["classes"] for each in predictions]
    summaries = [each.summary for each in mapped if each.summary]
    return PredictResult(*outputs, maps, summaries, mapped[0].classes, model.name, model.tier)


def _prediction(request: PredictRequest, image: str, model: "ChosenModel") -> "Prediction":
    from engine.inference.prediction import Prediction

    def file_for(path: Path, ending: str) -> Path:
        several = len(request.images) > 1
        if several and path.suffix.lower() in (".tif", ".tiff", ".gpkg") and not path.is_dir():
            raise OptionError(f"With several images each output is a folder, and {path} is a file name. Name a folder.")
        is_folder = several or path.is_dir() or (request.out.is_dir() and not path.suffix)
        return path / f"{_stem(image)}_{request.task}{ending}" if is_folder else path

    extras: dict[Layer, Path | None] = {"confidence": request.confidence, "borders": request.borders}
    rasters = {layer: file_for(path, f"_{layer}.tif") for layer, path in extras.items() if path}
    return Prediction(
        task=request.task,
        image=image,
        model=model,
        rasters={"classes": file_for(request.out, ".tif"), **rasters},
        vectors=request.vectors and file_for(request.vectors, ".gpkg"),
        device=request.device,
        scheduler=request.scheduler,
        area=request.area,
        reading=request.reading,
        vector_settings=request,
    )


def _stem(image: str) -> str:
    return Path(without_secrets(image)).stem


def _check_names(predictions: list["Prediction"]) -> None:
    from engine.files import check_outputs

    images = [each.image for each in predictions]
    stem, times = Counter(_stem(image).casefold() for image in images).most_common(1)[0]
    if times > 1:
        raise OptionError(f"{times} images are named {stem}, and so would their results be. Map them in separate runs.")
    check_outputs([path for each in predictions for path in each.rasters.values()], images)


JOB = Job(PredictRequest, run)
