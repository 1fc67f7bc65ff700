"""The Teach panel's job. It is for the warm worker alone, which keeps the features from one stroke to the next."""

import base64
import functools
import io
from dataclasses import KW_ONLY, dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from engine.errors import DatasetError
from engine.jobs.job import Job
from engine.jobs.shared import ChoosesTier
from engine.jobs.train import TrainingImage
from engine.models.card import MapClass, TaskName
from engine.options import File, Source, options
from engine.progress import Progress

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray
    from rasterio.windows import Window

    from engine.rasters.grid import Grid
    from engine.training.teaching.picture import Picture
    from engine.training.teaching.teacher import Teacher

Point = tuple[float, float]


@options
class PreviewRequest(ChoosesTier):
    """Teach a model from strokes, and map a view with it, score it or save it."""

    _: KW_ONLY
    task: TaskName
    images: tuple[TrainingImage, ...] = ()
    """The rasters that the strokes are on."""
    labels: Source | None = None
    field: str | None = None
    classes: tuple[MapClass, ...] = ()
    """The names and colours that the user chose."""
    shown: TrainingImage | None = None
    """The raster to map."""
    view: tuple[float, float, float, float] | None = None
    """West, south, east and north, in its coordinate system."""
    score: bool = False
    out: File | None = None
    """Where to save the model."""


@dataclass(frozen=True)
class View:
    classes: str
    doubt: str
    """Both are PNG files with a palette, in base 64."""
    corners: list[Point]
    unsure: list[Point]


@dataclass(frozen=True)
class PreviewResult:
    classes: tuple[MapClass, ...]
    """With those that only the strokes name."""
    view: View | None
    score: str | None


def run(request: PreviewRequest, progress: Progress) -> PreviewResult:
    from engine.datasets.drawn_labels import VectorLabels, read_labels
    from engine.models import catalogue
    from engine.models import file as model_file
    from engine.training.teaching.picture import check_view, draw

    chosen = catalogue.choose(request.model, request.task, progress)
    teacher = _teacher(chosen.path, chosen.path.stat().st_mtime_ns, chosen.name, request.device)
    images = [(each.source, each.reading) for each in request.images]
    shown = [(request.shown.source, request.shown.reading)] if request.shown and request.view else []
    with teacher.opened(images) as lattices, teacher.opened(shown) as mapped:
        windows = [_window(each.imagery.grid, request.view or ()) for each in mapped]
        for lattice, window in zip(mapped, windows, strict=True):
            check_view(lattice, window)
        given = VectorLabels(request.labels or "", request.field, classes=request.classes)
        labels = read_labels(given, [each.imagery for each in lattices if request.labels], teacher.start.card)
        classes, view = labels.classes.classes, None
        for lattice, window in zip(mapped, windows, strict=True):
            teacher.cache.fill(lattice, window, progress)  # in one pass, which mostly serves the strokes too
        fitted = teacher.teach(labels, lattices, progress)
        for lattice, window in zip(mapped, windows, strict=True):
            picture = draw(teacher.cache, lattice, window, fitted.head if fitted else None, classes, progress)
            view = _view(picture, lattice.imagery.grid)
        score = teacher.score(fitted, progress) if fitted and (request.score or request.out) else None
    if request.out:
        if fitted is None:
            raise DatasetError("There are no strokes on this image yet. Paint some first.")
        model_file.save(teacher.model(fitted, score), request.out)
    return PreviewResult(classes, view, str(score) if score else None)


@functools.lru_cache(maxsize=1)
def _teacher(path: Path, _changed: int, name: str, device: str) -> "Teacher":
    from engine.models import file as model_file
    from engine.runtimes.device import Device
    from engine.training.teaching.teacher import Teacher

    return Teacher(model_file.load(path), name, Device(device), Progress())


def _window(grid: "Grid", view: tuple[float, ...]) -> "Window":
    import numpy as np
    from rasterio.windows import Window

    corners = np.array([(x, y) for x in view[::2] for y in view[1::2]])
    pixels = grid.to_pixels(corners) if grid.is_placed else corners * (1, -1)  # where QGIS shows a plain picture
    (left, top), (right, bottom) = np.clip([pixels.min(0), pixels.max(0)], 0, (grid.width, grid.height))
    return Window(left, top, right - left, bottom - top)


def _view(picture: "Picture", grid: "Grid") -> View:
    import numpy as np

    def on_map(pixels: "NDArray[np.float64]") -> list[Point]:
        return (grid.to_map(pixels) if grid.is_placed else pixels * (1, -1)).tolist()

    (top, bottom), (left, right) = picture.window.toranges()
    corners = np.array([(left, top), (right, top), (right, bottom), (left, bottom)], float)
    return View(_png(picture.classes), _png(picture.doubt), on_map(corners), on_map(picture.least_sure()))


def _png(values: "NDArray[np.uint8]") -> str:
    from PIL import Image

    image, file = Image.fromarray(values), io.BytesIO()
    image.putpalette(bytes(768))
    image.save(file, "PNG", compress_level=1)
    return base64.b64encode(file.getvalue()).decode()


JOB = Job(PreviewRequest, run)
