"""Score a model on a dataset."""

import json
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

from engine import cli
from engine.errors import DatasetError
from engine.progress import Progress


def job(arguments: Sequence[str], progress: Progress) -> None:
    parser = cli.Parser("evaluate", __doc__)
    add = parser.add_argument
    parser.add_model()
    add("--data", type=Path, required=True, metavar="DIR")
    add("--split", default="val", choices=["train", "val", "test"])
    add("--flips", action="store_true", help="average the four mirror images")
    add("--predictions", type=Path, metavar="DIR", help="write label images, as for an unlabelled test split")
    add("--json", action="store_true", help="print every figure as JSON")
    parser.add_device()
    given = parser.parse_args(arguments)

    from engine.datasets.folder import read_split
    from engine.evaluation.label_images import write_label_images
    from engine.evaluation.model_scores import evaluate
    from engine.inference.segmenter import Segmenter
    from engine.models import file as model_file
    from engine.reports.text import score_lines
    from engine.runtimes.device import Device

    model = model_file.load(model_file.named(given.model))
    segmenter = Segmenter(model, Device(given.device), flips=given.flips)
    split = read_split(given.data, given.split, model.card.bands, may_lack_labels=True)
    labelled = split.samples[0].label is not None
    if given.predictions:
        write_label_images(segmenter, split, given.predictions, progress)
    if not labelled and not given.predictions:
        raise DatasetError(f"{given.split} has no labels to score against. Add --predictions DIR to get label images.")
    if not labelled:
        progress.note("{}" if given.json else f"Wrote {len(split.samples)} label images to {given.predictions}.")
        return
    found = evaluate(segmenter, split, progress)
    if given.json:
        figures = asdict(found)
        progress.note(json.dumps(figures.pop("pooled") | figures))
        return
    lines = [f"{len(found.per_image)} images, on {segmenter.device}.", *score_lines(found.pooled)]
    for name, by_tolerance in found.boundary_f.items():
        means, shown = found.mean_over_images[name], " ".join(f"{each:.3f}" for each in by_tolerance.values())
        lines.append(f"{name}: by image IoU {means['iou']:.3f}, F1 {means['f1']:.3f}; boundary F at 1 to 5 px {shown}")
    for kind, scores in found.networks.items():
        lines.append(f"Network, {kind}: " + ", ".join(f"{name} {value:.3f}" for name, value in scores.items()))
    progress.note("\n".join(lines))


if __name__ == "__main__":
    cli.run(job)
