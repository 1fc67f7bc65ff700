"""A model is one .safetensors file: weights, with the card as metadata."""

import functools
import json
import zlib
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import safetensors
import safetensors.torch
from torch import Tensor, nn

from engine.errors import ModelError
from engine.files import staged
from engine.models.card import FORMAT_VERSION, ModelCard
from engine.models.catalogue import FROZEN_ENCODERS
from engine.models.downloads import fetch
from engine.models.migrations import Tensors, migrate
from engine.networks.registry import ARCHITECTURES
from engine.networks.taught import Head, Taught, untaught
from engine.progress import Progress

CARD_KEY, CHECKSUM_KEY = "landgraph", "crc32"
DAMAGE = (safetensors.SafetensorError, OSError, KeyError, TypeError, ValueError, RuntimeError)
"""What reading a damaged or foreign file may raise."""
RANGES = "ranges."

Ranges = dict[str, Tensor]


@dataclass(frozen=True)
class Model:
    card: ModelCard
    network: nn.Module
    ranges: Ranges = field(default_factory=dict)
    """The least and greatest of each input channel, by the name of a layer's weights. 8-bit arithmetic needs them."""


def without_lessons(model: Model) -> Model:
    """What lies beneath any taught heads. It shares its weights."""
    card = model.card
    while card.lessons:
        card = card.before_last_lesson
    return Model(card, untaught(model.network), model.ranges)


def fingerprint(model: Model) -> bytes:
    """Of all that decides the network's output."""
    card = model.card
    return repr((card.architecture, card.settings, card.mean, card.std)).encode() + safetensors.torch.save(
        _stored(model)
    )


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
    tensors = _stored(model)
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
        ranges = {name.removeprefix(RANGES): each.float() for name, each in tensors.items() if name.startswith(RANGES)}
        weights = {name: each for name, each in tensors.items() if not name.startswith(RANGES)}
        card, state = stored_card(path, metadata[CARD_KEY], weights)
        if metadata[CHECKSUM_KEY] != _checksum(tensors):
            raise ValueError("the weights have changed")
        return Model(card, restore(card, state, progress).network, ranges)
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


def _stored(model: Model) -> Tensors:
    tensors = model.network.state_dict() | {RANGES + name: each for name, each in model.ranges.items()}
    return {name: tensor.cpu().contiguous() for name, tensor in tensors.items()}


def _checksum(tensors: Tensors) -> str:
    """Damage inside the weights would otherwise give a wrong map, and no error."""
    return str(functools.reduce(lambda total, name: zlib.crc32(tensors[name].numpy().data, total), sorted(tensors), 0))
