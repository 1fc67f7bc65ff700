"""The recipe's steps, in order: labels, then a run, then better labels."""

import io
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from safetensors.torch import load_file, save_file

from engine.cli import ConsoleProgress
from engine.datasets.appearance import vary
from engine.datasets.crops import CropSampler, Variety
from engine.datasets.folder import read_split
from engine.evaluation.validation import scores_of
from engine.inference.segmenter import load_segmenter
from engine.models import file as model_file
from engine.models.card import ModelCard
from engine.models.catalogue import CATALOGUE
from engine.models.downloads import fetch
from engine.models.file import Model
from engine.networks.encoders.dinov2 import WINDOW, Dinov2
from engine.rasters.bands import COLOURS
from engine.runtimes.device import Device
from engine.runtimes.quantisation import measure_ranges
from engine.training.checkpoint import last_model
from engine.training.new_model import IMAGENET_MEAN, IMAGENET_STD
from engine.training.plan import CHECKPOINT_FILE, MODEL_FILE
from engine.training.run import Run
from recipes import calibration, labelling, probe, seeds, stages, teacher, tokens
from recipes.dataset import add_image, add_sample, describe, read_sets
from recipes.drawn.places import draw
from recipes.drawn.textures import METRES, Textures
from recipes.labels import ANYTHING, ROAD, Sets, known_classes
from recipes.sources import CREDITS, Source, sources

DRAWN_PLACES, RANGE_BATCHES = 320, 12


@dataclass(frozen=True)
class Recipe:
    data: Path
    work: Path

    def steps(self) -> dict[str, Callable[[], None]]:
        def train(*runs: stages.Stage) -> dict[str, Callable[[], None]]:
            return {stage.name: partial(self.train, stage) for stage in runs}

        return {
            "tokens": self.see_with_dinov2,
            "probed": self.label_by_probe,
            "open": self.label_open_ground,
            "drawn": self.draw_places,
            "teacher": self.fit_teacher,
            "taught": self.label_by_teacher,
            "landcover-seed": partial(self.seed, "landcover"),
            "roads-seed": partial(self.seed, "roads"),
            **train(stages.SMALL_LANDCOVER, stages.SMALL_ROADS, stages.BROAD_LANDCOVER, stages.BROAD_ROADS),
            **train(stages.LANDCOVER, stages.ROADS),
            "distilled": self.distil_land_cover,
            "distilled-roads": self.distil_roads,
            **train(stages.FAST_LANDCOVER, stages.FAST_ROADS),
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

    def label_open_ground(self) -> None:
        for source in sources(self.data):
            pixels, valid, metres = source.read()
            known = np.where(valid, known_classes(source, pixels, metres), ANYTHING)
            add_image(source, known, self.work / "known")
            add_image(source, probe.trusted(read_sets(source, self.work / "probed"), known, metres), self.work / "open")

    def fit_teacher(self) -> None:
        legend = read_split(self.work / "drawn", "train").scheme.classes
        card = ModelCard("gib-rss", {}, legend, COLOURS, teacher.PIXEL_SIZE_M, IMAGENET_MEAN, IMAGENET_STD)
        decoder = teacher.fit(teacher.Eyes(Device()), self._crops(stages.TEACHER, card))
        save_file({name: each.contiguous() for name, each in decoder.state_dict().items()}, self._model("teacher"))

    def draw_places(self) -> None:
        def images() -> Iterator[tuple[str, NDArray[np.uint8], Sets, float]]:
            for source in (each for each in sources(self.data) if not each.dataset.startswith("massachusetts")):
                pixels, _, metres = source.read()
                yield source.group, pixels, read_sets(source, self.work / "probed"), metres

        textures = Textures(images())
        for seed in range(DRAWN_PLACES):
            picture, sets = draw(textures, seed)
            Image.fromarray(picture).save(jpeg := io.BytesIO(), "JPEG", quality=92)
            # A road model follows a road under trees.
            for group, labels in (("drawn", sets), ("drawn-roads", np.where(sets & ROAD, ROAD, sets))):
                add_sample(self.work / group, f"{seed}.jpg", jpeg.getvalue(), labels)
                describe(self.work / group, METRES)

    def label_by_teacher(self, images: Iterable[Source] | None = None) -> None:
        eyes, decoder = teacher.Eyes(Device()), teacher.Decoder().eval()
        decoder.to(eyes.device.place).load_state_dict(load_file(self._model("teacher")))
        for source in images or sources(self.data):
            known, sets = (read_sets(source, self.work / each) for each in ("known", "open"))
            sets = labelling.taught(source, known, sets, partial(teacher.logits, eyes, decoder))
            add_image(source, sets, self.work / "taught")

    def distil_land_cover(self) -> None:
        """Where the teacher did not look."""
        mapper = calibration.Mapper(model_file.load(self._model(stages.LANDCOVER.name)))
        for source in sources(self.data):
            sets = read_sets(source, self.work / "taught")
            if source.group != "more-roads":
                sets = labelling.narrowed(mapper.logits(*source.read()), source, sets, sets)
            add_image(source, sets, self.work / "distilled")

    def distil_roads(self) -> None:
        mapper = calibration.Mapper(model_file.load(self._model(stages.ROADS.name)))
        for source in sources(self.data):
            known, sets = (read_sets(source, self.work / each) for each in ("known", "taught"))
            if source.group in stages.OPEN_ROADS:
                sets = labelling.with_roads(mapper.logits(*source.read())[0].numpy(), known, sets)
            add_image(source, sets, self.work / "distilled-roads")

    def seed(self, task: str) -> None:
        model_file.save(seeds.released(task, self.work), self._model(f"{task}-seed"))

    def train(self, stage: stages.Stage) -> None:
        plan, out, progress = stage.plan(self.data, self.work), self.work / stage.name, ConsoleProgress()
        out.mkdir(exist_ok=True)
        Run(plan, out, progress, resume=(out / CHECKPOINT_FILE).exists()).train(time.monotonic())
        model = model_file.load(out / MODEL_FILE)
        if model.card.task == "landcover":
            # The last weights: val has too few roofs to choose by, and they swing with the offsets below.
            model.network.load_state_dict(last_model(out / CHECKPOINT_FILE, progress).network.state_dict())
            model = replace(model, card=replace(model.card, training=plan.recipe()))
            calibration.calibrate(model, [Path(each) for each in plan.val or ()])
        else:
            offset = calibration.border_offset(model, [Path(each) for each in plan.val or ()])
            model.network.get_parameter("levels.2.border.head.conv.bias").detach().add_(offset)
            progress.note(f"borders: offset {offset:.2f}")
        model_file.save(model, self._model(stage.name))

    def write_weights(self, names: Iterable[str] = CATALOGUE) -> None:
        """As they are shipped: in float16, with their scores on val and their sources' credits."""
        for shipped in (CATALOGUE[name] for name in names):
            model, path = model_file.load(self.work / shipped.path.name), self.work / "weights" / shipped.path.name
            path.parent.mkdir(exist_ok=True)
            # IoU on val hardly changes from here to the run's own choice of about 0.7, where networks break.
            model = self._with_ranges(replace(model, card=replace(model.card, threshold=0.5)))
            model_file.save(model, path, half=True)
            segmenter = load_segmenter(path, "auto", ConsoleProgress())
            splits = (read_split(self.data / name, "val") for name in stages.SCORED[shipped.task])
            scores = {split.name: asdict(scores_of(segmenter, split)) for split in splits}
            card = replace(model.card, scores=scores, training=model.card.training | {"credits": CREDITS})
            model_file.save(replace(model, card=card), path, half=True)
        print(f"The models are in {self.work / 'weights'}. Copy those that score better to engine/weights.")

    def _crops(self, stage: stages.Stage, card: ModelCard) -> CropSampler:
        plan = stage.plan(self.data, self.work)
        splits = [read_split(Path(folder), "train") for folder in plan.data]
        variety = Variety(False, plan.zoom, plan.augment, plan.synthesis)
        return CropSampler(splits, list(stage.shares.values()), plan.favour, card, WINDOW, 0, variety)

    def _with_ranges(self, model: Model) -> Model:
        """Over every kind of imagery, as a value outside them is clipped."""
        crops = self._crops(stages.LANDCOVER, model_file.load(self._model(stages.SMALL_LANDCOVER.name)).card)
        batches = (crops.batch(8) for _ in range(RANGE_BATCHES))
        images = (each.as_input(vary(each.pixels, 0.5, 0.03), model.card) for each in batches)
        return replace(model, ranges=measure_ranges(model.network, images))

    def _tokens(self, source: Source) -> Path:
        return self.work / "tokens" / f"{source.name}.npy"

    def _model(self, name: str) -> Path:
        return self.work / f"{name}.safetensors"
