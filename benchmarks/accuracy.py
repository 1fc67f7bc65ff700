"""Scores on val: what lower precision costs, and what each of the papers' parts adds."""

import statistics
from pathlib import Path

import torch

from benchmarks.measure import DATA, command, shipped
from engine.datasets.folder import read_split
from engine.evaluation.model_scores import Evaluation, evaluate
from engine.inference.segmenter import Segmenter
from engine.models import file as model_file
from engine.progress import Progress
from engine.runtimes.device import Device
from engine.runtimes.torch_runtime import TorchRuntime

DATASETS = {
    "landcover": ("dubai-landcover", "massachusetts-landcover", "mixed-landcover"),
    "roads": ("massachusetts-roads",),
}
STEPS = 350
WHOLE = {"whole": [], "whole, with another seed": ["--seed", "1"]}
ABLATIONS = {
    ("gib-rss", "dubai-landcover"): WHOLE | {
        "no bottleneck or views": ["--set", "bottleneck=false", "node_view=false", "edge_view=false"],
        "no graph blocks": ["--set", "graph_layer=none"],
    },
    ("hns-gnn", "massachusetts-roads"): WHOLE | {
        "SG: no latent stream": ["--set", "latent_stream=false"],
        "border heads not supervised": ["--set", "border=0", "consistency=0"],
        "BU: no border heads or streams": ["--set", "levels=0"],
    },
}  # fmt: skip


def precision(_folder: Path) -> None:
    if not DATA.is_dir():
        print(f"Not measured: there is no {DATA}.")
        return
    for task, names in DATASETS.items():
        for name in names:
            full, half = (_scored(shipped(task), name, each).pooled.classes for each in (torch.float32, torch.bfloat16))
            changes = ", ".join(f"{each} {half[each].iou - full[each].iou:+.4f}" for each in full)
            print(f"{task} on {name}, IoU in bfloat16 less IoU in float32: {changes}")


def ablations(folder: Path) -> None:
    if not DATA.is_dir():
        print(f"Not measured: there is no {DATA}.")
        return
    for (architecture, name), variants in ABLATIONS.items():
        for number, (variant, options) in enumerate(variants.items()):
            out = folder / f"{architecture}-{number}"
            recipe = ["--data", DATA / name, "--steps", STEPS, "--augment", 0.5, "--out", out]
            command("train", "--model", architecture, *recipe, *options)
            found = _scored(out / "model.safetensors", name, torch.float32)
            iou = found.pooled.classes["road"].iou if architecture == "hns-gnn" else found.pooled.mean_iou
            outline = statistics.fmean(each[2] for each in found.boundary_f.values())
            print(f"{architecture}, {variant}: IoU {iou:.3f}, boundary F at 2 px {outline:.3f}")


def _scored(model: Path, dataset: str, numbers: torch.dtype) -> Evaluation:
    device = Device()
    device.precision = numbers
    return evaluate(
        Segmenter(TorchRuntime(model_file.load(model), device)), read_split(DATA / dataset, "val"), Progress()
    )
