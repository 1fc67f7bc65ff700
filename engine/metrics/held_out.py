"""A taught model's score, and how to say it."""

from dataclasses import dataclass

from engine.metrics.counts import Scores
from engine.models.card import ROAD_CLASSES

ENOUGH_POLYGONS, ENOUGH_WEIGHT = 5, 100
"""A class is scored if it has this many polygons, or as much ground as that many small ones."""


@dataclass(frozen=True)
class HeldOutScore:
    taught: Scores | None
    start: Scores | None
    """The starting model's. Both are None if no class has enough labels."""
    too_few: list[str]
    """The drawn classes that have too few labels to tell, and are left out."""
    changed: float | None
    """The share of the undrawn ground near the labels whose class has changed."""

    def __str__(self) -> str:
        advice = f"draw {ENOUGH_POLYGONS} or more of a class, in different places"
        if not (self.taught and self.start):
            parts = [f"Too few labels to tell how good it is: {advice}."]
        else:
            now, before = (f"{each.overall_accuracy:.0%} right" for each in (self.taught, self.start))
            if len(self.taught.classes) > 1:
                roads = self.taught.names == [each.name for each in ROAD_CLASSES]
                ious = [each.classes["road"].iou if roads else each.mean_iou for each in (self.taught, self.start)]
                now, before = f"{now} ({'road' if roads else 'mean'} IoU {ious[0]:.2f})", f"{before} ({ious[1]:.2f})"
            parts = [f"On held-out labels it is {now}, and the starting model {before}."]
            if len(self.taught.classes) == 1:
                parts.append("One class cannot show false alarms.")
            if self.too_few:
                parts.append(f"Too few to tell for {', '.join(self.too_few)}.")
        if self.changed is not None:
            parts.append(f"Nearby, {self.changed:.0%} of the undrawn ground has changed.")
        return " ".join(parts)
