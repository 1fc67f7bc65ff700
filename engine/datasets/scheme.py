"""What a dataset's label values mean: its classes.json."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from engine.errors import DatasetError
from engine.models.card import ROAD_CLASSES, ROAD_NAMES, MapClass, name_key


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

    @staticmethod
    def read(path: Path) -> "LabelScheme":
        try:
            return LabelScheme._parse(json.loads(path.read_bytes()))
        except OSError as error:
            raise DatasetError(
                f"Cannot read {path}: {error.strerror}. A dataset folder needs a classes.json."
            ) from error
        except KeyError as error:
            raise DatasetError(f"{path} lacks the key {error}. Add it.") from error
        except (ValueError, TypeError, AttributeError) as error:
            raise DatasetError(f"{path} is not a valid list of classes: {error}. Correct it.") from error

    @staticmethod
    def _parse(fields: dict) -> "LabelScheme":
        if not all(
            isinstance(each[key], str) and each[key].strip() for each in fields["classes"] for key in ("name", "colour")
        ):
            raise ValueError("every class needs a name and a colour, as text")
        classes = tuple(
            MapClass(int(each["value"]), each["name"].strip(), each["colour"].strip()) for each in fields["classes"]
        )
        names = {name_key(each.name) for each in classes}
        if len(names) < max(2, len(classes)):
            raise ValueError("it needs two or more classes, each with its own name")
        for each in classes:
            if not re.fullmatch("#[0-9a-fA-F]{6}", each.colour):
                raise ValueError(f"the colour '{each.colour}' is not of the form #rrggbb")

        meanings = [(each.value, frozenset([name_key(each.name)])) for each in classes]
        for partial in fields.get("partial", []):
            any_of = frozenset(map(name_key, partial["any_of"]))
            if any_of - names:
                raise ValueError(f"any_of names '{min(any_of - names)}', which is not one of the classes")
            meanings.append((int(partial["value"]), any_of))
        if fields.get("ignore") is not None:
            meanings.append((int(fields["ignore"]), frozenset()))
        values = [value for value, _ in meanings]
        for value in values:
            if values.count(value) > 1 or not 0 <= value <= 255:
                raise ValueError(f"the value {value} is used twice or is not from 0 to 255")

        pixel_size = fields.get("pixel_size_m")
        if pixel_size is not None and not 0 < float(pixel_size) < np.inf:
            raise ValueError("pixel_size_m must be a number above zero")
        return LabelScheme(classes, dict(meanings), pixel_size and float(pixel_size))

    def decode_colours(self, picture: NDArray[np.uint8]) -> NDArray[np.uint8]:
        """The nearest colour's class, as some official labels are a few levels off. Black, if no class, is 0."""
        values = {(0, 0, 0): 0} | {each.rgb: each.value for each in self.classes}
        levels = np.indices((16, 16, 16)).reshape(3, -1).T * 16 + 8
        nearest = np.abs(levels[:, None] - np.array(list(values))).sum(2).argmin(1)
        return np.array(list(values.values()), np.uint8)[nearest].reshape(16, 16, 16)[tuple(picture >> 4)]

    def allowed(self, classes: Sequence[MapClass]) -> NDArray[np.bool_]:
        """[256 label values, model classes]: what such a pixel may be. All true where it says nothing."""
        table = np.ones((256, len(classes)), bool)
        for value, names in self.meanings.items():
            if tuple(classes) == ROAD_CLASSES:
                roads = self._road_names()
                row = [bool(names - roads), bool(names & roads)]
            else:
                row = [name_key(each.name) in names for each in classes]
            if any(row):
                table[value] = row
        return table

    def _road_names(self) -> set[str]:
        named = {name_key(each.name) for each in self.classes} & ROAD_NAMES
        if named or len(self.classes) > 2:
            return named
        return {name_key(max(self.classes, key=lambda each: each.value).name)}
