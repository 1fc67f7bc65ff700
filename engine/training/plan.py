"""What a training run is asked to do. A run keeps its plan as settings.json."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from engine.files import staged

PLAN_FILE, LOG_FILE = "settings.json", "metrics.jsonl"
MODEL_FILE, CHECKPOINT_FILE = "model.safetensors", "checkpoint.safetensors"


@dataclass(frozen=True)
class LossWeights:
    dice: float = 1.0
    beta: float = 1e-4
    """Of GIB-RSS's AIB and XIB terms."""
    masks: float = 0.01
    balance: float = 0.25
    """The power of the class ratio that weighs roads and borders. 1 is the paper's full balance."""
    border: float = 0.5
    consistency: float = 0.05


@dataclass(frozen=True)
class Plan:
    architecture: str
    data: list[str]
    shares: list[float] | None = None
    """How often each dataset is drawn from, and how much it counts on val. Equally by default."""
    favour: dict[str, float] = field(default_factory=dict)
    minutes: float = 30.0
    steps: int | None = None
    """If given, the run is this long whatever the time, and so repeats exactly."""
    epochs: int | None = None
    """Or this many times the training images' area."""
    schedule: str = "linear"
    """How the learning rate falls: linear, cosine or constant."""
    plain_crops: bool = False
    """Crops evenly from everywhere, and only flipped, as in the papers."""
    start: str = "imagenet"
    """imagenet, shipped, scratch, or a model file."""
    settings: dict[str, Any] = field(default_factory=dict)
    """Of the network."""
    extra_bands: list[int] = field(default_factory=list)
    pixel_size_m: list[float] | None = None
    crop: int = 256
    batch: int = 8
    learning_rate: float = 2e-3
    encoder_rate: float = 0.4
    """The encoder's learning rate as a share of the rest's."""
    keep_statistics: bool = False
    """Leave batch norms' statistics as the starting model has them. A few crops would skew them."""
    weight_decay: float = 0.05
    augment: float = 1.0
    grey: float = 0.06
    """The share of crops that lose their colour, at full `augment`."""
    zoom: float = 1.3
    """The most that a crop is enlarged or reduced by, beyond the model's pixel sizes."""
    loss: LossWeights = field(default_factory=LossWeights)
    seed: int = 0
    device: str = "auto"

    def recipe(self) -> dict[str, Any]:
        """For the model's card, which gets sent to other people: names in place of paths."""
        return asdict(self) | {"data": [Path(folder).name for folder in self.data], "start": Path(self.start).name}

    def save(self, folder: Path) -> None:
        with staged(folder / PLAN_FILE) as scratch:
            scratch.write_text(json.dumps(asdict(self), indent=2), encoding="utf-8")

    @staticmethod
    def load(folder: Path) -> "Plan":
        fields = json.loads((folder / PLAN_FILE).read_bytes())
        return Plan(**fields | {"loss": LossWeights(**fields["loss"])})
