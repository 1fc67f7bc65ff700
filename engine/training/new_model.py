"""The model that a plan and its data call for."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path

from engine.datasets.folder import Split
from engine.models import file as model_file
from engine.models.card import ROAD_CLASSES, TASKS, MapClass, ModelCard, name_key
from engine.models.file import Model
from engine.networks.gib_rss.settings import GibRssSettings
from engine.networks.hns_gnn.settings import HnsGnnSettings
from engine.rasters.bands import COLOURS
from engine.training.plan import CHECKPOINT_FILE, Plan
from engine.training.start import start_from_imagenet, start_from_model
from engine.training.trainer import last_model

IMAGENET_MEAN, IMAGENET_STD = (124.0, 116.0, 104.0), (58.4, 57.1, 57.4)


def parent_of(plan: Plan) -> Model | None:
    if plan.start in ("imagenet", "scratch"):
        return None
    if Path(plan.start).name == CHECKPOINT_FILE and Path(plan.start).is_file():
        return last_model(Path(plan.start))
    shipped = model_file.shipped_path(TASKS[plan.architecture])
    return model_file.load(shipped if plan.start == "shipped" else Path(plan.start))


def bands_of(plan: Plan, parent: Model | None) -> tuple[str, ...]:
    if parent and not plan.extra_bands:
        return parent.card.bands
    return COLOURS + tuple(f"band {number}" for number in plan.extra_bands)


def starting_card(plan: Plan) -> ModelCard:
    """What is known of the model before its data is: its bands, and the classes and pixel sizes that it starts with."""
    parent = parent_of(plan)
    bands = bands_of(plan, parent)
    classes, sizes = (parent.card.classes, parent.card.pixel_size_m) if parent else ((), (0.5, 1.0))
    return ModelCard(plan.architecture, {}, classes, bands, sizes, *_normalisation(bands))


def _normalisation(bands: Sequence[str]) -> tuple[tuple[float, ...], tuple[float, ...]]:
    """Mean and spread. Other bands take green's."""
    return IMAGENET_MEAN + IMAGENET_MEAN[1:2] * len(bands[3:]), IMAGENET_STD + IMAGENET_STD[1:2] * len(bands[3:])


def new_model(plan: Plan, parent: Model | None, splits: Sequence[Split]) -> Model:
    task, bands = TASKS[plan.architecture], bands_of(plan, parent)
    inherited = parent.card.settings if parent and parent.card.task == task else {}
    settings = (HnsGnnSettings if task == "roads" else GibRssSettings)(**(inherited | plan.settings))
    sizes = plan.pixel_size_m or [round(sample.pixel_size_m or 1.0, 3) for split in splits for sample in split.samples]
    classes = ROAD_CLASSES if task == "roads" else merged_classes(splits)
    card = ModelCard(
        plan.architecture, asdict(settings), classes, bands, (min(sizes), max(sizes)), *_normalisation(bands)
    )
    model = model_file.build(card)
    if parent:
        start_from_model(model, parent)
    elif plan.start == "imagenet":
        start_from_imagenet(model)
    return model


def merged_classes(splits: Sequence[Split]) -> tuple[MapClass, ...]:
    """Every dataset's classes, matched by name. Each keeps its value unless that is taken, or is no-data's."""
    merged: dict[str, MapClass] = {}
    for each in (each for split in splits for each in split.scheme.classes):
        taken = {255, *(known.value for known in merged.values())}
        value = min(set(range(1, 255)) - taken) if each.value in taken else each.value
        merged.setdefault(name_key(each.name), replace(each, value=value))
    return tuple(merged.values())
