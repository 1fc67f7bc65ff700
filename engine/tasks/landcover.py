"""Land cover: one of the model's classes for each pixel, and polygons."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from engine.metrics.counts import Scores
from engine.models.card import ModelCard
from engine.progress import Progress
from engine.rasters.bilinear import Bilinear, Planes
from engine.rasters.result import Legend
from engine.tasks.loss_weights import LossWeights
from engine.tasks.task import Layer, Summary, Task
from engine.vectors.settings import VectorSettings

if TYPE_CHECKING:
    from torch import Tensor

    from engine.networks.output import Output


class LandCover(Task):
    name = "landcover"
    scored_layer = "classes"

    def legends(self, card: ModelCard) -> dict[Layer, Legend]:
        return {"classes": Legend("land cover", card.classes), "confidence": Legend("confidence")}

    def decode(self, logits: Planes, layer: Layer, card: ModelCard, to_pixels: Bilinear) -> NDArray[np.uint8]:
        if layer == "confidence":
            behind = to_pixels.values(logits)
            behind -= behind.max(0)
            return (100 / np.exp(behind, out=behind).sum(0) + 0.5).astype(np.uint8)
        return to_pixels.largest(logits, np.array([each.value for each in card.classes], np.uint8))

    def probabilities(self, logits: "Tensor", card: ModelCard) -> "Tensor":
        return logits.softmax(1)

    def loss(self, output: "Output", allowed: "Tensor", weights: LossWeights) -> dict[str, "Tensor"]:
        from engine.tasks.losses import landcover_terms  # mapping does without torch

        return landcover_terms(output, allowed, weights)

    @property
    def vector_layers(self) -> Sequence[str]:
        from engine.vectors.polygons.layers import LAYERS  # slow to import, and often not wanted

        return LAYERS

    def vector_inputs(self, card: ModelCard) -> list[Layer]:
        return ["classes", "confidence"]

    def vectorise(
        self, rasters: Mapping[Layer, Path], out: Path, settings: VectorSettings, progress: Progress
    ) -> Summary:
        from engine.vectors.polygons.layers import write_landcover

        return write_landcover(rasters["classes"], out, settings, progress, rasters["confidence"])

    def class_table(self, card: ModelCard, percent: int = 50) -> NDArray[np.bool_]:
        return np.arange(256)[:, None] == [each.value for each in card.classes]

    def headline(self, scores: Scores) -> float | None:
        return scores.mean_iou if scores.classes else None
