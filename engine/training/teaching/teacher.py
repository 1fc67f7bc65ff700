"""A starting model with its features of some rasters, ready to be taught again and again."""

import copy
import math
import os
from collections.abc import Hashable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import asdict, dataclass, replace

import torch

from engine.datasets.drawn_labels import Drawn
from engine.inference.stream import Stream
from engine.metrics.held_out import HeldOutScore
from engine.models.card import Lesson
from engine.models.file import Model
from engine.networks.taught import Head, Taught
from engine.progress import Progress
from engine.rasters.imagery import Imagery
from engine.rasters.levels import Levels
from engine.rasters.options import ReadOptions
from engine.runtimes.choice import with_features
from engine.runtimes.device import Device
from engine.training.teaching.blocks import FeatureCache
from engine.training.teaching.examples import Examples
from engine.training.teaching.fitting import fit
from engine.training.teaching.gathering import Gatherer
from engine.training.teaching.lattice import Lattice
from engine.training.teaching.scoring import cross_validate

SCORES_KEY = "held-out labels"


@dataclass(frozen=True)
class Fitted:
    head: Head
    examples: Examples
    labels: Drawn


class Teacher:
    def __init__(
        self, start: Model, name: str, device: Device, progress: Progress, *, far_ground: bool = False
    ) -> None:
        self.start, self.name = start, name
        self.cache = FeatureCache(with_features(copy.deepcopy(start), device, progress))
        self._gatherer = Gatherer(self.cache, far_ground)
        self._levels: dict[Hashable, Levels] = {}
        self._last: Fitted | None = None

    @contextmanager
    def opened(self, images: Sequence[tuple[str, ReadOptions]]) -> Iterator[list[Lattice]]:
        card, lattices = self.start.card, []
        with ExitStack() as stack:
            for source, options in images:
                name = (source, repr(options), os.path.exists(source) and os.stat(source).st_mtime_ns)
                # All stay open, and a process may have as few as 256 files.
                imagery = Imagery(source, options, card.bands, self._levels.get(name), one_handle=True)
                self._levels[name] = stack.enter_context(imagery).levels
                lattices.append(Lattice(Stream(imagery, self.cache.segmenter), name))
            yield lattices

    def teach(
        self, labels: Drawn, lattices: Sequence[Lattice], progress: Progress, deadline: float = math.inf
    ) -> Fitted | None:
        """None if no label covers any imagery."""
        by_image = {each.imagery: each for each in lattices}
        own = [by_image[scene.imagery] for scene in labels.scenes]
        examples, last = self._gatherer.gather(labels.scenes, own, progress, deadline), self._last
        if examples is None:
            return None
        head = last.head if last and _is_same(last, examples, labels) else self.fit(examples, labels)
        self._last = Fitted(head, examples, labels)
        return self._last

    def fit(self, examples: Examples, labels: Drawn) -> Head:
        head = fit(examples, labels.classes)
        head.even_odds.fill_(self.cache.card.even_odds)
        return head

    def score(self, fitted: Fitted, progress: Progress) -> HeldOutScore:
        seen = {polygon for lesson in self.start.card.lessons for polygon in lesson.polygons}
        return cross_validate(fitted.examples, fitted.labels, fitted.head, seen, progress)

    def model(self, fitted: Fitted, score: HeldOutScore | None = None) -> Model:
        """It shares its weights with the starting model."""
        start, head, classes = self.start.card, fitted.head, fitted.labels.classes
        lesson = Lesson(
            start.classes,
            head.widths,
            len(head.centres),
            classes.only_drawn,
            tuple(fitted.examples.drawn.polygons.unique().tolist()),
        )
        card = replace(
            start,
            classes=classes.classes,
            lessons=(*start.lessons, lesson),
            threshold=0.5,
            training={"start": self.name, "taught": str(score or "")},
            scores={SCORES_KEY: asdict(score.taught)} if score and score.taught else {},
        )
        return Model(card, Taught(self.start.network, head), self.start.ranges)


def _is_same(last: Fitted, examples: Examples, labels: Drawn) -> bool:
    """Names and colours do not change a head."""
    old, new = last.labels.classes, labels.classes
    return (
        [each.value for each in old.classes] == [each.value for each in new.classes]
        and torch.equal(last.examples.drawn.values, examples.drawn.values)
        and torch.equal(last.examples.drawn.features, examples.drawn.features)
    )
