"""Train a network. The best model is OUT/model.safetensors."""

import argparse
import json
import os
import shutil
import time
from collections.abc import Sequence
from dataclasses import asdict, fields, replace
from pathlib import Path
from typing import Any

from engine import cli
from engine.errors import OptionError, OutputError
from engine.files import staged
from engine.models.card import TASKS, name_key
from engine.networks.gib_rss.settings import GibRssSettings
from engine.networks.hns_gnn.settings import HnsGnnSettings
from engine.progress import Progress
from engine.training.plan import CHECKPOINT_FILE, MODEL_FILE, PLAN_FILE, LossWeights, Plan
from engine.training.presets import PRESETS

OWN_DATASET = "your-labels"
FINE_TUNING: dict[str, Any] = {
    "start": "shipped",
    "minutes": 5.0,
    "learning_rate": 3e-4,
    "encoder_rate": 0.2,
    "augment": 0.5,
    "keep_statistics": True,
}
"""The defaults for a user's own labels, which are few."""
FIXED_IN_A_RUN = {
    "architecture": "--model",
    "data": "--data",
    "start": "--from",
    "pixel_size_m": "--pixel-size",
    "extra_bands": "--extra-bands",
    "settings": "The network's --set",
}


class ForImage(argparse.Action):
    """An option for the --image before it or, ahead of any, for them all."""

    def __call__(self, parser: Any, given: argparse.Namespace, values: Any, option: str | None = None) -> None:
        given.reading.setdefault(len(given.image or ()), {}).setdefault(self.dest, []).extend(values)


def named_factor(text: str) -> tuple[str, float]:
    name, _, factor = text.rpartition("=")
    return name_key(name), cli.positive(factor)


def make_parser() -> cli.Parser:
    parser = cli.Parser("train", __doc__)
    add = parser.add_argument
    add("--model", dest="architecture", choices=list(TASKS), help="gib-rss for land cover, hns-gnn for roads")
    add("--data", nargs="+", action="extend", metavar="DIR", help="dataset folders")
    add("--out", type=Path, required=True, metavar="DIR")
    add("--minutes", type=cli.positive, help=f"for the whole command ({Plan.minutes:g})")
    add("--steps", type=cli.count, help="a length in steps, in place of --minutes")
    add("--preset", choices=list(PRESETS), help="a paper's recipe for that benchmark")
    add("--from", dest="start", metavar="START", help="imagenet (for --data), shipped (for --image), scratch or a file")
    add("--resume", action="store_true", help="go on with the run in --out")
    add("--shares", type=cli.positive, nargs="+", metavar="SHARE", help="how often each --data is drawn from")
    add("--favour", type=named_factor, nargs="+", metavar="DATASET/WHAT=N", help="a class, or images, N times as often")
    add("--pixel-size", dest="pixel_size_m", type=cli.positive, nargs="+", metavar="METRES", help="a size, or two")
    add(
        "--extra-bands",
        type=cli.count,
        nargs="+",
        action="extend",
        metavar="BAND",
        help="bands besides red, green and blue",
    )
    add("--crop", type=cli.count, metavar="PIXELS", help=f"a multiple of 32 ({Plan.crop})")
    add("--batch", type=cli.count, metavar="CROPS", help=f"({Plan.batch})")
    add("--learning-rate", type=cli.positive, metavar="RATE", help=f"({Plan.learning_rate})")
    add("--encoder-rate", type=cli.positive, metavar="SHARE", help=f"of the learning rate ({Plan.encoder_rate})")
    add("--augment", type=float, metavar="STRENGTH", help=f"of colour changes, from 0 to 1 ({Plan.augment:g})")
    add("--keep-statistics", action="store_true", default=None, help="leave batch norms as --from has them")
    add("--grey", type=float, metavar="SHARE", help=f"of crops shown in grey, times --augment ({Plan.grey})")
    add("--zoom", type=cli.positive, metavar="FACTOR", help=f"the most that crops are scaled by ({Plan.zoom:g})")
    add("--set", nargs="+", action="extend", metavar="NAME=VALUE", help="settings of the network and its loss")
    add("--image", nargs="+", action="extend", metavar="X.tif", help="rasters, in place of --data")
    add("--labels", metavar="X.gpkg", help="class polygons, or road lines, on those rasters")
    add("--field", metavar="NAME", help="the field with each polygon's class")
    add("--width", type=cli.positive, default=7.0, metavar="METRES", help="of the road lines (%(default)g)")
    add("--area", metavar="X.gpkg", help="polygons in which every road is drawn")
    parser.add_reading(ForImage)
    add("--seed", type=int)
    parser.add_device()
    parser.set_defaults(device=None, reading={})
    return parser


def make_plan(given: argparse.Namespace) -> Plan:
    chosen = {each.name: value for each in fields(Plan) if (value := getattr(given, each.name, None)) is not None}
    if given.data:
        chosen["data"] = [str(Path(folder).resolve()) for folder in given.data]
    if given.minutes and not given.steps:
        chosen |= {"steps": None, "epochs": None}
    if given.preset:
        if given.architecture not in (None, PRESETS[given.preset]["architecture"]):
            raise OptionError(
                f"The {given.preset} preset trains {PRESETS[given.preset]['architecture']}. Leave out --model."
            )
        if given.favour or given.zoom:
            raise OptionError("A preset takes plain crops from everywhere. Leave out --favour and --zoom.")
        chosen = PRESETS[given.preset] | chosen
    if given.favour:
        chosen["favour"] = dict(given.favour)
    if given.resume:
        if not (given.out / PLAN_FILE).exists():
            raise OptionError(f"There is no run to resume in {given.out}. Leave out --resume to start one.")
        plan = replace(Plan.load(given.out), **chosen)
    elif any((given.out / name).exists() for name in (MODEL_FILE, CHECKPOINT_FILE)):
        raise OutputError(f"{given.out} already holds a run. Choose another folder, or add --resume to go on with it.")
    elif "architecture" in chosen and given.data and not given.image:
        plan = Plan(**chosen)
    elif "architecture" in chosen and given.image and given.labels and not given.data:
        plan = Plan(**FINE_TUNING | chosen, data=[str(given.out.resolve() / OWN_DATASET)])
    else:
        raise OptionError("Say what to train with --model, and on what with either --data, or --image and --labels.")
    plan = replace(plan, keep_statistics=plan.keep_statistics and plan.start not in ("imagenet", "scratch"))
    if plan.shares and len(plan.shares) != len(plan.data):
        raise OptionError("Give one of --shares for each of --data.")
    if plan.crop % 32 or plan.crop < 64 or plan.seed < 0 or not 0 <= plan.augment <= 1:
        raise OptionError("--crop is a multiple of 32 from 64 up, --seed is 0 or more, and --augment is from 0 to 1.")
    if not (1 <= plan.zoom <= 4 and 0 <= plan.grey <= 1):
        raise OptionError("--zoom is from 1, which keeps the pixel size, to 4, and --grey is from 0 to 1.")
    plan = with_settings(plan, given.set or [])
    if given.resume:
        check_same_model(plan, Plan.load(given.out), given.out)
    return plan


def check_same_model(plan: Plan, stored: Plan, out: Path) -> None:
    """A run's folders may have moved since it began, so only their names count."""
    now, before = plan.recipe(), stored.recipe()
    for name, option in FIXED_IN_A_RUN.items():
        if now[name] != before[name]:
            raise OptionError(f"{option} cannot change within a run. Start a new one, with --from {out / MODEL_FILE}.")


def with_settings(plan: Plan, assignments: Sequence[str]) -> Plan:
    kind = HnsGnnSettings if plan.architecture == "hns-gnn" else GibRssSettings
    defaults: dict[str, Any] = asdict(kind()) | asdict(plan.loss)
    network, loss = dict(plan.settings), asdict(plan.loss)
    for assignment in assignments:
        name, _, text = assignment.partition("=")
        if name not in defaults:
            raise OptionError(f"{plan.architecture} has no setting '{name}'. It has: {', '.join(defaults)}.")
        default = defaults[name]
        try:
            value = bool(json.loads(text.lower())) if isinstance(default, bool) else type(default)(text.lower())
            (loss if name in loss else network)[name] = value
            kind(**network)
        except ValueError as error:
            raise OptionError(f"Cannot set {assignment}: {error}. The default is {default}.") from error
    return replace(plan, settings=network, loss=LossWeights(**loss))


def write_own_dataset(given: argparse.Namespace, plan: Plan, progress: Progress) -> None:
    from engine.datasets.from_vectors import VectorLabels, write_dataset
    from engine.training.new_model import starting_card

    images = [
        (image, cli.reading_options(given.reading.get(0, {}) | given.reading.get(number, {})))
        for number, image in enumerate(given.image, 1)
    ]
    folder = Path(plan.data[0])
    with staged(folder.with_suffix(".new"), keep=False) as scratch:
        labels = VectorLabels(images, given.labels, given.field, given.width, given.area)
        write_dataset(labels, starting_card(plan), min(plan.pixel_size_m or (), default=None), scratch, progress)
        shutil.rmtree(folder, ignore_errors=True)  # of an attempt that was refused later on
        scratch.rename(folder)


def job(arguments: Sequence[str], progress: Progress) -> None:
    started = time.monotonic()
    given = make_parser().parse_args(arguments)
    plan = make_plan(given)
    if given.image and not given.resume:
        if int(os.environ.get("WORLD_SIZE", 1)) > 1:
            raise OptionError("Training from --image takes one process. Run it without torchrun.")
        write_own_dataset(given, plan, progress)
    elif given.resume and (given.image or given.labels):
        progress.note("The run goes on with the images and labels that it began with. For others, start a new one.")

    from engine.training.run import Run

    Run(plan, given.out, progress, resume=given.resume).train(started)


if __name__ == "__main__":
    cli.run(job)
