"""The recipe's steps, in order: labels, then a run, then better labels."""

import time
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from engine.cli import ConsoleProgress
from engine.datasets.folder import read_split
from engine.evaluation.validation import scores_of
from engine.inference.segmenter import load_segmenter
from engine.models import file as model_file
from engine.models.catalogue import CATALOGUE
from engine.models.downloads import fetch
from engine.networks.encoders.dinov2 import Dinov2
from engine.runtimes.device import Device
from engine.training.checkpoint import last_model
from engine.training.plan import CHECKPOINT_FILE, MODEL_FILE
from engine.training.run import Run
from recipes import probe, seeds, stages, teacher, tokens
from recipes.dataset import add_image, read_sets
from recipes.labels import ANYTHING, Sets, known_classes
from recipes.sources import CREDITS, Source, sources


@dataclass(frozen=True)
class Recipe:
    data: Path
    work: Path

    def steps(self) -> dict[str, Callable[[], None]]:
        def train(stage: stages.Stage) -> dict[str, Callable[[], None]]:
            return {stage.name: partial(self.train, stage)}

        return {
            "tokens": self.see_with_dinov2,
            "probed": self.label_by_probe,
            "landcover-seed": partial(self.seed, "landcover", "landcover-seed"),
            **train(stages.GROUND),
            **train(stages.OUTLINES),
            "taught": partial(self.label_land_cover, stages.OUTLINES.name, "taught"),
            **train(stages.LANDCOVER),
            "roads-seed": self.seed_roads,
            **train(stages.ROADS),
            "distilled": partial(self.label_land_cover, stages.LANDCOVER.name, "distilled"),
            **train(stages.FAST_LANDCOVER),
            "distilled-roads": self.label_roads,
            "roads-fast-seed": partial(self.seed, "roads", "roads-fast-seed"),
            **train(stages.FAST_ROADS),
            **train(stages.JOINED_ROADS),
            **train(stages.JOINED_FAST_ROADS),
            "weights": self.write_weights,
        }

    def see_with_dinov2(self) -> None:
        device = Device("cpu")
        path = fetch(tokens.DINOV2_BASE, ConsoleProgress())
        dinov2 = Dinov2(path, max(tokens.BLOCKS), device.place, device.precision)
        (self.work / "tokens").mkdir(exist_ok=True)
        for source in sources(self.data):
            tokens.write_tokens(source, dinov2, self._tokens(source))

    def label_by_probe(self) -> None:
        def images() -> Iterator[tuple[Source, probe.Seen | None, Sets]]:
            for source in sources(self.data):
                pixels, valid, metres = source.read()
                seen = probe.Seen.of(source, pixels, self._tokens(source)) if self._tokens(source).exists() else None
                yield source, seen, np.where(valid, known_classes(source, pixels, metres), ANYTHING)

        fitted = probe.fit((seen, known) for _, seen, known in images() if seen)
        for source, seen, known in images():
            add_image(source, fitted.narrowed(seen, known) if seen else known, self.work / "probed")

    def label_land_cover(self, model: str, labels: str) -> None:
        labeller = teacher.Teacher(model_file.load(self._model(model)))
        for source in sources(self.data):
            sets = read_sets(source, self.work / "probed")
            if source.group != "more-roads":
                pixels, valid, metres = source.read()
                known = known_classes(source, pixels, metres)
                logits = labeller.logits(pixels, valid, metres, teacher.zoom_for(source, known))
                sets = teacher.narrowed(logits, source, known, sets)
            add_image(source, sets, self.work / labels)

    def label_roads(self) -> None:
        labeller = teacher.Teacher(model_file.load(self._model(stages.ROADS.name)))
        for source in sources(self.data):
            sets = read_sets(source, self.work / "taught")
            if source.group in stages.OPEN_ROADS:
                pixels, valid, metres = source.read()
                known = known_classes(source, pixels, metres)
                sets = teacher.with_roads(labeller.logits(pixels, valid, metres)[0].numpy(), known, sets)
            add_image(source, sets, self.work / "distilled-roads")

    def seed(self, task: str, name: str) -> None:
        model_file.save(seeds.released(task, self.work), self._model(name))

    def seed_roads(self) -> None:
        donor = model_file.load(self._model(stages.OUTLINES.name))
        model_file.save(seeds.with_adapter(seeds.released("roads", self.work), donor), self._model("roads-seed"))

    def train(self, stage: stages.Stage) -> None:
        plan, out, progress = stage.plan(self.data, self.work), self.work / stage.name, ConsoleProgress()
        out.mkdir(exist_ok=True)
        Run(plan, out, progress, resume=(out / CHECKPOINT_FILE).exists()).train(time.monotonic())
        model = model_file.load(out / MODEL_FILE)
        if model.card.task == "landcover":
            # The last weights: val has too few roofs to choose by, and they swing with the offsets below.
            model.network.load_state_dict(last_model(out / CHECKPOINT_FILE, progress).network.state_dict())
            model = replace(model, card=replace(model.card, training=plan.recipe()))
            if stage is not stages.GROUND:
                teacher.calibrate(model, [Path(each) for each in plan.val or ()])
        else:
            offset = teacher.border_offset(model, [Path(each) for each in plan.val or ()])
            model.network.get_parameter("levels.2.border.head.conv.bias").detach().add_(offset)
            progress.note(f"borders: offset {offset:.2f}")
        model_file.save(model, self._model(stage.name))

    def write_weights(self) -> None:
        """As they are shipped: in float16, with their scores on val and their sources' credits."""
        for shipped in CATALOGUE.values():
            model, path = model_file.load(self.work / shipped.path.name), self.work / "weights" / shipped.path.name
            path.parent.mkdir(exist_ok=True)
            model_file.save(model, path, half=True)
            segmenter = load_segmenter(path, "auto", ConsoleProgress())
            splits = (read_split(self.data / name, "val") for name in stages.SCORED[shipped.task])
            scores = {split.name: asdict(scores_of(segmenter, split)) for split in splits}
            card = replace(model.card, scores=scores, training=model.card.training | {"credits": CREDITS})
            model_file.save(replace(model, card=card), path, half=True)
        print(f"The models are in {self.work / 'weights'}. Copy those that score better to engine/weights.")

    def _tokens(self, source: Source) -> Path:
        return self.work / "tokens" / f"{source.name}.npy"

    def _model(self, name: str) -> Path:
        return self.work / f"{name}.safetensors"
