"""What a dataset's label values mean: its classes.json."""

import json
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ValidationError, model_validator

from engine.errors import DatasetError
from engine.models.broad_classes import members, scored_classes
from engine.models.card import ROAD_CLASSES, ROAD_NAMES, ClassValue, MapClass, name_key
from engine.options import Count, Positive, first_problem


class PartialLabel(BaseModel):
    value: ClassValue
    any_of: list[str]


class ClassesFile(BaseModel):
    classes: tuple[MapClass, ...]
    partial: list[PartialLabel] = []
    ignore: ClassValue | None = None
    pixel_size_m: Positive | None = None
    bands: tuple[Count, ...] | None = None

    @property
    def meanings(self) -> list[tuple[int, frozenset[str]]]:
        meanings = [(each.value, frozenset([name_key(each.name)])) for each in self.classes]
        meanings += [(each.value, frozenset(map(name_key, each.any_of))) for each in self.partial]
        return meanings if self.ignore is None else [*meanings, (self.ignore, frozenset())]

    @model_validator(mode="after")
    def _check(self) -> Self:
        names = {name_key(each.name) for each in self.classes}
        if len(names) < max(2, len(self.classes)):
            raise ValueError("it needs two or more classes, each with its own name")
        if unknown := {name for _, any_of in self.meanings for name in any_of} - names:
            raise ValueError(f"any_of names '{min(unknown)}', which is not one of the classes")
        value, times = Counter(value for value, _ in self.meanings).most_common(1)[0]
        if times > 1:
            raise ValueError(f"the value {value} is used twice")
        return self


@dataclass(frozen=True)
class LabelScheme:
    classes: tuple[MapClass, ...]
    meanings: dict[int, frozenset[str]]
    """For each label value, the classes that such a pixel may be. Empty for the value that says nothing."""
    pixel_size_m: float | None
    by_colour: bool = False
    """Labels are pictures in the classes' colours."""
    unscored: frozenset[str] = frozenset()
    """Classes that a benchmark's published means leave out."""
    bands: tuple[int, ...] | None = None
    """The images' red, green and blue, where they do not say."""

    @staticmethod
    def read(path: Path) -> "LabelScheme":
        try:
            file = ClassesFile.model_validate(json.loads(path.read_bytes()))  # json knows the encodings of Windows
        except OSError as error:
            raise DatasetError(
                f"Cannot read {path}: {error.strerror}. A dataset folder needs a classes.json."
            ) from error
        except ValueError as error:
            place, problem = first_problem(error) if isinstance(error, ValidationError) else ((), error)
            where = f" at {'/'.join(map(str, place))}" if place else ""
            raise DatasetError(f"{path} is not a valid list of classes{where}: {problem}. Correct it.") from error
        return LabelScheme(file.classes, dict(file.meanings), file.pixel_size_m, bands=file.bands)

    def decode_colours(self, picture: NDArray[np.uint8]) -> NDArray[np.uint8]:
        """The nearest colour's class, as some official labels are a few levels off. Black, if no class, is 0."""
        values = {(0, 0, 0): 0} | {each.rgb: each.value for each in self.classes}
        levels = np.indices((16, 16, 16)).reshape(3, -1).T * 16 + 8
        nearest = np.abs(levels[:, None] - np.array(list(values))).sum(2).argmin(1)
        return np.array(list(values.values()), np.uint8)[nearest].reshape(16, 16, 16)[tuple(picture >> 4)]

    def allowed(self, classes: Sequence[MapClass]) -> NDArray[np.bool_]:
        """[256 label values, model classes]: what such a pixel may be. All true where it says nothing."""
        table = np.ones((256, len(classes)), bool)
        parts = self._members(classes)
        for value, names in self.meanings.items():
            known = [parts[name] for name in names if parts[name]]
            # "A or B" does not make a pixel A, if the model only lacks B.
            if len(known) >= min(len(names), 2) > 0:
                table[value] = np.isin(np.arange(len(classes)), np.concatenate(known))
        return table

    def scored(self, classes: Sequence[MapClass]) -> dict[str, list[int]]:
        """The names that a model of these classes is scored by, each with the classes that count as it."""
        return scored_classes(classes, [each.name for each in self.classes])

    def _members(self, classes: Sequence[MapClass]) -> dict[str, list[int]]:
        names = [name_key(each.name) for each in self.classes]
        if tuple(classes) == ROAD_CLASSES:
            return {name: [int(name in self._road_names())] for name in names}
        parts = {name: members(name, classes) for name in names}
        if parts.get("background") == []:
            parts["background"] = sorted(set(range(len(classes))).difference(*parts.values()))
        return parts

    def _road_names(self) -> set[str]:
        named = {name_key(each.name) for each in self.classes} & ROAD_NAMES
        if named or len(self.classes) > 2:
            return named
        return {name_key(max(self.classes, key=lambda each: each.value).name)}
