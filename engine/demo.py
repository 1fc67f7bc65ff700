"""Run both tasks on a raster, or on a drawn scene, and leave their layers and a preview."""

from collections.abc import Sequence
from pathlib import Path

from engine import cli
from engine.progress import Progress, Stage


def job(arguments: Sequence[str], progress: Progress) -> None:
    parser = cli.Parser("demo", __doc__)
    parser.add_argument("raster", nargs="?")
    parser.add_argument("--out", type=Path, default=Path("demo"), metavar="DIR")
    given = parser.parse_args(arguments)

    from engine.drawn_scene import draw_scene
    from engine.files import staged
    from engine.inference.prediction import Prediction, predict
    from engine.reports.preview import write_preview

    out, image = given.out, given.raster or str(given.out / "drawn-scene.tif")
    if not given.raster:
        progress.note("This scene is drawn, not a photograph. Use 'make demo RASTER=file' to map your own image.")
        with staged(Path(image)) as scratch:
            draw_scene(scratch)
    maps = {task: out / f"{task}.tif" for task in ("landcover", "roads")}
    for number, (task, path) in enumerate(maps.items()):
        predict(
            Prediction(task, image, {"classes": path}, out / "layers.gpkg"),
            Stage(progress, number / 2, (number + 1) / 2),
        )
    captions = ("Image" if given.raster else "Drawn scene, not a photograph", "Land cover", "Roads")
    write_preview(image, list(maps.values()), captions, out / "preview.png")
    progress.note(f"See {out / 'preview.png'}. The layers are beside it, ready for QGIS.")


if __name__ == "__main__":
    cli.run(job)
