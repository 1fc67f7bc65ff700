"""The algorithms by what people want to do, for the Toolbox and the menu."""

from __future__ import annotations

from typing import NamedTuple

from ..resources import tr


class Group(NamedTuple):
    id: str
    title: str
    """Numbered, because the Toolbox sorts by it."""
    algorithms: tuple[str, ...]


def groups() -> list[Group]:
    return [
        Group("map", tr("1. Map an image"), ("landcover", "roads", "change")),
        Group("vectors", tr("2. Turn a map into vectors"), ("footprints", "roadnetwork")),
        Group("measure", tr("3. Measure and check a map"), ("zones", "sample", "accuracy")),
        Group("models", tr("4. Train and set up"), ("train", "setup")),
    ]


def group_of(algorithm: str) -> Group:
    return next(each for each in groups() if algorithm in each.algorithms)
