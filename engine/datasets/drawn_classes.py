"""The classes that a model has once it is taught: the starting model's, and the names that were drawn."""

import colorsys
import unicodedata
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from engine.errors import DatasetError
from engine.models.broad_classes import HIGHWAYS
from engine.models.card import ROAD_CLASSES, ROAD_NAMES, MapClass, ModelCard, name_key
from engine.rasters.result import NODATA

MAX_CLASSES = 64
NOT_ROAD_NAMES = {"not road", "background"}


@dataclass(frozen=True)
class DrawnClasses:
    classes: tuple[MapClass, ...]
    sources: tuple[int | None, ...]
    """For each, the index of the starting model's class that it is, or None if it is new."""
    values: dict[str, int]
    """The class value of each label, as it was typed."""
    only_drawn: bool = False


def road_classes(labels: Collection[str]) -> DrawnClasses:
    """Its `values` are empty unless every label says road or not road."""
    values = {label: int(_plain(label) in ROAD_NAMES) for label in labels}
    are_strokes = all(_plain(label) in ROAD_NAMES | NOT_ROAD_NAMES for label in labels)
    return DrawnClasses(ROAD_CLASSES, (0, 1), values if are_strokes else {})


def are_roads(labels: Sequence[str]) -> list[bool]:
    """For a layer of road lines. Where others have a class, one with none is no road, as in OpenStreetMap."""
    roads = {
        label for label in set(labels) if HIGHWAYS.fullmatch(name_key(label)) or _plain(label) in {*ROAD_NAMES, "1"}
    }
    if unknown := {label for label in set(labels) - roads if _plain(label) not in {*NOT_ROAD_NAMES, "0", ""}}:
        raise DatasetError(
            f"The labels have classes that may not be roads: {', '.join(sorted(unknown)[:20])}. "
            "Remove those features or, if all are roads, leave out --field."
        )
    return [label in roads for label in labels] if any(labels) else [True] * len(labels)


def added_classes(labels: Sequence[str], card: ModelCard, wanted: Sequence[MapClass] = ()) -> DrawnClasses:
    """New classes follow the model's. `wanted` renames and recolours those by value, and adds others."""
    classes = {each.value: each for each in (*card.classes, *wanted)}
    values: dict[str, int] = {}
    # Numbers first, as they keep their values.
    for label in sorted(dict.fromkeys(labels), key=lambda each: (_number(each) is None, alphabetical(each))):
        known = _named(label, classes.values()) or _named(label, card.classes)
        value = known.value if known else _number(label)
        if value is None:
            value = _next_value(classes)
        values[label] = value
        classes.setdefault(value, MapClass(value, label, _colour(value)))
        _check_count(classes, labels)
    sources = (index if index < len(card.classes) else None for index in range(len(classes)))
    return DrawnClasses(tuple(classes.values()), tuple(sources), values)


def only_drawn_classes(labels: Sequence[str], card: ModelCard) -> DrawnClasses:
    """Numbers keep their values. Names are numbered from 1 in alphabetical order, or after an earlier round's."""
    spelled = {name_key(label): label for label in reversed(labels)}
    _check_count(spelled, labels)
    if len(spelled) < 2:
        raise DatasetError(
            f"A model of only the drawn classes needs two or more, and the labels have only '{labels[0]}'. "
            "Draw the rest as another class, or start from a model and keep its classes."
        )
    known = {key: _named(key, card.classes) for key in sorted(spelled, key=alphabetical)}
    earlier = {each.value: each for each in card.classes if any(lesson.only_drawn for lesson in card.lessons)}
    all_numbers = all(_number(key) is not None for key in known)
    classes: dict[int, MapClass] = {}
    values, sources = {}, {}
    for key, namesake in known.items():
        if all_numbers:
            value = int(key)
        elif namesake and earlier:
            value = namesake.value
        else:
            value = _next_value(earlier | classes)
        values[key], sources[value] = value, card.classes.index(namesake) if namesake else None
        classes[value] = MapClass(value, spelled[key], namesake.colour if namesake else _colour(value))
    order = sorted(classes)
    return DrawnClasses(
        tuple(classes[value] for value in order),
        tuple(sources[value] for value in order),
        {label: values[name_key(label)] for label in labels},
        only_drawn=True,
    )


def alphabetical(name: str) -> tuple[str, str]:
    """Accented letters go with their plain ones, not after z."""
    key = name_key(name)
    return "".join(letter for letter in unicodedata.normalize("NFD", key) if not unicodedata.combining(letter)), key


def _named(label: str, classes: Collection[MapClass]) -> MapClass | None:
    """'Buildings' is building, and 'low_vegetation' low vegetation, unless a class has just that name."""
    same = (each for each in classes if name_key(each.name) == name_key(label))
    alike = (each for each in classes if _plain(label) in (_plain(each.name), f"{_plain(each.name)}s"))
    return next(same, None) or next(alike, None)


def _plain(name: str) -> str:
    return name_key(name.replace("_", " ").replace("-", " "))


def _number(label: str) -> int | None:
    return int(label) if label.isdecimal() and label == str(int(label)) and int(label) < NODATA else None


def _next_value(taken: Collection[int]) -> int:
    following = max(taken, default=0) + 1
    return following if following < NODATA else min(set(range(1, NODATA)) - set(taken))


def _check_count(classes: Collection[object], labels: Sequence[str]) -> None:
    if len(classes) > MAX_CLASSES:
        names = sorted(set(labels))
        raise DatasetError(
            f"A model can have {MAX_CLASSES} classes, and the labels alone have {len(names):,} "
            f"({', '.join(names[:5])}, ...). Check the field."
        )


def _colour(number: int) -> str:
    """Hues a golden angle apart stay distinct however many there are."""
    return "#" + bytes(round(255 * each) for each in colorsys.hsv_to_rgb((number * 0.382 - 0.3) % 1, 0.7, 0.9)).hex()
