"""What a training run is asked to do. A run keeps its plan as settings.json."""

import json
from dataclasses import asdict, field
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field
from pydantic.dataclasses import dataclass

from engine.errors import TrainingError
from engine.files import overwriting, staged
from engine.models.card import ArchitectureName
from engine.options import Count, Positive, Seed, Share, Source
from engine.tasks.loss_weights import LossWeights

PLAN_FILE, LOG_FILE = "settings.json", "metrics.jsonl"
MODEL_FILE, CHECKPOINT_FILE = "model.safetensors", "checkpoint.safetensors"
UNTRAINED = ("imagenet", "scratch")
"""The starts that are no LandGraph model."""

Crop = Annotated[int, Field(ge=64, multiple_of=32)]
Zoom = Annotated[float, Field(ge=1, le=4)]


@dataclass(frozen=True)
class Plan:
    """The request in `engine.jobs.train` explains the fields that a user can set."""

    architecture: ArchitectureName
    data: list[Source]
    shares: list[Positive] | None = None
    """Equal by default. Without `val`, they also say how much each dataset counts in the score."""
    val: list[Source] | None = None
    favour: dict[str, Positive] = field(default_factory=dict)
    minutes: Positive = 30.0
    steps: Count | None = None
    """If given, the run is this long whatever the time, and so repeats exactly."""
    epochs: Count | None = None
    """Or this many times the training images' area."""
    schedule: Literal["linear", "cosine", "constant"] = "linear"
    """How the learning rate falls."""
    plain_crops: bool = False
    """Crops evenly from everywhere, and only flipped, as in the papers."""
    start: Source = "imagenet"
    settings: dict[str, Any] = field(default_factory=dict)
    """Of the network."""
    extra_bands: list[Count] = field(default_factory=list)
    pixel_size_m: list[Positive] | None = None
    crop: Crop = 256
    batch: Count = 8
    optimiser: Literal["adamw", "muon"] = "adamw"
    learning_rate: Positive = 2e-3
    encoder_rate: Positive = 0.4
    keep_statistics: bool = False
    weight_decay: float = 0.05
    augment: Share = 1.0
    synthesis: Share = 0.0
    grey: Share = 0.06
    zoom: Zoom = 1.3
    loss: LossWeights = field(default_factory=LossWeights)
    seed: Seed = 0
    device: str = "auto"

    def recipe(self) -> dict[str, Any]:
        """For the model's card, which gets sent to other people: names in place of paths."""
        data, val = ([Path(folder).name for folder in each] for each in (self.data, self.val or self.data))
        return asdict(self) | {"data": data, "val": val, "start": Path(self.start).name}

    def save(self, folder: Path) -> None:
        # The folder was checked as the run began, and a resumed plan was read from this file.
        with overwriting(folder / PLAN_FILE), staged(folder / PLAN_FILE) as scratch:
            scratch.write_text(json.dumps(asdict(self), indent=2), encoding="utf-8")

    @staticmethod
    def load(folder: Path) -> "Plan":
        try:
            return Plan(**json.loads((folder / PLAN_FILE).read_bytes()))
        except (ValueError, TypeError) as error:
            raise TrainingError(
                f"{folder / PLAN_FILE} is damaged. Start a new run, with --from the model beside it."
            ) from error
