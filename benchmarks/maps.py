"""How right the shipped models are: abroad, on val, and under another exposure."""

import csv
import statistics
from collections import Counter
from collections.abc import Callable
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from benchmarks.measure import DATA
from engine.datasets.folder import read_split
from engine.defaults import TIERS
from engine.evaluation.validation import scores_of
from engine.inference.segmenter import Segmenter, load_segmenter
from engine.inference.stream import Stream
from engine.jobs import predict_array
from engine.metrics.counts import Scores
from engine.models.catalogue import CATALOGUE
from engine.progress import Progress
from engine.rasters.result import NODATA
from recipes.stages import SCORED

ABROAD = {
    "south-asia-roads": ("roads", "road"),
    "us-city-roads": ("roads", "road"),
    "guatemala-buildings": ("landcover", "building"),
    "vegas-buildings": ("landcover", "building"),
    "east-asia-buildings": ("landcover", "building"),
    "tropical-water": ("landcover", "water"),
}
"""Each set's task and class."""
EXPOSURES: dict[str, Callable[[NDArray], NDArray]] = {
    "hazy": lambda pixels: pixels * 0.35 + 130,
    "blue haze": lambda pixels: pixels * 0.6 + np.reshape([55, 70, 95], (3, 1, 1)),
    "dark": lambda pixels: pixels * 0.15,
    "dim": lambda pixels: pixels * 0.6,
    "warm": lambda pixels: pixels * np.reshape([1.2, 1, 0.7], (3, 1, 1)),
    "green": lambda pixels: pixels * np.reshape([0.85, 1.05, 0.85], (3, 1, 1)),
}


def abroad(_folder: Path) -> None:
    print(f"{'':28}", *(f"{tier:>9}" for tier in TIERS))
    for name, (task, scored) in ABROAD.items():
        found = (scores(_shipped(task, tier), f"abroad/{name}").classes[scored].iou for tier in TIERS)
        print(f"{name:28}", *(f"{each:9.3f}" for each in found))
    squares = [squares_right(_shipped("landcover", tier)) for tier in TIERS]
    for name in squares[0]:
        print(f"{'squares, ' + name:28}", *(f"{each[name]:9.1%}" for each in squares))


def val(_folder: Path) -> None:
    for task, names in SCORED.items():
        for tier in TIERS:
            for name in names:
                found = scores(_shipped(task, tier), name)
                classes = (f"{key} {each.iou:.3f} (recall {each.recall:.3f})" for key, each in found.classes.items())
                print(f"{task}:{tier} on {name}: mean IoU {found.mean_iou:.3f};", ", ".join(classes))


def exposure(_folder: Path) -> None:
    """On the first 512 pixels each way of three val images of each land-cover set."""
    splits = [read_split(DATA / name, "val").samples for name in SCORED["landcover"]]
    samples = [sample for each in splits for sample in each[:: -(-len(each) // 3)]]
    for tier in TIERS:
        agreement: dict[str, list[float]] = {name: [] for name in EXPOSURES}
        for sample in samples:
            with sample.open() as imagery:
                pixels = imagery.dataset.read((1, 2, 3), masked=True)[:, :512, :512]
            clean = _land_cover(pixels, sample.pixel_size_m, tier)
            for name, change in EXPOSURES.items():
                same = _land_cover(change(pixels), sample.pixel_size_m, tier) == clean
                agreement[name].append(same[clean != NODATA].mean())
        for name, shares in agreement.items():
            print(
                f"{tier}, {name}: {statistics.fmean(shares):.1%} as on the clean photo, and {min(shares):.1%} at worst"
            )


def scores(segmenter: Segmenter, dataset: str) -> Scores:
    return scores_of(segmenter, read_split(DATA / dataset, "val"))


def squares_right(segmenter: Segmenter) -> dict[str, float]:
    """The share whose commonest mapped class is the label: of all, and of each class."""
    with (DATA / "points-abroad.csv").open(encoding="utf-8") as lines:
        squares = list(csv.DictReader(lines))
    names, right = {each.value: each.name for each in segmenter.card.classes}, Counter[str]()
    for sample in (each for name in ABROAD for each in read_split(DATA / "abroad" / name, "val").samples):
        if on_it := [each for each in squares if DATA / each["image"] == sample.image]:
            with sample.open() as imagery:
                mapped = Stream(imagery, segmenter).whole("classes")
        for each in on_it:
            row, column, half = (int(each[key]) for key in ("row", "column", "half_side"))
            values = mapped[max(row - half, 0) : row + half + 1, max(column - half, 0) : column + half + 1]
            right[each["class"]] += names.get(int(np.bincount(values.ravel()).argmax())) == each["class"]
    totals = Counter(each["class"] for each in squares)
    return {"all": right.total() / totals.total()} | {name: right[name] / totals[name] for name in sorted(totals)}


def _shipped(task: str, tier: str) -> Segmenter:
    return load_segmenter(CATALOGUE[f"{task}:{tier}"].path, "auto", Progress())


def _land_cover(pixels: NDArray, metres: float | None, tier: str) -> NDArray[np.uint8]:
    request = predict_array.ArrayRequest(
        "landcover", pixels.clip(0, 255).astype(np.uint8), model=tier, pixel_size=metres
    )
    return predict_array.run(request, Progress()).map
