"""The state that a run needs to go on after it was stopped, as one .safetensors file."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import safetensors.torch

from engine.errors import ModelError
from engine.files import staged
from engine.models import file as model_file
from engine.models.card import ModelCard
from engine.models.file import Model
from engine.models.migrations import Tensors
from engine.progress import Progress


@dataclass(frozen=True)
class Checkpoint:
    card: ModelCard
    network: Tensors
    average: Tensors
    optimiser: dict[int, Tensors]
    """By each parameter's number."""
    position: dict[str, Any]

    def save(self, path: Path) -> None:
        parts: dict[Any, Tensors] = {"network": self.network, "average": self.average}
        parts |= self.optimiser
        tensors = {f"{part}/{name}": each.cpu().contiguous() for part in parts for name, each in parts[part].items()}
        metadata = {"card": self.card.to_json(), "position": json.dumps(self.position)}
        with staged(path, protect=False) as scratch:
            scratch.write_bytes(safetensors.torch.save(tensors, metadata))

    @staticmethod
    def load(path: Path) -> "Checkpoint":
        """In today's format."""
        try:
            tensors, metadata = model_file.read_tensors(path)
            parts: dict[str, Tensors] = {}
            for key, tensor in tensors.items():
                part, name = key.split("/")
                parts.setdefault(part, {})[name] = tensor
            (card, network), (_, average) = (
                model_file.stored_card(path, metadata["card"], parts.pop(part)) for part in ("network", "average")
            )
            optimiser = {int(index): state for index, state in parts.items()}
            return Checkpoint(card, network, average, optimiser, json.loads(metadata["position"]))
        except model_file.DAMAGE as error:
            raise _damaged(path) from error


def last_model(path: Path, progress: Progress) -> Model:
    """A run's averaged weights as it stopped, which need not be its best."""
    stored = Checkpoint.load(path)
    try:
        return model_file.restore(stored.card, stored.average, progress)
    except model_file.DAMAGE as error:
        raise _damaged(path) from error


def _damaged(path: Path) -> ModelError:
    return ModelError(f"{path} is damaged. Start a new run, with --from the model beside it.")
