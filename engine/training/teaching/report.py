"""What a round of teaching leaves to look at: samples.png and report.html."""

import base64
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from rasterio.windows import Window

from engine.datasets.drawn_labels import Scene
from engine.files import staged
from engine.inference.tile_reader import read_tile
from engine.inference.tiles import Tile
from engine.metrics.held_out import HeldOutScore
from engine.progress import Progress
from engine.rasters.features import Burner
from engine.rasters.result import NODATA
from engine.reports.pages import write_page
from engine.reports.pictures import overlay, sheet
from engine.training.teaching.lattice import Lattice
from engine.training.teaching.picture import draw
from engine.training.teaching.teacher import Fitted, Teacher

SAMPLES = 3


def write_report(out: Path, teacher: Teacher, fitted: Fitted, lattices: Sequence[Lattice], score: HeldOutScore) -> None:
    drawn, scenes, by_image = fitted.examples.drawn, fitted.labels.scenes, {each.imagery: each for each in lattices}
    busiest: Counter[tuple[int, int, int]] = Counter()
    for number, scene in enumerate(scenes):
        lattice, (across, down) = by_image[scene.imagery], drawn.points[drawn.scenes == number].numpy().T
        places = np.c_[lattice.rows.edges.searchsorted(down), lattice.columns.edges.searchsorted(across)] - 1
        busiest.update((number, row, column) for row, column in places.tolist())
    rows = []
    for (number, row, column), _ in busiest.most_common(SAMPLES):
        lattice = by_image[scenes[number].imagery]
        rows.append(_pictures(teacher, fitted, scenes[number], lattice, lattice.window((row, column))))
    with staged(out / "samples.png") as scratch:
        sheet(("Image", "Labels", "Starting model", "Taught model"), rows).save(scratch, compress_level=1)
        samples = base64.b64encode(scratch.read_bytes()).decode()
    classes = fitted.labels.classes.classes
    names = [each.name for each in classes]
    write_page("teaching.html", out / "report.html", score=score, classes=classes, samples=samples, names=names)


def _pictures(
    teacher: Teacher, fitted: Fitted, scene: Scene, lattice: Lattice, window: Window
) -> list[NDArray[np.uint8]]:
    old, new = teacher.start.card.classes, fitted.labels.classes.classes
    before, after = (draw(teacher.cache, lattice, window, head, new, Progress()) for head in (None, fitted.head))
    window, shape = after.window, after.classes.shape
    pixels = read_tile(scene.imagery, Tile.of(window, shape), teacher.cache.segmenter.fill).pixels
    labels = (scene.roads or Burner.small_on_top(scene.polygons, scene.values, NODATA)).read(window, shape)
    return [
        pixels,
        overlay(pixels, labels, new),
        overlay(pixels, before.classes, old),
        overlay(pixels, after.classes, new),
    ]
