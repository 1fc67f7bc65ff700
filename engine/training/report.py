"""What a run leaves to look at: curves.svg, samples.png and report.html."""

import base64
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ValidationError
from rasterio.windows import Window

from engine.datasets.folder import COUNTING_CELL, Sample, Split
from engine.files import staged
from engine.inference.segmenter import Segmenter
from engine.inference.stream import Stream
from engine.rasters.result import NODATA
from engine.reports.pages import write_page
from engine.reports.pictures import overlay, sheet
from engine.training.run_folder import keep_edited_reports

SAMPLES, SIDE = 3, 384


class _Record(BaseModel):
    step: int
    score: float
    loss: dict[str, float]


def _records(log: Path) -> Iterator[_Record]:
    """Without lines that a crash cut short. They are only points of a chart, and must not stop a run."""
    for line in log.read_bytes().splitlines():
        with suppress(ValidationError):
            yield _Record.model_validate_json(line)


def write_report(out: Path, log: Path, segmenter: Segmenter, splits: Sequence[Split]) -> None:
    keep_edited_reports(out)
    card = segmenter.card
    records = list(_records(log))
    charts = {
        "Training loss": [(each.step, sum(each.loss.values())) for each in records],
        "IoU on held-out labels": [(each.step, each.score) for each in records],
    }
    write_page("curves.svg", out / "curves.svg", charts=charts)
    in_turn = [(split, split.samples[n]) for n in range(SAMPLES) for split in splits if n < len(split.samples)]
    with staged(out / "samples.png") as scratch:
        sheet(("Image", "Labels", "Map"), [_pictures(*pair, segmenter) for pair in in_turn[:SAMPLES]]).save(
            scratch, compress_level=1
        )
    samples = base64.b64encode((out / "samples.png").read_bytes()).decode()
    names = [each.name for each in card.classes]
    write_page(
        "training.html", out / "report.html", card=card, charts=charts, samples=samples, names=names, unit="pixels"
    )


def _pictures(split: Split, sample: Sample, segmenter: Segmenter) -> list[NDArray[np.uint8]]:
    classes = segmenter.card.classes
    allowed = split.scheme.allowed(classes)
    shown = np.where(allowed.sum(1) == 1, np.array([each.value for each in classes])[allowed.argmax(1)], NODATA)
    # Around the cell with the most labels, of which there may be few.
    labelled = sample.label_counts @ (shown[list(split.scheme.meanings)] != NODATA)
    middle = (np.array(np.unravel_index(labelled.argmax(), labelled.shape)) + 0.5) * COUNTING_CELL
    starts = [int(max(0, min(at - SIDE // 2, side - SIDE))) for at, side in zip(middle, sample.shape, strict=True)]
    window = Window.from_slices(*((at, min(at + SIDE, side)) for at, side in zip(starts, sample.shape, strict=True)))
    patch, labels = sample.read(window)
    with sample.open() as imagery:
        mapped = Stream(imagery, segmenter, window=window).whole("classes")
    return [patch.pixels, overlay(patch.pixels, shown[labels], classes), overlay(patch.pixels, mapped, classes)]
