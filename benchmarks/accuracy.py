"""What lower precision costs on val, and what each of the papers' parts adds abroad."""

import itertools
from pathlib import Path
from statistics import fmean

import torch

from benchmarks.maps import ABROAD, scores
from benchmarks.measure import DATA, command, shipped
from engine.defaults import TIERS
from engine.inference.segmenter import Segmenter, load_segmenter
from engine.models import file as model_file
from engine.networks.registry import ARCHITECTURES
from engine.progress import Progress
from engine.runtimes.device import Device
from engine.runtimes.torch_runtime import TorchRuntime

DATASETS = {
    "landcover": ("dubai-landcover", "massachusetts-landcover", "mixed-landcover", "world-landcover"),
    "roads": ("massachusetts-roads", "world-landcover"),
}
STEPS, SEEDS = 600, (0, 1)
ABLATIONS = {
    "gib-rss": {
        "whole": [],
        "no bottleneck or views": ["bottleneck=false", "node_view=false", "edge_view=false"],
        "no graph blocks": ["graph_layer=none"],
    },
    "hns-gnn": {
        "whole": [],
        "SG: no latent stream": ["latent_stream=false"],
        "border heads not supervised": ["border=0", "consistency=0"],
        "BU: no border heads or streams": ["levels=0"],
    },
}
TRAINED_ON = {
    "landcover": ("world-landcover", "mixed-landcover", "dubai-landcover"),
    "roads": ("world-landcover", "massachusetts-roads"),
}


def precision(_folder: Path) -> None:
    if not DATA.is_dir():
        print(f"Not measured: there is no {DATA}.")
        return
    for tier, (task, names) in itertools.product(TIERS, DATASETS.items()):
        path, abroad = shipped(task, tier), [f"abroad/{name}" for name, (own, _) in ABROAD.items() if own == task]
        usual = load_segmenter(path, "auto", Progress())
        exact = Segmenter(TorchRuntime(model_file.load(path), Device("cpu", torch.float32)))
        changes: dict[str, float] = {}
        for name in (*names, *abroad):
            found, full = (scores(each, name).classes for each in (usual, exact))
            changes |= {f"{name} {each}": found[each].iou - full[each].iou for each in full if full[each].iou > 0.2}
        worst = ", ".join(f"{name} {changes[name]:+.4f}" for name in sorted(changes, key=changes.__getitem__)[:3])
        mean = fmean(changes.values())
        print(f"{task}:{tier} on {usual.runtime}, IoU less that in float32. Mean: {mean:+.4f}; worst: {worst}")


def ablations(folder: Path) -> None:
    if not DATA.is_dir():
        print(f"Not measured: there is no {DATA}.")
        return
    for architecture, variants in ABLATIONS.items():
        task = ARCHITECTURES[architecture].task
        for (number, (variant, settings)), seed in itertools.product(enumerate(variants.items()), SEEDS):
            out = folder / f"{architecture}-{number}-{seed}"
            recipe = ["--steps", STEPS, "--pixel-size", 0.5, 1, "--seed", seed, "--out", out]
            data = ["--data", *(DATA / name for name in TRAINED_ON[task])]
            command("train", "--model", architecture, *data, *recipe, *(f"--set={each}" for each in settings))
            model = load_segmenter(out / "model.safetensors", "auto", Progress())
            sets = {name: scored for name, (of_task, scored) in ABROAD.items() if of_task == task}
            ious = (f"{name} {scores(model, f'abroad/{name}').classes[each].iou:.3f}" for name, each in sets.items())
            print(f"{architecture}, {variant}, seed {seed}:", ", ".join(ious))
