"""Labels that are broader than a model's classes, such as `vegetation`, or narrower, such as `motorway`."""

import re
from collections.abc import Collection, Sequence

from engine.models.card import MapClass, name_key

BROAD_CLASSES = {"vegetation": ("low vegetation", "tree"), "land": ("bare", "paved")}
HIGHWAYS = re.compile(
    "(motorway|trunk|primary|secondary|tertiary)(_link)?|unclassified|residential|service|living_street|track|busway"
)
"""OpenStreetMap's kinds of road for vehicles. They say so only of a line: a residential polygon is no road."""


def members(name: str, classes: Sequence[MapClass]) -> list[int]:
    """The indices of the classes that a label of this name may be: its namesake, or else those that make it up."""
    keys, key = [name_key(each.name) for each in classes], name_key(name)
    if key in keys:
        return [keys.index(key)]
    return [index for index, each in enumerate(keys) if each in BROAD_CLASSES.get(key, ())]


def scored_classes(classes: Sequence[MapClass], labelled: Collection[str]) -> dict[str, list[int]]:
    """Names to score by, each with its members. A broad name that the labels use stands in for its members."""
    used, keys = {name_key(name) for name in labelled}, {name_key(each.name) for each in classes}
    broad = {name: members(name, classes) for name in BROAD_CLASSES if name in used - keys}
    scored: dict[str, list[int]] = {}
    for index, each in enumerate(classes):
        within = {name: indices for name, indices in broad.items() if index in indices}
        scored |= within
        if not within or name_key(each.name) in used:
            scored[each.name] = [index]
    return scored
