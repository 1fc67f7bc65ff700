"""Roads: a mask, its probability and its borders, and a routable network."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from engine.metrics.counts import Scores
from engine.models.card import ROAD_CLASSES, MapClass, ModelCard
from engine.progress import Progress
from engine.rasters.bilinear import Bilinear, Planes
from engine.rasters.grid import Grid
from engine.rasters.result import Legend
from engine.tasks.loss_weights import LossWeights
from engine.tasks.task import Layer, Summary, Task
from engine.vectors.settings import VectorSettings

if TYPE_CHECKING:
    from torch import Tensor

    from engine.networks.output import Output

BORDER_CLASSES = (MapClass(0, "background", "#000000"), MapClass(1, "road border", "#00e5ff"))


class Roads(Task):
    """Its logits are a channel that is positive on roads, and then perhaps one that is on borders."""

    name = "roads"
    fixed_classes = ROAD_CLASSES
    scored_layer = "confidence"
    thresholds = sorted(range(5, 96), key=lambda each: abs(each - 50))
    gains_from_enlargement = False
    has_network = True

    def legends(self, card: ModelCard) -> dict[Layer, Legend]:
        legends: dict[Layer, Legend] = {
            "classes": Legend("roads", card.classes, clear_zero=True),
            "confidence": Legend("road probability"),
        }
        if card.network_settings.has_borders:
            legends["borders"] = Legend("road borders", BORDER_CLASSES, clear_zero=True)
        return legends

    def decode(self, logits: Planes, layer: Layer, card: ModelCard, to_pixels: Bilinear) -> NDArray[np.uint8]:
        logit = to_pixels.values(logits[1] if layer == "borders" else logits[0] - card.even_odds)
        mask = (logit > 0).view(np.uint8)
        if layer != "confidence":
            return mask
        # Rounding must not lift a pixel to 50: that and above is exactly the road mask.
        return np.minimum((50 * np.tanh(logit / 2) + 50).astype(np.uint8), mask * 51 + 49)

    def probabilities(self, logits: "Tensor", card: ModelCard) -> "Tensor":
        return ((logits[:, :1] - card.even_odds) * logits.new_tensor([0, 1])[:, None, None]).softmax(1)

    def loss(self, output: "Output", allowed: "Tensor", weights: LossWeights) -> dict[str, "Tensor"]:
        from engine.tasks.losses import road_terms  # mapping does without torch

        return road_terms(output, allowed, weights)

    @property
    def vector_layers(self) -> Sequence[str]:
        from engine.vectors.roads.layers import LAYERS  # slow to import, and often not wanted

        return LAYERS

    def vector_inputs(self, card: ModelCard) -> list[Layer]:
        return [layer for layer in self.legends(card) if layer != "classes"]

    def check_existing(self, source: str, grid: Grid, out: Path) -> None:
        from engine.vectors.roads.layers import check_update

        check_update(out, grid, source)

    def vectorise(
        self, rasters: Mapping[Layer, Path], out: Path, settings: VectorSettings, progress: Progress
    ) -> Summary:
        from engine.vectors.roads.layers import write_roads

        return write_roads(rasters["confidence"], rasters.get("borders"), out, settings, progress)

    def class_table(self, card: ModelCard, percent: int = 50) -> NDArray[np.bool_]:
        values = np.arange(256)
        return np.column_stack([values < percent, (values >= percent) & (values <= 100)])

    def headline(self, scores: Scores) -> float | None:
        return scores.classes["road"].iou if "road" in scores.classes else None
