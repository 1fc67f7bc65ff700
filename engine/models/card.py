"""What a model file says about itself."""

import json
import unicodedata
from dataclasses import asdict, dataclass, field
from typing import Any

FORMAT_VERSION = 1
TASKS = {"gib-rss": "landcover", "hns-gnn": "roads"}


def name_key(name: str) -> str:
    """Classes are matched by name, whatever its case, spacing and way of storing accents."""
    return unicodedata.normalize("NFC", " ".join(name.split()).casefold())


@dataclass(frozen=True)
class MapClass:
    value: int
    name: str
    colour: str
    """As #rrggbb."""

    @property
    def rgb(self) -> tuple[int, ...]:
        return tuple(bytes.fromhex(self.colour[1:]))


ROAD_CLASSES = (MapClass(0, "background", "#000000"), MapClass(1, "road", "#ffb000"))
ROAD_NAMES = {"road", "roads"}


@dataclass(frozen=True)
class ModelCard:
    architecture: str
    settings: dict[str, Any]
    classes: tuple[MapClass, ...]
    bands: tuple[str, ...]
    pixel_size_m: tuple[float, float]
    """The finest and coarsest ground pixels that the network takes as they are."""
    mean: tuple[float, ...]
    std: tuple[float, ...]
    """`mean` and `std` are for each band, of values from 0 to 255."""
    threshold: float = 0.5
    """For roads, the network's probability above which a pixel is road."""
    training: dict[str, Any] = field(default_factory=dict)
    scores: dict[str, Any] = field(default_factory=dict)
    format_version: int = FORMAT_VERSION

    @property
    def task(self) -> str:
        return TASKS[self.architecture]

    def to_json(self) -> str:
        return json.dumps(asdict(self))

    @staticmethod
    def from_fields(fields: dict[str, Any]) -> "ModelCard":
        fields = {name: tuple(value) if isinstance(value, list) else value for name, value in fields.items()}
        return ModelCard(**{**fields, "classes": tuple(MapClass(**each) for each in fields["classes"])})
