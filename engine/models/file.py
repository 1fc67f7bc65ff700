"""A model is one .safetensors file: weights, with the card as metadata."""

import functools
import json
import zlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import safetensors
import safetensors.torch
from torch import nn

from engine.errors import ModelError
from engine.files import staged
from engine.models.card import FORMAT_VERSION, ModelCard
from engine.models.catalogue import FROZEN_ENCODERS
from engine.models.downloads import fetch
from engine.models.migrations import Tensors, migrate
from engine.networks.registry import ARCHITECTURES
from engine.networks.taught import Head, Taught
from engine.progress import Progress

CARD_KEY, CHECKSUM_KEY = "landgraph", "crc32"
DAMAGE = (safetensors.SafetensorError, OSError, KeyError, TypeError, ValueError, RuntimeError)
"""What reading a damaged or foreign file may raise."""


@dataclass(frozen=True)
class Model:
    card: ModelCard
    network: nn.Module


def build(card: ModelCard, progress: Progress | None = None) -> Model:
    """A network of the card's shape, with random weights but for a frozen encoder's, which are fetched."""
    if card.lessons:
        lesson, base = card.lessons[-1], build(card.before_last_lesson, progress)
        head = Head(len(lesson.classes_before), len(card.classes), lesson.widths, lesson.centres)
        return Model(card, Taught(base.network, head))
    network: Any = ARCHITECTURES[card.architecture].build(len(card.bands), card.logits, card.network_settings)
    if network.encoder.frozen:
        network.encoder.load_frozen(fetch(FROZEN_ENCODERS[network.encoder.frozen], progress or Progress()))
    return Model(card, network)


def save(model: Model, path: Path, *, half: bool = False, protect: bool = True) -> None:
    """`half` stores the matrices and kernels, which are nearly all of the file, as float16. `protect` is `staged`'s."""
    tensors = {name: tensor.cpu().contiguous() for name, tensor in model.network.state_dict().items()}
    if half:
        tensors |= {name: each.half() for name, each in tensors.items() if each.ndim > 1 and each.is_floating_point()}
    with staged(path, protect=protect) as scratch:
        scratch.write_bytes(
            safetensors.torch.save(tensors, {CARD_KEY: model.card.to_json(), CHECKSUM_KEY: _checksum(tensors)})
        )


def load(path: Path, progress: Progress | None = None) -> Model:
    if not path.is_file():
        raise ModelError(f"There is no model file at {path}. Check the path.")
    try:
        tensors, metadata = read_tensors(path)
        card, state = stored_card(path, metadata[CARD_KEY], tensors)
        if metadata[CHECKSUM_KEY] != _checksum(tensors):
            raise ValueError("the weights have changed")
        return restore(card, state, progress)
    except DAMAGE as error:
        raise ModelError(
            f"{path} is damaged or is not a LandGraph model. Use a model.safetensors that LandGraph trained."
        ) from error


def read_tensors(path: Path) -> tuple[Tensors, dict[str, str]]:
    """With the metadata. They are copies, as a tensor that maps the file would lock it on Windows."""
    with safetensors.safe_open(path, "pt") as stored:
        return {name: stored.get_tensor(name).clone() for name in stored.keys()}, stored.metadata() or {}  # noqa: SIM118


def stored_card(path: Path, card_json: str, tensors: Tensors) -> tuple[ModelCard, Tensors]:
    """A card and its weights from the file at `path`, in today's format."""
    fields = json.loads(card_json)
    if fields["format_version"] > FORMAT_VERSION:
        raise ModelError(f"{path} was made by a newer LandGraph. Update LandGraph to use it.")
    if fields["architecture"] not in ARCHITECTURES:
        raise ModelError(f"{path} needs the network '{fields['architecture']}'. Use a LandGraph that has it.")
    return migrate(fields, tensors)


def restore(card: ModelCard, tensors: Tensors, progress: Progress | None = None) -> Model:
    model = build(card, progress)
    model.network.eval().load_state_dict(tensors)
    return model


def _checksum(tensors: Tensors) -> str:
    """Damage inside the weights would otherwise give a wrong map, and no error."""
    return str(functools.reduce(lambda total, name: zlib.crc32(tensors[name].numpy().data, total), sorted(tensors), 0))
