"""Scores as lines for a log."""

from engine.metrics.area_estimates import MIN_POINTS, AreaEstimates
from engine.metrics.buildings import BuildingCount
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


def building_line(count: BuildingCount) -> str:
    return (
        f"Buildings, one by one at IoU 0.5: {count.matched:,} of the {count.reference:,} true ones match one of the "
        f"{count.found:,} found. Precision {count.precision:.3f}, recall {count.recall:.3f}, F1 {count.f1:.3f}."
    )


def estimate_lines(estimates: AreaEstimates) -> list[str]:
    lines = ["Estimated areas, with 95% margins. They need a random sample of this map, such as sample draws."]
    for name, each in estimates.classes.items():
        share = f"{each.percent:.1f} ± {each.percent_margin:.1f}%"
        area = "" if each.hectares is None else f"{each.hectares:,.2f} ± {each.hectares_margin:,.2f} ha, or "
        lines.append(f"  {name}: {area}{share}")
    accuracy, margin = estimates.overall_accuracy, estimates.overall_accuracy_margin
    lines.append(f"Overall accuracy by area {accuracy:.3f} ± {margin:.3f}.")
    if estimates.too_few_points:
        lines.append(f"Under {MIN_POINTS} points, too few to trust the margins: {', '.join(estimates.too_few_points)}.")
    return lines
