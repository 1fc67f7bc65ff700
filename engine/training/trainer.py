"""Optimisation steps, and the moving average of the weights that they lead to."""

import math
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.optim.swa_utils import AveragedModel, get_ema_multi_avg_fn

from engine.datasets.appearance import vary
from engine.datasets.crops import Batch
from engine.models.file import Model
from engine.tasks.registry import TASKS
from engine.training.checkpoint import Checkpoint
from engine.training.distributed import ProcessGroup
from engine.training.muon import Muon
from engine.training.plan import Plan

WARM_UP = 0.03
AVERAGING = 0.998


def rate_factor(schedule: str, done: float) -> float:
    """A short rise, and then the schedule's fall."""
    left = (1 - done) / (1 - WARM_UP)
    fall = {"linear": left, "cosine": math.sin(min(left, 1) * math.pi / 2) ** 2, "constant": 1}[schedule]
    return max(0.01, min(done / WARM_UP, fall))


def _move_average(averages: Any, currents: Any, steps: Tensor | int) -> None:
    """Over the last twentieth of the steps so far, at most, so that short runs do not lag."""
    if averages[0].is_floating_point():
        get_ema_multi_avg_fn(min(AVERAGING, 1 - 20 / (int(steps) + 20)))(averages, currents, steps)


class Trainer:
    def __init__(self, model: Model, plan: Plan, processes: ProcessGroup) -> None:
        device = processes.device
        self.card, self.plan, self.device = model.card, plan, device
        self.network = model.network.to(device.place, memory_format=device.training_layout).train()  # type: ignore[call-overload]
        for module in self.network.modules():
            if plan.keep_statistics and isinstance(module, torch.nn.BatchNorm2d):
                module.eval()
        self._averaged = AveragedModel(self.network, multi_avg_fn=_move_average, use_buffers=True)
        self.average = self._averaged.module.eval().requires_grad_(False)
        self.shared = processes.wrap(self.network)
        groups = [
            {
                "params": [
                    parameter
                    for name, parameter in self.network.named_parameters()
                    if ("encoder." in name) == in_encoder and (parameter.ndim > 1) == decays
                ],
                "peak": plan.learning_rate * (plan.encoder_rate if in_encoder else 1),
                "weight_decay": plan.weight_decay * decays,
            }
            for in_encoder in (True, False)
            for decays in (True, False)
        ]
        optimiser = partial(Muon, precision=device.precision) if plan.optimiser == "muon" else torch.optim.AdamW
        self.optimiser = optimiser(groups, betas=(0.9, 0.99), fused=True)
        self.scaler = torch.amp.GradScaler(device.place.type, enabled=device.precision == torch.float16)
        self.steps = 0

    def step(self, batch: Batch, done: float) -> dict[str, float]:
        """Learn from one batch, `done` of the way through the run. Returns the loss by term."""
        batch = batch.to(self.device.place)
        image = batch.as_input(vary(batch.pixels, self.plan.augment, self.plan.grey), self.card)
        with self.device.training_pass():
            output = self.shared(image.contiguous(memory_format=self.device.training_layout))
        terms = TASKS[self.card.task].loss(output, batch.allowed, self.plan.loss)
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
        self._averaged.update_parameters(self.network)
        return dict(zip(terms, losses.tolist(), strict=True))

    def save_state(self, path: Path, position: dict[str, Any]) -> None:
        weights, moments = (self.network.state_dict(), self.average.state_dict()), self.optimiser.state_dict()["state"]
        Checkpoint(self.card, *weights, moments, position | {"steps": self.steps}).save(path)

    def load_state(self, path: Path) -> dict[str, Any]:
        stored = Checkpoint.load(path)
        self.network.load_state_dict(stored.network)
        self.average.load_state_dict(stored.average)
        self.optimiser.load_state_dict(self.optimiser.state_dict() | {"state": stored.optimiser})
        # The fused optimiser walks memory in order, so moments must be laid out as their parameters are.
        for parameter, moments in self.optimiser.state.items():
            for name in moments.keys() - {"step"}:
                moments[name] = torch.empty_like(parameter).copy_(moments[name])
        self.steps = stored.position.pop("steps")
        self._averaged.n_averaged.fill_(self.steps)
        return stored.position
