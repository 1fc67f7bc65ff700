"""The models on offer: the shipped ones, and the user's own in their profile."""

from __future__ import annotations

import json
import re
import shutil
from dataclasses import dataclass
from itertools import count
from pathlib import Path

from qgis.core import QgsApplication
from qgis.PyQt.QtCore import QMetaObject, Qt

from . import settings
from .resources import DEFAULTS, ROOT

SHIPPED_NAMES = (DEFAULTS.SHIPPED, *DEFAULTS.TIERS)
_TASKS_IN_FORMAT_1 = {"gib-rss": "landcover", "hns-gnn": "roads"}
_MAX_HEADER_BYTES = 1 << 24


@dataclass(frozen=True)
class Card:
    task: str
    classes: list[tuple[int, str, str]]
    """Value, name and colour."""
    finest_pixel_m: float


def read_card(path: Path) -> Card | None:
    """None for a file that is not a LandGraph model. The engine says what is wrong with it."""
    try:
        with path.open("rb") as file:
            size = min(int.from_bytes(file.read(8), "little"), _MAX_HEADER_BYTES)
            card = json.loads(json.loads(file.read(size))["__metadata__"]["landgraph"])
        classes = [(each["value"], each["name"], each["colour"]) for each in card["classes"]]
        return Card(card.get("task") or _TASKS_IN_FORMAT_1[card["architecture"]], classes, card["pixel_size_m"][0])
    except (OSError, ValueError, LookupError, TypeError):
        return None


def folder() -> Path:
    return settings.profile_folder() / "models"


def available(task: str) -> dict[str, str]:
    """What the engine calls each model, by its name in the list: a shipped one's name, or a path."""
    found = {name: name for name in SHIPPED_NAMES}
    for path in sorted(folder().glob("*.safetensors")):
        if (card := read_card(path)) and card.task == task and path.stem != DEFAULTS.SHIPPED:
            found[path.stem] = str(path)
    return found


def cards(task: str, model: str) -> list[Card]:
    """Of a model as the engine names it. The default may be either tier."""
    tiers = DEFAULTS.TIERS if model == DEFAULTS.SHIPPED else [model]
    shipped = [ROOT / "engine" / "weights" / f"{task}-{tier}.safetensors" for tier in tiers]
    return [card for card in map(read_card, shipped if model in SHIPPED_NAMES else [Path(model)]) if card]


def finest_pixel_m(task: str, model: str) -> float:
    return min((card.finest_pixel_m for card in cards(task, model)), default=1)


def add(model: Path, name: str) -> str:
    """Copy a model into the list, and return its name there. No earlier model is replaced."""
    name = re.sub(r'[<>:"/\\|?*\x00-\x1f]', "_", name)[:80].strip(" .") or "model"
    names = (name if number == 1 else f"{name} {number}" for number in count(1))
    name = next(each for each in names if each not in SHIPPED_NAMES and not (folder() / f"{each}.safetensors").exists())
    folder().mkdir(parents=True, exist_ok=True)
    Path(shutil.copyfile(model, folder() / f"{name}.part")).replace(folder() / f"{name}.safetensors")
    return name


def refresh_lists() -> None:
    if provider := QgsApplication.processingRegistry().providerById("landgraph"):
        # On the provider's own thread: at once if that is this one, and otherwise queued.
        QMetaObject.invokeMethod(provider, "refresh", Qt.ConnectionType.AutoConnection)
