"""Bringing what an earlier release stored up to today's format."""

from collections.abc import Callable
from typing import Any

from torch import Tensor

from engine.models.card import FORMAT_VERSION, ModelCard
from engine.networks.migrations import from_format_1

Tensors = dict[str, Tensor]
Fields = dict[str, Any]


def _from_1(fields: Fields, tensors: Tensors) -> tuple[Fields, Tensors]:
    settings, tensors = from_format_1(fields["architecture"], fields["settings"], tensors)
    return fields | {"settings": settings}, tensors


STEPS: dict[int, Callable[[Fields, Tensors], tuple[Fields, Tensors]]] = {1: _from_1}
"""Each takes a card's fields and a state dict from that format to the next."""


def migrate(fields: Fields, tensors: Tensors) -> tuple[ModelCard, Tensors]:
    for version in range(fields["format_version"], FORMAT_VERSION):
        fields, tensors = STEPS[version](fields, tensors)
        fields = {**fields, "format_version": version + 1}
    return ModelCard(**fields), tensors
