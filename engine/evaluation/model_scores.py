"""The full scoring of a model on a split."""

import tempfile
from collections import defaultdict
from contextlib import closing
from dataclasses import asdict, dataclass
from pathlib import Path
from statistics import fmean

import numpy as np
from affine import Affine
from numpy.typing import NDArray

from engine.datasets.folder import Sample, Split
from engine.errors import DatasetError
from engine.inference.segmenter import Segmenter
from engine.inference.stream import Stream
from engine.metrics.boundaries import boundary_counts, boundary_f
from engine.metrics.counts import Scores, confusion_matrix, score
from engine.metrics.networks import NetworkScores, score_network
from engine.progress import Progress
from engine.rasters.grid import Grid
from engine.rasters.result import NODATA, Legend, ResultWriter, pixel_size_tags
from engine.rasters.road_map import RoadMap
from engine.vectors.roads.centrelines import build_network, in_metres
from engine.vectors.roads.skeleton import NoiseError
from engine.vectors.settings import VectorSettings


@dataclass(frozen=True)
class Evaluation:
    pooled: Scores
    per_image: dict[str, Scores]
    mean_over_images: dict[str, dict[str, float]]
    """Each class's IoU and F1, averaged over the images that have it."""
    boundary_f: dict[str, dict[int, float]]
    networks: dict[str, dict[str, float]]
    """For roads: the `cleaned` network's and the plain `skeleton`'s scores, averaged over images, and its bridges."""

    @staticmethod
    def of_nothing() -> "Evaluation":
        """For a split that has no labels."""
        return Evaluation(Scores(0, 0, 0, {}, []), {}, {}, {}, {})


def evaluate(segmenter: Segmenter, split: Split, progress: Progress) -> Evaluation:
    card, task = segmenter.card, segmenter.task
    names, is_class, allowed = (
        split.scheme.scored(card.classes),
        task.class_table(card),
        split.scheme.allowed(card.classes),
    )
    counts: dict[str, NDArray[np.int64]] = {}
    outlines: dict[str, list[NDArray[np.int64]]] = defaultdict(list)
    networks: dict[str, list[NetworkScores]] = defaultdict(list)
    for number, sample in enumerate(split.samples, 1):
        with sample.open() as imagery:
            layer = Stream(imagery, segmenter).whole(task.scored_layer)
        labels, seen = sample.read_labels(), layer != NODATA
        counts[sample.name] = confusion_matrix(labels, layer) @ is_class
        for name in list(names)[1 if task.fixed_classes else 0 :]:  # background has the same outline as the rest
            inside = allowed[:, names[name]].sum(1)
            may_be, may_not_be = inside > 0, inside < allowed.sum(1)
            truth, known = (~may_not_be)[labels], (may_be != may_not_be)[labels] & seen
            outlines[name].append(boundary_counts(truth, (is_class[:, names[name]].sum(1) > 0)[layer], known))
        if task.has_network and (truth & known).any():
            for kind, scores in _score_networks(sample, truth, layer, known).items():
                networks[kind].append(scores)
        progress.advance(number / len(split.samples))

    pooled = score(np.sum(list(counts.values()), 0), allowed, names, split.scheme.unscored)
    if not pooled.classes:
        raise DatasetError(
            f"{split.name} has no labels of the model's classes ({', '.join(names)}). Check its classes.json."
        )
    per_image = {stem: score(each, allowed, names, split.scheme.unscored) for stem, each in counts.items()}
    return Evaluation(
        pooled=pooled,
        per_image=per_image,
        mean_over_images={
            name: _means(
                [asdict(each.classes[name]) for each in per_image.values() if name in each.classes], "iou", "f1"
            )
            for name in pooled.classes
        },
        boundary_f={name: boundary_f(np.sum(each, 0)) for name, each in outlines.items() if name in pooled.classes},
        networks={
            kind: _means([asdict(scores) for scores in each], "apls", "completeness", "correctness")
            | {name: sum(getattr(scores, name) for scores in each) for name in ("bridges", "right_bridges")}
            for kind, each in networks.items()
        },
    )


def _means(rows: list[dict[str, float]], *names: str) -> dict[str, float]:
    return {name: fmean(row[name] for row in rows) for name in names}


def _score_networks(
    sample: Sample, truth: NDArray[np.bool_], percent: NDArray[np.uint8], known: NDArray[np.bool_]
) -> dict[str, NetworkScores]:
    def lines(values: NDArray, settings: VectorSettings | None) -> tuple[NDArray[np.object_], NDArray[np.bool_]]:
        """With which of them bridge a gap."""
        with tempfile.TemporaryDirectory() as folder:
            path, grid = Path(folder, "roads.tif"), Grid(*sample.shape, None, Affine.identity())
            tags = pixel_size_tags(sample.pixel_size_m or 1, grid)
            with closing(ResultWriter(path, path, grid, Legend("road probability"), tags)) as writer:
                writer.write(grid.window, np.where(known, values, NODATA).astype(np.uint8))
            with closing(RoadMap(path)) as roads:
                try:
                    network = build_network(roads, settings, Progress())
                except NoiseError:  # of a model that has learned nothing yet
                    return np.empty(0, object), np.empty(0, bool)
                return in_metres(network.lines, roads), network.bridged

    # The truth is only traced: cleaning it would favour the cleaned prediction.
    true, _ = lines(truth * 100, None)
    return {
        "cleaned": score_network(true, *lines(percent, VectorSettings())),
        "skeleton": score_network(true, *lines(percent, None)),
    }
