"""A training run, from dataset folders to DIR/model.safetensors."""

import json
import math
import time
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import numpy as np
import torch

from engine.datasets.appearance import vary
from engine.datasets.class_checks import check_all_labelled
from engine.datasets.crops import CropSampler, Variety
from engine.datasets.folder import read_split
from engine.datasets.loader import batches
from engine.errors import Cancelled, TrainingError
from engine.evaluation.validation import validate
from engine.inference.segmenter import Segmenter
from engine.models import file as model_file
from engine.models.card import ModelCard
from engine.models.file import Model
from engine.networks.branch import measures
from engine.progress import Progress
from engine.runtimes.quantisation import measure_ranges, rounds_well
from engine.runtimes.torch_runtime import TorchRuntime
from engine.tasks.registry import TASKS
from engine.training.checkpoint import last_model
from engine.training.distributed import ProcessGroup
from engine.training.new_model import merged_classes, new_model, parent_of, scaled_bands
from engine.training.plan import CHECKPOINT_FILE, LOG_FILE, MODEL_FILE, Plan
from engine.training.report import write_report
from engine.training.start import inherit_classes
from engine.training.trainer import Trainer

CHECKPOINT_SECONDS = 60
SAVING_SECONDS = 5
VALIDATIONS = (0.1, 0.25, 0.5, 0.7, 0.85)
"""The points of a run at which it is scored, besides its end."""
VALIDATION_SHARE = 0.12
"""The most of a timed run that one scoring may take, and that all but the last may take together."""
STEPS_TO_BLEND = 1000
"""A run this long also tries the mean of its last weights and its best. In a shorter one they differ too little."""
STEPS_TO_A_RANGE_BATCH = 100
MIN_GAIN = 0.01
"""In IoU, for fine-tuning to replace a taught model. That one has also learnt from the held-out labels."""


@dataclass
class Position:
    """How far a run has come."""

    done: float = 0.0
    seconds: float = 0.0
    best: float = -1.0
    margin: float = 0.0
    """What a model must gain on `best` to be kept."""
    val_stride: int = 1
    """Every so many images of val are scored. Settled once, so that scores can be compared."""


class Run:
    def __init__(
        self, plan: Plan, out: Path, progress: Progress, *, resume: bool = False, taught: Model | None = None
    ) -> None:
        """`taught` is a model to train as it is. The folder's model is then replaced only by one that beats it."""
        self.group = group = ProcessGroup(plan.device)
        self.out, self.progress, checkpoint = out, progress if group.is_main else Progress(), out / CHECKPOINT_FILE
        resumed = last_model(checkpoint, self.progress) if resume and checkpoint.exists() else None
        ready = resumed or taught
        # A taught head fits only the classes that it was taught, so other training starts from beneath it.
        parent = ready or ((start := parent_of(plan, self.progress)) and model_file.without_lessons(start))
        bands = ready.card.bands if ready else scaled_bands(plan, parent)
        training, self.validation = (
            [read_split(Path(folder), part, bands) for folder in folders]
            for part, folders in (("train", plan.data), ("val", plan.val or plan.data))
        )
        if plan.epochs and not plan.steps:
            in_a_step = group.size * plan.batch * plan.crop**2
            plan = replace(plan, steps=math.ceil(plan.epochs * sum(split.pixels for split in training) / in_a_step))
        self.plan = plan
        torch.manual_seed(plan.seed)
        model = ready or new_model(plan, parent, training, self.progress)
        if not ready:
            check_all_labelled(training, TASKS[model.card.task].fixed_classes or merged_classes(training))
        shares = plan.shares or [1.0] * len(training)
        self.shares = [1.0] * len(plan.val) if plan.val else shares
        variety = Variety(plan.plain_crops, plan.zoom, plan.augment, plan.synthesis)
        self.crops = crops = CropSampler(training, shares, plan.favour, model.card, plan.crop, plan.seed, variety)
        same_head = parent and not ready and parent.card.architecture == plan.architecture
        if parent and same_head and not TASKS[model.card.task].fixed_classes:
            inherit_classes(model, parent, crops)
        self.trainer = Trainer(model, plan, group)
        self.position = Position(**self.trainer.load_state(checkpoint)) if resumed else Position()
        if resumed:
            self._take_up(Plan.load(out))
        # Neither a resumed run nor another process may draw the same crops.
        crops.rng = np.random.default_rng([plan.seed, self.trainer.steps, group.rank])
        torch.manual_seed(int(crops.rng.integers(1 << 62)))
        self.batches = batches(crops, plan.batch, group.device.place, group.size)
        self.losses: list[dict[str, float]] = []
        self.validation_seconds = 0.0
        if taught:
            before = self._score(Model(taught.card, self.trainer.average))[1]
            self.progress.note(f"Before fine-tuning: IoU {before:.3f} on val.")
            self.position.best, self.position.margin = before, MIN_GAIN
            self._checkpoint()
        if group.is_main:
            plan.save(out)
        processes = f", in {group.size} processes" * (group.size > 1)
        self.progress.note(f"Training {plan.architecture.upper()} on {group.device}{processes}.")

    def _take_up(self, stored: Plan) -> None:
        plan, best = self.plan, self.out / MODEL_FILE
        if self.position.done >= 1 and (plan.steps, plan.minutes) != (stored.steps, stored.minutes):
            raise TrainingError(f"The run in {self.out} has finished. To train on, start a new one with --from {best}.")
        if plan.shares != stored.shares and best.exists():
            self.position.best = self._score(model_file.load(best))[1]

    def train(self, started: float) -> None:
        """`started` is the `time.monotonic()` from which the plan's minutes count."""
        try:
            self._loop(started)
        except (Cancelled, KeyboardInterrupt):
            # A long scoring would be cut off, and the checkpoint is the more precious.
            if self.losses:
                self.position.done = min(self.position.done, 1 - 1e-6)  # so that a resumed run scores its end
            if self.group.is_main:
                self._checkpoint()
                if self.losses and (self.validation_seconds < SAVING_SECONDS or self.position.best < 0):
                    self._keep_if_best()
                self._report()
            raise
        self.group.close()
        if self.group.is_main:
            self._report()
            self.progress.note(f"The best model is {self.out / MODEL_FILE}.")

    def _loop(self, started: float) -> None:
        position, budget = self.position, self.plan.minutes * 60
        started -= position.seconds
        saved, scoring = time.monotonic(), 0.0
        while position.done < 1:
            before = position.done
            self._step(started + budget)
            position.done = self.group.broadcast(position.done)
            if not self.group.is_main:
                self.losses.clear()
                continue
            now = time.monotonic()
            due = any(before < point <= position.done for point in VALIDATIONS)
            affordable = (
                self.plan.steps or scoring + self.validation_seconds <= VALIDATION_SHARE * budget * position.done
            )
            if position.done >= 1 or (due and affordable):
                kept = self._keep_if_best()
                if position.done >= 1 and not kept and self.trainer.steps >= STEPS_TO_BLEND:
                    self._try_blend()
                self.validation_seconds = time.monotonic() - now
                scoring += self.validation_seconds
            position.seconds = time.monotonic() - started
            if position.done >= 1 or now - saved > CHECKPOINT_SECONDS:
                self._checkpoint()
                saved = now
            self.progress.advance(position.done, f"step {self.trainer.steps}, best IoU {max(position.best, 0):.3f}")

    def _step(self, deadline: float) -> None:
        plan, position, started = self.plan, self.position, time.monotonic()
        losses = self.trainer.step(next(self.batches), position.done)
        if not math.isfinite(sum(losses.values())):
            raise TrainingError(f"The loss is not finite at step {self.trainer.steps}. Lower --learning-rate.")
        self.losses.append(losses)
        took = time.monotonic() - started
        if len(self.losses) <= 3 and (not self.validation_seconds or self.trainer.steps <= 3):
            self._size_validation(took)
        if plan.steps:
            position.done = self.trainer.steps / plan.steps
        else:
            # This step's share of the time that was left, so that set-up and scoring skip none of the schedule.
            left = deadline - self.validation_seconds - started
            position.done = 1.0 if left <= took else position.done + (1 - position.done) * took / left

    def _size_validation(self, step_seconds: float) -> None:
        """Score only a part of val if all of it would break the time budget."""
        pixels = sum(split.pixels for split in self.validation)
        seconds = step_seconds / 4 * pixels / (self.plan.batch * self.plan.crop**2)  # a step is about four passes
        if self.position.best < 0:
            allowed = math.inf if self.plan.steps else VALIDATION_SHARE * self.plan.minutes * 60
            self.position.val_stride = max(1, math.ceil(seconds / allowed))
        self.validation_seconds = seconds / self.position.val_stride

    def _score(self, model: Model) -> tuple[ModelCard, float]:
        splits = [replace(split, samples=split.samples[:: self.position.val_stride]) for split in self.validation]
        return validate(model, splits, self.shares, self.trainer.device)

    def _keep_if_best(self) -> bool:
        trainer, position, before = self.trainer, self.position, self.position.best
        card, score = self._offer(Model(trainer.card, trainer.average))
        losses = {name: sum(each[name] for each in self.losses) / len(self.losses) for name in self.losses[0]}
        self.losses = []
        record = {"step": trainer.steps, "score": score, "loss": losses, "val": card.scores}
        with (self.out / LOG_FILE).open("a", encoding="utf-8") as log:
            print(json.dumps(record | {"blocks": measures(trainer.network)}), file=log)
        part = f"one in {position.val_stride} images of val" if position.val_stride > 1 else "val"
        self.progress.note(f"Step {trainer.steps}: IoU {score:.3f} on {part} (best {position.best:.3f}).")
        return score > before

    def _try_blend(self) -> None:
        blend, last = model_file.load(self.out / MODEL_FILE), self.trainer.average.state_dict()
        best = blend.network.state_dict()
        blend.network.load_state_dict({name: (best[name] + last[name].cpu()) / 2 for name in best})
        score = self._offer(blend)[1]
        self.progress.note(f"The mean of the last and the best weights: IoU {score:.3f}.")

    def _offer(self, model: Model) -> tuple[ModelCard, float]:
        """Score a model, and save it if it is the best so far."""
        card, score = self._score(model)
        if score > self.position.best + self.position.margin:
            self.position.best, self.position.margin = score, 0
            card = replace(card, training=self.plan.recipe() | {"steps_taken": self.trainer.steps})
            model_file.save(Model(card, model.network), self.out / MODEL_FILE, protect=False)
            self._checkpoint()
        return card, score

    def _checkpoint(self) -> None:
        self.trainer.save_state(self.out / CHECKPOINT_FILE, asdict(self.position))

    def _report(self) -> None:
        if (self.out / LOG_FILE).exists():
            best = model_file.load(self.out / MODEL_FILE)
            if "steps_taken" in best.card.training:  # or it is the taught model, which has its own report
                model_file.save(self._with_ranges(best), self.out / MODEL_FILE, protect=False)
                segmenter = Segmenter(TorchRuntime(best, self.trainer.device))
                write_report(self.out, self.out / LOG_FILE, segmenter, self.validation)

    def _with_ranges(self, model: Model) -> Model:
        """From more crops after a longer run. A model that rounds badly gets none, and stays in floating point."""
        if model.card.lessons or not model.card.network_settings.traces:
            return model
        # Not from the loader, which Ctrl-C may have ended.
        batches = (self.crops.batch(4) for _ in range(5 + min(self.trainer.steps // STEPS_TO_A_RANGE_BATCH, 25)))
        images = (each.as_input(vary(each.pixels, self.plan.augment / 2, 0), model.card) for each in batches)
        trial, ranges = next(images), measure_ranges(model.network, images)
        return replace(model, ranges=ranges if rounds_well(model.network, ranges, trial) else {})
