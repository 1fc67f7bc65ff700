"""One optimisation step, and the state that a run needs to go on after it was stopped."""

import copy
import json
import math
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from torch import Tensor

from engine.datasets.appearance import vary
from engine.datasets.crops import Batch
from engine.errors import ModelError
from engine.files import staged
from engine.models.card import ModelCard
from engine.models.file import Model, build
from engine.training.distributed import ProcessGroup
from engine.training.losses import landcover_terms, road_terms
from engine.training.plan import Plan

WARM_UP = 0.03
AVERAGING = 0.998


def rate_factor(schedule: str, done: float) -> float:
    """A short rise, and then the schedule's fall."""
    left = (1 - done) / (1 - WARM_UP)
    fall = {"linear": left, "cosine": math.sin(min(left, 1) * math.pi / 2) ** 2, "constant": 1}[schedule]
    return max(0.01, min(done / WARM_UP, fall))


def last_model(checkpoint: Path) -> Model:
    """A run's averaged weights as it stopped, which need not be its best."""
    try:
        with safetensors.safe_open(checkpoint, "pt") as stored:
            model = build(ModelCard.from_fields(json.loads(stored.metadata()["card"])))
            names = model.network.state_dict()
            model.network.eval().load_state_dict({name: stored.get_tensor(f"average/{name}") for name in names})
    except (safetensors.SafetensorError, KeyError, TypeError, ValueError, RuntimeError) as error:
        raise ModelError(f"{checkpoint} is damaged. Start a new run, with --from the model beside it.") from error
    return model


class Trainer:
    def __init__(self, model: Model, plan: Plan, processes: ProcessGroup) -> None:
        device = processes.device
        self.card, self.plan, self.device = model.card, plan, device
        self.network = model.network.to(device.place, memory_format=torch.channels_last).train()  # type: ignore[call-overload]
        for module in self.network.modules():
            if plan.keep_statistics and isinstance(module, torch.nn.BatchNorm2d):
                module.eval()
        self.average = copy.deepcopy(self.network).eval().requires_grad_(False)
        self.shared = processes.wrap(self.network)
        groups = [
            {
                "params": [
                    parameter
                    for name, parameter in self.network.named_parameters()
                    if name.startswith("encoder.") == in_encoder and (parameter.ndim > 1) == decays
                ],
                "peak": plan.learning_rate * (plan.encoder_rate if in_encoder else 1),
                "weight_decay": plan.weight_decay * decays,
            }
            for in_encoder in (True, False)
            for decays in (True, False)
        ]
        self.optimiser = torch.optim.AdamW(groups, betas=(0.9, 0.99), fused=True)
        self.scaler = torch.amp.GradScaler(device.place.type, enabled=device.precision == torch.float16)
        self.steps = 0

    def step(self, batch: Batch, done: float) -> dict[str, float]:
        """Learn from one batch, `done` of the way through the run. Returns the loss by term."""
        batch = batch.to(self.device.place)
        image = batch.as_input(vary(batch.pixels, self.plan.augment, self.plan.grey), self.card)
        with self.device.autocast():
            output = self.shared(image.contiguous(memory_format=torch.channels_last))
        terms = (road_terms if self.card.task == "roads" else landcover_terms)(output, batch.allowed, self.plan.loss)
        losses = torch.stack(list(terms.values()))

        for group in self.optimiser.param_groups:
            group["lr"] = group["peak"] * rate_factor(self.plan.schedule, done)
        self.optimiser.zero_grad()
        self.scaler.scale(losses.sum()).backward()
        self.scaler.unscale_(self.optimiser)
        torch.nn.utils.clip_grad_norm_(self.network.parameters(), 3.0)
        self.scaler.step(self.optimiser)
        self.scaler.update()
        self.steps += 1
        self._update_average()
        return dict(zip(terms, losses.tolist(), strict=True))

    @torch.no_grad()
    def _update_average(self) -> None:
        # Over the last twentieth of the steps so far, at most, so that short runs do not lag.
        weight = max(1 - AVERAGING, 20 / (self.steps + 19))
        for average, current in zip(
            self.average.state_dict().values(), self.network.state_dict().values(), strict=True
        ):
            if average.is_floating_point():
                average.lerp_(current, weight)

    def save_state(self, path: Path, position: dict[str, Any]) -> None:
        parts = {"network": self.network.state_dict(), "average": self.average.state_dict()}
        parts |= {str(index): state for index, state in self.optimiser.state_dict()["state"].items()}
        tensors = {f"{part}/{name}": each.cpu().contiguous() for part in parts for name, each in parts[part].items()}
        metadata = {"card": self.card.to_json(), "position": json.dumps(position | {"steps": self.steps})}
        with staged(path) as scratch:
            scratch.write_bytes(safetensors.torch.save(tensors, metadata))

    def load_state(self, path: Path) -> dict[str, Any]:
        parts: dict[str, dict[str, Tensor]] = {}
        with safetensors.safe_open(path, "pt") as stored:
            position = json.loads(stored.metadata()["position"])
            for key in stored.keys():  # noqa: SIM118
                part, name = key.split("/")
                parts.setdefault(part, {})[name] = stored.get_tensor(key)
        self.network.load_state_dict(parts.pop("network"))
        self.average.load_state_dict(parts.pop("average"))
        state = {int(index): moments for index, moments in parts.items()}
        self.optimiser.load_state_dict(self.optimiser.state_dict() | {"state": state})
        # The fused optimiser walks memory in order, so moments must be laid out as their parameters are.
        for parameter, moments in self.optimiser.state.items():
            for name in ("exp_avg", "exp_avg_sq"):
                moments[name] = torch.empty_like(parameter).copy_(moments[name])
        self.steps = position.pop("steps")
        return position
