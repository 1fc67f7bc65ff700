"""A first look."""

from dataclasses import KW_ONLY, dataclass
from pathlib import Path
from typing import Annotated

from engine.jobs import predict
from engine.jobs.job import Job
from engine.jobs.shared import ChoosesTier
from engine.models.card import TASK_NAMES
from engine.options import Flag, Folder, Source, options
from engine.progress import Progress, Stage


@options
class DemoRequest(ChoosesTier):
    """Run both tasks on a raster, or on a drawn scene, and leave their layers and a preview."""

    raster: Annotated[Source, Flag("RASTER")] | None = None
    """An aerial image."""
    _: KW_ONLY
    out: Folder = Path("demo")
    """The folder for the results."""


@dataclass(frozen=True)
class DemoResult:
    out: Path
    preview: Path


def run(request: DemoRequest, progress: Progress) -> DemoResult:
    from engine.drawn_scene import draw_scene
    from engine.files import staged
    from engine.reports.preview import write_preview

    out, image = request.out, request.raster or str(request.out / "drawn-scene.tif")
    if not request.raster:
        progress.note("This scene is drawn, not a photograph. Use 'make demo RASTER=file' to map your own image.")
        with staged(Path(image)) as scratch:
            draw_scene(scratch)
    maps = []
    for number, task in enumerate(TASK_NAMES):
        mapping = predict.PredictRequest(
            task,
            image,
            out=out / f"{task}.tif",
            vectors=out / "layers.gpkg",
            model=request.model,
            device=request.device,
        )
        maps.append(predict.run(mapping, Stage(progress, number / 2, (number + 1) / 2)).out)
    captions = ("Image" if request.raster else "Drawn scene, not a photograph", "Land cover", "Roads")
    write_preview(image, maps, captions, out / "preview.png")
    progress.note(f"See {out / 'preview.png'}. The layers are beside it, ready for QGIS.")
    return DemoResult(out, out / "preview.png")


JOB = Job(DemoRequest, run)
