"""What a model file says about itself."""

import dataclasses
import json
import math
import unicodedata
from typing import Annotated, Any, Literal, get_args

from pydantic import AfterValidator, Field, FiniteFloat, StringConstraints
from pydantic.dataclasses import dataclass

from engine.networks.registry import ARCHITECTURES
from engine.networks.settings import NetworkSettings
from engine.options import Positive

FORMAT_VERSION = 2

TaskName = Literal["landcover", "roads"]
TASK_NAMES: tuple[TaskName, ...] = get_args(TaskName)
BINARY_TASKS = {"roads"}
"""Their networks give one logit, for the second class against the first."""


def _registered(name: str) -> str:
    if name not in ARCHITECTURES:
        raise ValueError(f"Input should be one of {', '.join(ARCHITECTURES)}")
    return name


ArchitectureName = Annotated[str, AfterValidator(_registered)]
ClassValue = Annotated[int, Field(ge=0, le=255)]


def name_key(name: str) -> str:
    """Classes are matched by name, whatever its case, spacing and way of storing accents."""
    return unicodedata.normalize("NFC", " ".join(name.split()).casefold())


@dataclasses.dataclass(frozen=True)
class MapClass:
    """Its limits are checked where it is read from JSON."""

    value: ClassValue
    name: Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]
    colour: Annotated[str, StringConstraints(strip_whitespace=True, pattern="^#[0-9a-fA-F]{6}$")]

    @property
    def rgb(self) -> tuple[int, ...]:
        return tuple(bytes.fromhex(self.colour[1:]))


ROAD_CLASSES = (MapClass(0, "background", "#000000"), MapClass(1, "road", "#ffb000"))
ROAD_NAMES = {"road", "roads"}


@dataclasses.dataclass(frozen=True)
class Lesson:
    """One round of teaching, which put a head on the model as it then was."""

    classes_before: tuple[MapClass, ...]
    widths: tuple[tuple[int, int], ...]
    centres: int
    """With `widths`, the head's size."""
    only_drawn: bool
    polygons: tuple[int, ...]
    """Checksums of the labels that it saw, so that a later round is not scored on them."""


@dataclass(frozen=True)
class ModelCard:
    architecture: ArchitectureName
    settings: dict[str, Any]
    classes: tuple[MapClass, ...]
    bands: tuple[str, ...]
    pixel_size_m: tuple[Positive, Positive]
    """The finest and coarsest ground pixels that the network takes as they are."""
    mean: tuple[FiniteFloat, ...]
    std: tuple[Positive, ...]
    """`mean` and `std` are for each band, of values from 0 to 255."""
    threshold: Annotated[float, Field(gt=0, lt=1)] = 0.5
    """For roads, the network's probability above which a pixel is road."""
    training: dict[str, Any] = dataclasses.field(default_factory=dict)
    scores: dict[str, Any] = dataclasses.field(default_factory=dict)
    format_version: int = FORMAT_VERSION
    lessons: tuple[Lesson, ...] = ()

    def __post_init__(self) -> None:
        if not len(self.bands) == len(self.mean) == len(self.std):
            raise ValueError("mean and std need a value for each band")

    @property
    def task(self) -> str:
        return ARCHITECTURES[self.architecture].task

    @property
    def network_settings(self) -> NetworkSettings:
        return ARCHITECTURES[self.architecture].settings(**self.settings)

    @property
    def logits(self) -> int:
        """How many its network gives for each place."""
        return 1 if self.task in BINARY_TASKS else len(self.classes)

    @property
    def even_odds(self) -> float:
        """A road network's logit at its threshold."""
        return math.log(self.threshold / (1 - self.threshold))

    @property
    def before_last_lesson(self) -> "ModelCard":
        return dataclasses.replace(self, classes=self.lessons[-1].classes_before, lessons=self.lessons[:-1])

    def to_json(self) -> str:
        """With the task, for readers that have no registry of networks."""
        return json.dumps(dataclasses.asdict(self) | {"task": self.task})
