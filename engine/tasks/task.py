"""What the rest of the engine may ask of a task."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray

from engine.errors import OptionError
from engine.metrics.counts import Scores
from engine.models.card import MapClass, ModelCard
from engine.progress import Progress
from engine.rasters.bilinear import Bilinear, Planes
from engine.rasters.grid import Grid
from engine.rasters.result import Legend
from engine.tasks.loss_weights import LossWeights
from engine.vectors.settings import VectorSettings

if TYPE_CHECKING:
    from torch import Tensor

    from engine.networks.output import Output
    from engine.vectors.polygons.layers import CoverSummary
    from engine.vectors.roads.layers import RoadSummary

Summary: TypeAlias = "CoverSummary | RoadSummary"
Layer = Literal["classes", "confidence", "borders"]


class Task(ABC):
    name: str
    fixed_classes: tuple[MapClass, ...] = ()
    """Background and the thing that it looks for. Empty if the classes are whatever the labels have."""
    scored_layer: Layer
    """What a model's scores are counted from."""
    thresholds: Sequence[int] = (50,)
    """The percentages that validation chooses a model's threshold from. The first wins a tie."""
    gains_from_enlargement: bool = True
    """Small roofs come out better from an enlarged image. If not, one is mapped at the size that it came from."""
    has_network: bool = False
    """Whether its maps are also scored as networks of lines."""

    @abstractmethod
    def legends(self, card: ModelCard) -> dict[Layer, Legend]:
        """The raster layers that this model gives."""

    @abstractmethod
    def decode(self, logits: Planes, layer: Layer, card: ModelCard, to_pixels: Bilinear) -> NDArray[np.uint8]:
        """One layer's pixels, from a runtime's logits of [channels, height, width]."""

    @abstractmethod
    def probabilities(self, logits: "Tensor", card: ModelCard) -> "Tensor":
        """[batch, classes, height, width]"""

    @abstractmethod
    def loss(self, output: "Output", allowed: "Tensor", weights: LossWeights) -> dict[str, "Tensor"]:
        """By term. `allowed` is [crops, height, width, classes]."""

    @property
    @abstractmethod
    def vector_layers(self) -> Sequence[str]:
        """Their names in the GeoPackage, the main one first."""

    @abstractmethod
    def vector_inputs(self, card: ModelCard) -> list[Layer]:
        """The raster layers that `vectorise` reads."""

    def check_existing(self, source: str, grid: Grid, out: Path) -> None:
        """Refuse, before any mapping, a layer of the user's that the vectors cannot be compared with."""
        raise OptionError("Only roads are compared with an existing layer. Leave it out.")

    @abstractmethod
    def vectorise(
        self, rasters: Mapping[Layer, Path], out: Path, settings: VectorSettings, progress: Progress
    ) -> Summary:
        """Write the vector layers, and give their totals."""

    @abstractmethod
    def class_table(self, card: ModelCard, percent: int = 50) -> NDArray[np.bool_]:
        """[256, classes]: which class each value of `scored_layer` is, at that threshold. No-data is none."""

    @abstractmethod
    def headline(self, scores: Scores) -> float | None:
        """The one figure that models are compared by, if the labels allow it."""
