"""Made the files in this folder: run it from the root of a checkout of 617573b, which wrote format 1."""

import contextlib
import json
import shutil
import sys
import tempfile
from pathlib import Path

import torch

sys.path.insert(0, "tests/engine")
from scenes import CancelAtHalf, read, run, save

from engine.drawn_scene import draw_scene
from engine.errors import Cancelled

torch.cpu.get_capabilities = dict  # float32, which every CPU can repeat
here, scratch = Path(__file__).parent, Path(tempfile.mkdtemp())
draw_scene(here / "scene.tif", 192)


def predict(task, name, *model):
    maps = here / "maps"
    outputs = ("--out", maps / f"{name}.tif", "--confidence", maps / f"{name}-confidence.tif")
    run("predict", task, here / "scene.tif", *outputs, *model)


predict("landcover", "shipped-landcover")
predict("roads", "shipped-roads")

names = ["building", "road", "vegetation", "water", "land"]
classes = [{"value": value, "name": name, "colour": f"#{value}0a0c0"} for value, name in enumerate(names, 1)]
for split in ("train", "val"):
    save(scratch / f"data/{split}/labels/scene.png", read(here / "maps/shipped-landcover.tif"), driver="PNG")
    (scratch / f"data/{split}/images").mkdir()
    shutil.copy(here / "scene.tif", scratch / f"data/{split}/images")
(scratch / "data/classes.json").write_text(json.dumps({"classes": classes}))
shutil.copy(scratch / "data/classes.json", here)

tiny = ("--data", scratch / "data", "--from", "scratch", "--set", "width=0.25", "--crop", 64, "--batch", 4)
tiny += ("--learning-rate", 0.01, "--augment", 0)
with contextlib.suppress(Cancelled):
    run("train", "--model", "gib-rss", *tiny, "--steps", 300, "--out", scratch / "run", log=CancelAtHalf())
run("train", "--model", "hns-gnn", *tiny, "--steps", 60, "--out", scratch / "roads")
(here / "run").mkdir(exist_ok=True)
for name in ("model.safetensors", "checkpoint.safetensors", "metrics.jsonl"):
    shutil.copy(scratch / "run" / name, here / "run")
(here / "run/settings.json").write_text((scratch / "run/settings.json").read_text().replace(f"{scratch}/", ""))
shutil.copy(scratch / "roads/model.safetensors", here / "roads.safetensors")
predict("landcover", "tiny-landcover", "--model", here / "run/model.safetensors")
predict("roads", "tiny-roads", "--model", here / "roads.safetensors")
