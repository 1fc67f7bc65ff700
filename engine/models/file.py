"""A model is one .safetensors file: weights, with the card as metadata."""

import functools
import json
import zlib
from dataclasses import dataclass
from pathlib import Path

import safetensors
import safetensors.torch
from torch import Tensor, nn

from engine.errors import ModelError
from engine.files import staged
from engine.models.card import FORMAT_VERSION, TASKS, ModelCard
from engine.networks.gib_rss.network import GibRss
from engine.networks.gib_rss.settings import GibRssSettings
from engine.networks.hns_gnn.network import HnsGnn
from engine.networks.hns_gnn.settings import HnsGnnSettings
from engine.networks.migrations import from_format_1

CARD_KEY, CHECKSUM_KEY = "landgraph", "crc32"


@dataclass(frozen=True)
class Model:
    card: ModelCard
    network: nn.Module


def shipped_path(task: str) -> Path:
    return Path(__file__).parents[1] / "weights" / f"{task}.safetensors"


def named(name: str) -> Path:
    """A file or, for landcover or roads, that shipped model."""
    if name == "shipped":
        raise ModelError("There are two shipped models. Use --model landcover or --model roads.")
    return shipped_path(name) if name in TASKS.values() else Path(name)


def build(card: ModelCard) -> Model:
    """A network of the card's shape, with random weights."""
    if card.architecture == "gib-rss":
        return Model(card, GibRss(len(card.bands), len(card.classes), GibRssSettings(**card.settings)))
    return Model(card, HnsGnn(len(card.bands), 1, HnsGnnSettings(**card.settings)))


def save(model: Model, path: Path) -> None:
    tensors = {name: tensor.cpu().contiguous() for name, tensor in model.network.state_dict().items()}
    with staged(path) as scratch:
        scratch.write_bytes(
            safetensors.torch.save(tensors, {CARD_KEY: model.card.to_json(), CHECKSUM_KEY: _checksum(tensors)})
        )


def load(path: Path) -> Model:
    if not path.is_file():
        raise ModelError(f"There is no model file at {path}. Check the path.")
    try:
        with safetensors.safe_open(path, "pt") as stored:
            fields = json.loads((stored.metadata() or {})[CARD_KEY])
            if fields["format_version"] > FORMAT_VERSION:
                raise ModelError(f"{path} was made by a newer LandGraph. Update LandGraph to use it.")
            model = build(ModelCard.from_fields(fields))
            tensors = {name: stored.get_tensor(name) for name in stored.keys()}  # noqa: SIM118
            if stored.metadata()[CHECKSUM_KEY] != _checksum(tensors):
                raise ValueError("the weights have changed")
            if not any(name.endswith(".gain") for name in tensors):
                tensors = from_format_1(model.card.architecture, model.card.settings, tensors)[1]
            model.network.load_state_dict(tensors)
    except (safetensors.SafetensorError, OSError, KeyError, TypeError, ValueError, RuntimeError) as error:
        raise ModelError(
            f"{path} is damaged or is not a LandGraph model. Use a model.safetensors that LandGraph trained."
        ) from error
    model.network.eval()
    return model


def _checksum(tensors: dict[str, Tensor]) -> str:
    """Damage inside the weights would otherwise give a wrong map, and no error."""
    return str(functools.reduce(lambda total, name: zlib.crc32(tensors[name].numpy().data, total), sorted(tensors), 0))
