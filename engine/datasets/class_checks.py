"""Whether a dataset's classes, its labels and a model's classes fit each other."""

import re
from collections.abc import Sequence

from engine.datasets.folder import Split
from engine.errors import DatasetError
from engine.models.card import ROAD_CLASSES, MapClass, ModelCard, name_key

GROUND_COVER = re.compile(
    r"\b(building|roof|house|water|river|lake|flood|tree|forest|wood|vegetation|grass|garden|crop|field|land|bare|car"
    r"|solar|panel|pool)s?\b"
)
"""Of two classes, the higher is taken as road, in whatever language, unless its name plainly says otherwise."""


def lacking_classes(split: Split, card: ModelCard) -> list[str]:
    """The classes that have labelled pixels, and that the model cannot predict."""
    allowed, present = split.scheme.allowed(card.classes), split.pixels_by_value()
    return [each.name for each in split.scheme.classes if each.value in present and allowed[each.value].all()]


def check_can_be_scored(split: Split, card: ModelCard, *, skip_unmatched: bool = False) -> None:
    if card.classes == ROAD_CLASSES:
        _check_is_of_roads(split, card)
        check_all_labelled([split], card.classes)
    elif (lacking := lacking_classes(split, card)) and not skip_unmatched:
        raise DatasetError(
            f"{split.name} has classes that the model lacks: {', '.join(lacking)}. The model has: "
            f"{', '.join(each.name for each in card.classes)}. Rename them in classes.json, or give --skip-unmatched."
        )


def check_all_labelled(splits: Sequence[Split], classes: Sequence[MapClass]) -> None:
    """Some pixel must be labelled as each class, be it only as one of several. A benchmark's part may lack some."""
    if any(split.is_benchmark for split in splits) and tuple(classes) != ROAD_CLASSES:
        return
    tables = [split.scheme.allowed(classes)[list(split.pixels_by_value())] for split in splits]
    rows = [row for table in tables for row in table if not row.all()]
    if missing := [each.name for index, each in enumerate(classes) if not any(row[index] for row in rows)]:
        found = "; ".join(f"{split.name} holds {_values_found(split)}" for split in splits)
        raise DatasetError(
            f"No pixel is labelled as {', '.join(missing)}: {found}. "
            "Give each class its true value in classes.json, or remove the class from it."
        )


def _values_found(split: Split) -> str:
    meanings = split.scheme.meanings
    described = (f"{value} ({' or '.join(sorted(meanings[value])) or 'ignored'})" for value in split.pixels_by_value())
    return ", ".join(described) or "no labels"


def _check_is_of_roads(split: Split, card: ModelCard) -> None:
    allowed = split.scheme.allowed(ROAD_CLASSES)
    taken = [name_key(each.name) for each in split.scheme.classes if not allowed[each.value, 0]]
    if split.name not in card.scores and all(GROUND_COVER.search(name) and "road" not in name for name in taken):
        raise DatasetError(
            f"The model finds roads, and {split.name} has the classes "
            f"{', '.join(each.name for each in split.scheme.classes)}. Name one 'road', or choose another model."
        )
