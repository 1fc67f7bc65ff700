"""One round of training from drawn labels: a head in seconds, and then fine-tuning if there is time for it."""

import math
import shutil
import time
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import shapely

from engine.datasets.drawn_labels import CORRIDOR_M, Drawn, VectorLabels, read_labels
from engine.datasets.from_vectors import MAX_CHIPS, write_dataset
from engine.errors import DatasetError, ModelError, Refusal
from engine.files import staged
from engine.metrics.held_out import HeldOutScore
from engine.models import file as model_file
from engine.models.card import ModelCard
from engine.models.file import Model
from engine.networks.taught import CELL
from engine.progress import Progress, Stage
from engine.rasters.band_scales import with_scales
from engine.rasters.features import Burner
from engine.rasters.imagery import Imagery
from engine.rasters.options import ReadOptions
from engine.rasters.result import NODATA
from engine.runtimes.device import Device
from engine.tasks.registry import TASKS
from engine.training.new_model import bands_of, parent_of, starting_card
from engine.training.plan import MODEL_FILE, Plan
from engine.training.run import Run
from engine.training.start import start_from_model
from engine.training.teaching.fitting import classify
from engine.training.teaching.report import write_report
from engine.training.teaching.scoring import Folds
from engine.training.teaching.teacher import Fitted, Teacher

MIN_SECONDS = 30
"""Less than this of fine-tuning cannot beat the head."""
MANY_LABELS = 500
"""With as much as this many small polygons, it fine-tunes unasked."""
CHIPS_A_MINUTE = 64

Images = Sequence[tuple[str, ReadOptions]]


@dataclass(frozen=True)
class Outcome:
    steps: int
    score: float | None
    held_out: HeldOutScore | None = None


class Round:
    def __init__(self, plan: Plan, out: Path, progress: Progress, started: float) -> None:
        """`started` is the `time.monotonic()` from which the plan's minutes count."""
        self.plan, self.out, self.progress, self.started = plan, out, progress, started
        self.deadline = math.inf if plan.steps else started + 60 * plan.minutes

    def run(self, images: Images, given: VectorLabels, *, timed: bool) -> Outcome:
        """`timed` says that the user gave the minutes."""
        plan, parent = self.plan, parent_of(self.plan, self.progress)
        card = starting_card(plan, parent, with_scales(bands_of(plan, parent), images))
        same_network = parent and parent.card.architecture == plan.architecture
        if parent and same_network and plan.settings.items() <= card.settings.items():
            teacher = Teacher(
                _with_bands(parent, card), Path(plan.start).name, Device(plan.device), self.progress, far_ground=True
            )
            return self._teach(teacher, images, given, timed)
        self.progress.note("The start is not a trained model of this network, so it learns only what is drawn.")
        with ExitStack() as stack:
            opened = [stack.enter_context(Imagery(*each, card.bands, one_handle=True)) for each in images]
            self._write_dataset(self._read(replace(given, only_drawn=True), opened, card), card, self.progress)
        run = self._start_run(self.progress)
        run.train(self.started)
        return Outcome(run.trainer.steps, run.position.best)

    def _teach(self, teacher: Teacher, images: Images, given: VectorLabels, timed: bool) -> Outcome:
        may_go_on = bool(self.plan.steps) or (timed and 60 * self.plan.minutes > MIN_SECONDS)
        progress, share, card = self.progress, 0.1 if may_go_on else 0.9, teacher.start.card
        with teacher.opened(images) as lattices:
            labels = self._read(given, [each.imagery for each in lattices], card)
            progress.note(f"Teaching {card.architecture.upper()} on {teacher.cache.runtime}.")
            halfway = (time.monotonic() + self.deadline) / 2
            fitted = _checked(teacher.teach(labels, lattices, Stage(progress, 0, 0.8 * share), halfway))
            score = teacher.score(fitted, Stage(progress, 0.8 * share, share))
            model = teacher.model(fitted, score)
            model_file.save(model, self.out / MODEL_FILE)
            write_report(self.out, teacher, fitted, lattices, score)
            progress.note(str(score))
            outcome = Outcome(0, TASKS[card.task].headline(score.taught) if score.taught else None, score)
            wanted = timed or float(fitted.examples.drawn.weights.sum()) >= MANY_LABELS
            if not self.plan.steps and not (wanted and score.taught and self.deadline - time.monotonic() > MIN_SECONDS):
                if may_go_on:
                    progress.note(
                        "It is not fine-tuned, as there are too few labels to score that, or too little time."
                    )
                progress.note(f"The model is {self.out / MODEL_FILE}.")
                progress.advance(1)
                return outcome
            progress.note("Fine-tuning, which is kept only if it gains on held-out labels.")
            rest = Folds(fitted.examples, labels).without(0)
            if len(rest.drawn):
                fitted = Fitted(teacher.fit(rest, labels), rest, labels)
            self._write_dataset(labels, card, Stage(progress, share, 1), _undrawn(fitted))
        return self._fine_tune(teacher.model(fitted), outcome, Stage(progress, share, 1))

    def _fine_tune(self, taught: Model, outcome: Outcome, progress: Progress) -> Outcome:
        taught.network.requires_grad_(True)
        run = self._start_run(progress, taught)
        run.train(self.started)
        if not run.position.margin:
            progress.note("Fine-tuning gained, and is kept.")
            return replace(outcome, steps=run.trainer.steps, score=run.position.best)
        progress.note("Fine-tuning did not gain, so the model is as it was taught.")
        return replace(outcome, steps=run.trainer.steps)

    def _start_run(self, progress: Progress, taught: Model | None = None) -> Run:
        try:
            return Run(self.plan, self.out, progress, taught=taught)
        except Refusal:
            shutil.rmtree(self.plan.data[0])  # this round's own copy of the imagery
            raise

    def _read(self, given: VectorLabels, images: Sequence[Imagery], card: ModelCard) -> Drawn:
        labels = read_labels(given, images, card)
        if not labels.scenes:
            raise DatasetError("None of the labels lies on the imagery. Check both, and their coordinate systems.")
        if labels.has_road_lines and not given.area:
            self.progress.note(
                f"With no area, ground within {CORRIDOR_M} m of the lines is taken to have no other road."
            )
        drawn, kept = set(labels.classes.values.values()), not labels.classes.only_drawn
        listed = (
            f"{each.value} {each.name}"
            + (" (new)" if source is None else " (corrected)") * (kept and each.value in drawn)
            for each, source in zip(labels.classes.classes, labels.classes.sources, strict=True)
        )
        self.progress.note(f"Classes: {', '.join(listed)}.")
        return labels

    def _write_dataset(
        self, labels: Drawn, card: ModelCard, progress: Progress, undrawn: Sequence[Burner] = ()
    ) -> None:
        plan, folder = self.plan, Path(self.plan.data[0])
        most = MAX_CHIPS if plan.steps else int(np.clip(CHIPS_A_MINUTE * plan.minutes, 16, MAX_CHIPS))
        with staged(folder.with_suffix(".new"), keep=False) as scratch:
            write_dataset(labels, card, min(plan.pixel_size_m or (), default=None), scratch, progress, undrawn, most)
            scratch.rename(folder)


def _with_bands(parent: Model, card: ModelCard) -> Model:
    if card.bands == parent.card.bands:
        return replace(parent, card=card)
    if card.lessons and len(parent.card.bands) > 3:
        raise ModelError(f"That model was taught with {', '.join(parent.card.bands[3:])}. Leave out --extra-bands.")
    model = model_file.build(card)
    start_from_model(model, parent)
    return Model(card, model.network.eval(), parent.ranges)


def _checked(fitted: Fitted | None) -> Fitted:
    if fitted is None:
        raise DatasetError("The labels cover too little imagery to train on. Draw more, or larger ones.")
    classes = fitted.labels.classes
    lacking = set(classes.values.values()) - set(fitted.examples.drawn.values.tolist())
    if names := [each.name for each in classes.classes if each.value in lacking]:
        raise DatasetError(
            f"The labels of {', '.join(names)} cover no pixel of imagery. Draw larger ones, or remove them."
        )
    return fitted


def _undrawn(fitted: Fitted) -> list[Burner]:
    """Scattered cells of undrawn ground, as the head maps them, which keep fine-tuning from forgetting the rest."""
    ground, burners = fitted.examples.ground[fitted.examples.ground.values == NODATA], []
    values = np.array([each.value for each in fitted.labels.classes.classes], np.uint8)
    for number in range(len(fitted.labels.scenes)):
        own = ground[ground.scenes == number]
        half = CELL / 2 * own.pixels.sqrt()[:, None]
        squares = shapely.box(*(own.points - half).numpy().T, *(own.points + half).numpy().T)
        burners.append(Burner(squares, values[classify(fitted.head, own).numpy()], NODATA))
    return burners
