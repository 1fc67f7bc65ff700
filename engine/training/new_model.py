"""The model that a plan and its data call for."""

from collections.abc import Sequence
from dataclasses import asdict, replace

from engine.datasets.folder import Split, images_in
from engine.models import catalogue
from engine.models import file as model_file
from engine.models.broad_classes import BROAD_CLASSES
from engine.models.card import MapClass, ModelCard, name_key
from engine.models.file import Model
from engine.networks.registry import ARCHITECTURES
from engine.progress import Progress
from engine.rasters.band_scales import with_scales
from engine.rasters.bands import COLOURS
from engine.tasks.registry import TASKS
from engine.training.checkpoint import last_model
from engine.training.plan import CHECKPOINT_FILE, UNTRAINED, Plan
from engine.training.start import start_from_imagenet, start_from_model

IMAGENET_MEAN, IMAGENET_STD = (124.0, 116.0, 104.0), (58.4, 57.1, 57.4)


def parent_of(plan: Plan, progress: Progress) -> Model | None:
    if plan.start in UNTRAINED:
        return None
    path = catalogue.choose(plan.start, ARCHITECTURES[plan.architecture].task, progress).path
    return last_model(path, progress) if path.name == CHECKPOINT_FILE else model_file.load(path, progress)


def bands_of(plan: Plan, parent: Model | None) -> tuple[str, ...]:
    if parent and not plan.extra_bands:
        return parent.card.bands
    return COLOURS + tuple(f"band {number}" for number in plan.extra_bands)


def scaled_bands(plan: Plan, parent: Model | None) -> tuple[str, ...]:
    """`bands_of`, with a scale from the plan's data for each band that it adds."""
    if not plan.extra_bands:
        return bands_of(plan, parent)
    return with_scales(bands_of(plan, parent), images_in(plan.data, "train") + images_in(plan.val or plan.data, "val"))


def starting_card(plan: Plan, parent: Model | None, bands: tuple[str, ...]) -> ModelCard:
    """What is known of the model before its data is: its bands, and the classes and pixel sizes that it starts with."""
    mean, std = _normalisation(bands)
    if not parent or parent.card.architecture != plan.architecture:
        return ModelCard(plan.architecture, {}, (), bands, (0.5, 1.0), mean, std)
    card, sizes = parent.card, plan.pixel_size_m or parent.card.pixel_size_m
    mean, std = card.mean[:3] + mean[3:], card.std[:3] + std[3:]
    return replace(card, bands=bands, pixel_size_m=(min(sizes), max(sizes)), mean=mean, std=std)


def _normalisation(bands: Sequence[str]) -> tuple[tuple[float, ...], tuple[float, ...]]:
    """Mean and spread. Other bands take green's."""
    return IMAGENET_MEAN + IMAGENET_MEAN[1:2] * len(bands[3:]), IMAGENET_STD + IMAGENET_STD[1:2] * len(bands[3:])


def new_model(plan: Plan, parent: Model | None, splits: Sequence[Split], progress: Progress | None = None) -> Model:
    architecture, bands = ARCHITECTURES[plan.architecture], tuple(splits[0].samples[0].bands)
    inherited = parent.card.settings if parent else {}
    if parent and parent.card.architecture != plan.architecture:
        inherited = {"encoder": parent.card.network_settings.encoder}
    settings = architecture.settings(**(inherited | plan.settings))
    sizes = plan.pixel_size_m or [round(sample.pixel_size_m or 1.0, 3) for split in splits for sample in split.samples]
    classes = TASKS[architecture.task].fixed_classes or merged_classes(splits)
    card = ModelCard(
        plan.architecture, asdict(settings), classes, bands, (min(sizes), max(sizes)), *_normalisation(bands)
    )
    model = model_file.build(card, progress)
    if parent:
        start_from_model(model, parent)
    elif plan.start == "imagenet":
        start_from_imagenet(model, progress or Progress())
    return model


def merged_classes(splits: Sequence[Split]) -> tuple[MapClass, ...]:
    """Every dataset's classes, matched by name. Each keeps its value unless that is taken, or is no-data's."""
    merged: dict[str, MapClass] = {}
    named = [{name_key(each.name) for each in split.scheme.classes} for split in splits]
    # Beside a dataset of low vegetation and trees, another's "vegetation" is either of them, and no class itself.
    covered = {name for name, parts in BROAD_CLASSES.items() if any(set(parts) <= names for names in named)}
    for each in (each for split in splits for each in split.scheme.classes if name_key(each.name) not in covered):
        taken = {255, *(known.value for known in merged.values())}
        value = min(set(range(1, 255)) - taken) if each.value in taken else each.value
        merged.setdefault(name_key(each.name), replace(each, value=value))
    return tuple(merged.values())
