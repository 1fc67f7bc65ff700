"""Scores as lines for a log."""

from engine.metrics.counts import Scores


def score_lines(scores: Scores) -> list[str]:
    width = max(map(len, ["class", *scores.classes]))
    return [
        f"{'class':{width}}    IoU     F1  precision  recall",
        *(
            f"{name:{width}}  {each.iou:.3f}  {each.f1:.3f}  {each.precision:9.3f}  {each.recall:6.3f}"
            for name, each in scores.classes.items()
        ),
        f"Overall accuracy {scores.overall_accuracy:.3f}, "
        f"mean IoU {scores.mean_iou:.3f}, mean F1 {scores.mean_f1:.3f}.",
    ]
