"""Land cover: one of the model's classes for each pixel, and polygons."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from engine.metrics.counts import Scores
from engine.models.card import ModelCard
from engine.networks.output import Output
from engine.progress import Progress
from engine.rasters.result import Legend
from engine.tasks.loss_weights import LossWeights
from engine.tasks.losses import landcover_terms
from engine.tasks.task import Layer, Summary, Task
from engine.vectors.settings import VectorSettings


class LandCover(Task):
    name = "landcover"
    scored_layer = "classes"

    def legends(self, card: ModelCard) -> dict[Layer, Legend]:
        return {"classes": Legend("land cover", card.classes), "confidence": Legend("confidence")}

    def decode(self, logits: Tensor, layer: Layer, card: ModelCard) -> Tensor:
        behind = logits - logits.amax(0)
        if layer == "confidence":
            return (100 / behind.exp_().sum(0)).round_()
        # The winner's value. torch's argmax over the first axis is ten times slower.
        values = logits.new_tensor([each.value for each in card.classes])
        return torch.add(values[:, None, None], behind.sign_(), alpha=256).amax(0)

    def probabilities(self, logits: Tensor) -> Tensor:
        return logits.softmax(1)

    def loss(self, output: Output, allowed: Tensor, weights: LossWeights) -> dict[str, Tensor]:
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
