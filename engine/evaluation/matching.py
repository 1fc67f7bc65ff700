"""Which of a map's classes a reference's names and numbers mean."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from engine.metrics.counts import Scores, score
from engine.models.broad_classes import members, scored_classes
from engine.models.card import ROAD_CLASSES, ROAD_NAMES, MapClass, name_key
from engine.rasters.result import NODATA


@dataclass
class Matcher:
    """Finds the map's class for a reference's name or value, and remembers those that have none."""

    classes: Sequence[MapClass]
    unmatched: set[str] = field(default_factory=set)
    by_value: set[str] = field(default_factory=set)
    """Numbers that were taken for named classes."""
    used: dict[int, str] = field(default_factory=dict)
    """The values given out, by name. A broad class, such as vegetation, has one that the map does not use."""

    def value_of(self, label: str) -> int:
        if not label:
            return NODATA
        names = {name_key(each.name): each.name for each in self.classes}
        numbers = {str(each.value): each.name for each in self.classes}
        if tuple(self.classes) == ROAD_CLASSES:
            numbers["255"] = "road"
        if roads := ROAD_NAMES & names.keys():
            names = dict.fromkeys(ROAD_NAMES, names[min(roads)]) | names
        # Spreadsheets may write 1 as 1.0 or 01.
        number = re.sub(r"^0*(\d+)([.,]0*)?$", r"\1", label)
        name = names.get(name_key(label)) or numbers.get(number) or name_key(label)
        if not members(name, self.classes):
            self.unmatched.add(label)
            return NODATA
        if name_key(label) not in names and number in numbers and number != name:
            self.by_value.add(f"{number} as {name}")
        values = {each: value for value, each in self.used.items()} | {each.name: each.value for each in self.classes}
        value = values[name] if name in values else max(set(range(NODATA)) - set(values.values()))
        self.used[value] = name
        return value

    def values_of(self, labels: Iterable[str]) -> NDArray[np.uint8]:
        distinct, index = np.unique(np.array(list(labels), str), return_inverse=True)
        return np.array([self.value_of(str(label)) for label in distinct], np.uint8)[index]

    def allowed(self) -> NDArray[np.bool_]:
        """[256 values of the reference, the map's classes]: what such a place may be."""
        table = np.ones((256, len(self.classes)), bool)
        for value, name in ({each.value: each.name for each in self.classes} | self.used).items():
            table[value] = np.isin(np.arange(len(self.classes)), members(name, self.classes))
        return table

    def agrees(self, truth: NDArray[np.uint8], found: NDArray[np.uint8]) -> NDArray[np.bool_]:
        same = truth == found
        for value in self.used.keys() - {each.value for each in self.classes}:
            parts = [self.classes[index].value for index in members(self.used[value], self.classes)]
            same |= (truth == value) & np.isin(found, parts)
        return same

    def score(self, counts: NDArray[np.int64]) -> Scores:
        """`counts` is [256 values of the reference, 256 of the map]."""
        values = [each.value for each in self.classes]
        return score(counts[:, values], self.allowed(), scored_classes(self.classes, self.used.values()))
