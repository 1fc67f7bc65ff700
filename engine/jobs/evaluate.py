"""A model's scores on a dataset."""

from dataclasses import KW_ONLY
from typing import TYPE_CHECKING, Literal

from engine.errors import DatasetError
from engine.jobs.job import Job
from engine.jobs.shared import RunsModel
from engine.options import Folder, options
from engine.progress import Progress

if TYPE_CHECKING:
    from engine.evaluation.model_scores import Evaluation


@options
class EvaluateRequest(RunsModel):
    """Score a model on a dataset."""

    _: KW_ONLY
    data: Folder
    """A dataset folder, or a public benchmark."""
    split: Literal["train", "val", "test"] = "val"
    """The part to score."""
    predictions: Folder | None = None
    """Write label images there, as for a test split that has no labels."""
    skip_unmatched: bool = False
    """Leave out the dataset's classes that the model lacks."""


def run(request: EvaluateRequest, progress: Progress) -> "Evaluation":
    from engine.datasets.class_checks import check_can_be_scored, lacking_classes
    from engine.datasets.folder import read_split
    from engine.evaluation.label_images import write_label_images
    from engine.evaluation.model_scores import Evaluation, evaluate
    from engine.inference.segmenter import load_segmenter
    from engine.models import catalogue

    model = catalogue.choose(request.model, None, progress)
    segmenter = load_segmenter(model.path, request.device, progress, flips=request.flips)
    split = read_split(request.data, request.split, segmenter.card.bands, may_lack_labels=True)
    if split.samples[0].label is not None:
        check_can_be_scored(split, segmenter.card, skip_unmatched=request.skip_unmatched)
        if lacking := lacking_classes(split, segmenter.card):
            progress.warn(f"Left out, as the model lacks them: {', '.join(lacking)}.")
    if request.predictions:
        write_label_images(segmenter, split, request.data, request.predictions, progress)
        progress.note(f"Wrote {len(split.samples)} label images to {request.predictions}.")
    if split.samples[0].label is None:
        if not request.predictions:
            raise DatasetError(f"{request.split} has no labels to score. Add --predictions DIR to get label images.")
        return Evaluation.of_nothing()
    found = evaluate(segmenter, split, progress)
    progress.note("\n".join([f"{model.name}, {len(found.per_image)} images, on {segmenter.runtime}.", *_lines(found)]))
    return found


def _lines(found: "Evaluation") -> list[str]:
    from engine.reports.text import score_lines

    lines = score_lines(found.pooled)
    for name, by_tolerance in found.boundary_f.items():
        means, shown = found.mean_over_images[name], " ".join(f"{each:.3f}" for each in by_tolerance.values())
        lines.append(f"{name}: by image IoU {means['iou']:.3f}, F1 {means['f1']:.3f}; boundary F at 1 to 5 px {shown}")
    for kind, scores in found.networks.items():
        parts = [f"{name} {scores[name]:.3f}" for name in ("apls", "completeness", "correctness")]
        if bridges := scores["bridges"]:
            parts.append(f"{scores['right_bridges'] / bridges:.0%} of {bridges:,} bridged gaps right")
        lines.append(f"Network, {kind}: {', '.join(parts)}")
    return lines


JOB = Job(EvaluateRequest, run, inline="pooled")
