"""The shipped models, and what a model's name means."""

from dataclasses import dataclass
from pathlib import Path

from engine.defaults import SHIPPED, TIERS
from engine.errors import DownloadError, ModelError
from engine.models.card import TASK_NAMES
from engine.models.downloads import DINOV2_SMALL, Download, fetch
from engine.progress import Progress

WEIGHTS = Path(__file__).parents[1] / "weights"
DEFAULT_TIER, FALLBACK_TIER = TIERS
FROZEN_ENCODERS = {"dinov2-small": DINOV2_SMALL}
"""By an encoder's `frozen`."""


@dataclass(frozen=True)
class ShippedModel:
    task: str
    tier: str
    downloads: tuple[Download, ...] = ()

    @property
    def name(self) -> str:
        return f"{self.task}:{self.tier}"

    @property
    def path(self) -> Path:
        return WEIGHTS / f"{self.task}-{self.tier}.safetensors"


CATALOGUE = {
    each.name: each
    for each in (
        ShippedModel("landcover", "accurate", (DINOV2_SMALL,)),
        ShippedModel("landcover", "fast"),
        ShippedModel("roads", "accurate", (DINOV2_SMALL,)),
        ShippedModel("roads", "fast"),
    )
}


@dataclass(frozen=True)
class ChosenModel:
    path: Path
    name: str
    """The catalogue's, or else the file's."""
    tier: str | None = None


def choose(name: str, task: str | None, progress: Progress) -> ChosenModel:
    """`name` is a file, `roads:fast`, `roads` for its default or, where `task` is known, a tier or `shipped`."""
    if name in (SHIPPED, *TIERS):
        if task is None:
            names = (each if name == SHIPPED else f"{each}:{name}" for each in TASK_NAMES)
            raise ModelError(f"There is such a model for each task. Use --model {' or '.join(names)}.")
        name = task if name == SHIPPED else f"{task}:{name}"
    if name in TASK_NAMES:
        try:
            return _made_ready(CATALOGUE[f"{name}:{DEFAULT_TIER}"], progress)
        except DownloadError as refusal:
            progress.warn(f"Using the {FALLBACK_TIER} model, as the {DEFAULT_TIER} one cannot be had. {refusal}")
            name = f"{name}:{FALLBACK_TIER}"
    if name in CATALOGUE:
        return _made_ready(CATALOGUE[name], progress)
    if name.partition(":")[0] in TASK_NAMES:
        raise ModelError(f"There is no shipped model '{name}'. Choose one of {', '.join(CATALOGUE)}.")
    if not Path(name).is_file():
        raise ModelError(f"There is no model file at {name}. Check the path, or choose {' or '.join(TIERS)}.")
    return ChosenModel(Path(name), Path(name).name)


def _made_ready(model: ShippedModel, progress: Progress) -> ChosenModel:
    if not model.path.is_file():
        raise DownloadError(f"This installation lacks {model.path.name}. Install LandGraph again.")
    for download in model.downloads:
        fetch(download, progress)
    return ChosenModel(model.path, model.name, model.tier)
