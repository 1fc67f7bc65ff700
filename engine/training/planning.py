"""From what a user chose to a whole plan: presets, defaults, and what a resumed run may change."""

from collections.abc import Mapping
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter, ValidationError

from engine import defaults
from engine.errors import OptionError
from engine.models.card import name_key
from engine.networks.registry import ARCHITECTURES
from engine.options import first_problem
from engine.tasks.loss_weights import LossWeights
from engine.training import run_folder
from engine.training.plan import MODEL_FILE, PLAN_FILE, UNTRAINED, Plan
from engine.training.presets import PRESETS

FINE_TUNING: dict[str, Any] = {
    "start": defaults.SHIPPED,
    "minutes": defaults.FINE_TUNING_MINUTES,
    "learning_rate": 3e-4,
    "encoder_rate": 0.2,
    "augment": 0.5,
    "keep_statistics": True,
}
"""The defaults for a user's own labels, which are few."""
FIXED_IN_A_RUN = {
    "architecture": "--model",
    "data": "--data",
    "val": "--val",
    "optimiser": "--optimiser",
    "start": "--from",
    "pixel_size_m": "--pixel-size",
    "extra_bands": "--extra-bands",
    "settings": "The network's --set",
}


def make_plan(given: Mapping[str, Any], preset: str | None, out: Path, *, resume: bool) -> Plan:
    """`given` has fields of a plan, but its `settings` are of the loss too. With no `data`, it is from labels."""
    chosen = dict(given)
    settings = chosen.pop("settings", {})
    if "minutes" in chosen and "steps" not in chosen:
        chosen |= {"steps": None, "epochs": None}
    if "favour" in chosen:
        chosen["favour"] = {name_key(name): factor for name, factor in chosen["favour"].items()}
    if preset:
        chosen = _with_preset(chosen, preset)
    if resume:
        if not (out / PLAN_FILE).exists() and (out / MODEL_FILE).exists():
            raise OptionError(f"The run in {out} has finished. Start a new one, with --from {out / MODEL_FILE}.")
        if not (out / PLAN_FILE).exists():
            raise OptionError(f"There is no run to resume in {out}. Leave out --resume to start one.")
        plan = replace(Plan.load(out), **chosen)
    elif "data" in chosen:
        plan = Plan(**chosen)
    else:
        plan = Plan(**FINE_TUNING | chosen, data=[str(run_folder.own_dataset_in(out))])
    if plan.shares and len(plan.shares) != len(plan.data):
        raise OptionError("Give one of --shares for each of --data.")
    plan = _with_settings(replace(plan, keep_statistics=plan.keep_statistics and plan.start not in UNTRAINED), settings)
    if resume:
        _check_same_model(plan, Plan.load(out), out)
    else:
        run_folder.prepare_to_start(out)
    return plan


def _with_preset(chosen: dict[str, Any], name: str) -> dict[str, Any]:
    preset = PRESETS[name]
    if chosen.get("architecture") not in (None, preset["architecture"]):
        raise OptionError(f"The {name} preset trains {preset['architecture']}. Leave out --model.")
    if "favour" in chosen or "zoom" in chosen:
        raise OptionError("A preset takes plain crops from everywhere. Leave out --favour and --zoom.")
    return preset | chosen


def _with_settings(plan: Plan, settings: Mapping[str, Any]) -> Plan:
    kind = ARCHITECTURES[plan.architecture].settings
    network, loss = dict(plan.settings), asdict(plan.loss)
    known = asdict(kind()) | loss
    for name, value in settings.items():
        if name not in known:
            raise OptionError(f"{plan.architecture} has no setting '{name}'. It has: {', '.join(known)}.")
        values, owner = (loss, LossWeights) if name in loss else (network, kind)
        try:
            values[name] = getattr(TypeAdapter(owner).validate_python(values | {name: str(value).lower()}), name)
        except ValidationError as error:
            problem = first_problem(error)[1]
            raise OptionError(f"Cannot set {name}={value}: {problem}. The default is {known[name]}.") from error
    return replace(plan, settings=network, loss=LossWeights(**loss))


def _check_same_model(plan: Plan, stored: Plan, out: Path) -> None:
    """A run's folders may have moved since it began, so only their names count."""
    now, before = plan.recipe(), stored.recipe()
    for name, option in FIXED_IN_A_RUN.items():
        if now[name] != before[name]:
            raise OptionError(f"{option} cannot change within a run. Start a new one, with --from {out / MODEL_FILE}.")
