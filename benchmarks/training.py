"""Training: crops a second, and a model from a few polygons against a random forest."""

from pathlib import Path

import numpy as np
import pyogrio.raw
import rasterio
import shapely
import torch
from numpy.typing import NDArray
from PIL import Image
from scipy.ndimage import minimum_filter
from sklearn.ensemble import RandomForestClassifier

from benchmarks.measure import DATA, best_seconds, command
from benchmarks.yardstick import UNetResNet34
from engine.datasets.crops import CropSampler, Variety
from engine.datasets.folder import read_split
from engine.runtimes.device import Device
from engine.training.distributed import ProcessGroup
from engine.training.new_model import new_model
from engine.training.plan import Plan
from engine.training.trainer import Trainer

DUBAI = DATA / "dubai-landcover"
GROUPS = {"built": (1, 2), "open": (3, 5), "water": (4,)}
"""In alphabetical order, which is the order of the model's values."""
SQUARE, SQUARES = 16, 15


def training(_folder: Path) -> None:
    if not DUBAI.is_dir():
        print(f"Not measured: there is no {DUBAI}.")
        return
    device, split = Device(), read_split(DUBAI, "train")
    unet = UNetResNet34().to(device.place, memory_format=torch.channels_last)  # type: ignore[call-overload]
    optimiser = torch.optim.AdamW(unet.parameters(), fused=True)
    crops = torch.randn(8, 3, 256, 256, device=device.place).contiguous(memory_format=torch.channels_last)

    def unet_step() -> float:
        optimiser.zero_grad()
        with device.autocast():
            loss = unet(crops).float().square().mean()
        loss.backward()
        optimiser.step()
        return loss.item()

    pace = 8 / best_seconds(unet_step, 2)
    print(f"U-Net/ResNet-34 on {device}, with no loading or augmentation: {pace:.1f} crops/s")
    for architecture in ("gib-rss", "hns-gnn"):
        plan = Plan(architecture, [], start="scratch")
        trainer = Trainer(new_model(plan, None, [split]), plan, ProcessGroup("auto"))
        sampler = CropSampler([split], [1], {}, trainer.card, 256, 0, Variety(False, Plan.zoom, Plan.augment))
        own = 8 / best_seconds(lambda t=trainer, s=sampler: t.step(s.batch(8), 0.5), 8)  # type: ignore[misc]
        print(f"{architecture}, with both: {own:.1f} crops/s, {own / pace:.1f} times as fast")


def teaching(folder: Path, stem: str = "tile4_part2") -> None:
    if not DUBAI.is_dir():
        print(f"Not measured: there is no {DUBAI}.")
        return
    image = DUBAI / "val" / "images" / f"{stem}.jpg"
    pixels, labels = (np.asarray(Image.open(path)) for path in (image, DUBAI / "val" / "labels" / f"{stem}.png"))
    truth = np.select([np.isin(labels, values) for values in GROUPS.values()], [1, 2, 3])
    drawn = _draw_squares(truth, folder / "squares.gpkg")
    scored = (truth > 0) & ~drawn

    forest = RandomForestClassifier(100, n_jobs=-1, random_state=0).fit(pixels[drawn], truth[drawn])
    print(f"Random forest on {stem}: {(forest.predict(pixels[scored]) == truth[scored]).mean():.1%} right")
    given = ("--image", image, "--labels", folder / "squares.gpkg", "--field", "name")
    took = command("train", "--model", "gib-rss", *given, "--minutes", 2, "--out", folder / stem).seconds
    command("predict", "landcover", image, "--model", folder / stem / "model.safetensors", "--out", folder / "out.tif")
    with rasterio.open(folder / "out.tif") as result:
        print(f"LandGraph, after {took:.0f} s: {(result.read(1) == truth)[scored].mean():.1%} right")


def _draw_squares(truth: NDArray[np.int64], path: Path) -> NDArray[np.bool_]:
    """Squares at random places that are all of one class. Returns the pixels that they cover."""
    rng, drawn, boxes, names = np.random.default_rng(0), np.zeros(truth.shape, bool), [], []
    for value, name in enumerate(GROUPS, 1):
        for _ in range(SQUARES):
            free = minimum_filter((truth == value) & ~drawn, SQUARE, mode="constant")
            top, left = rng.choice(np.argwhere(free)) - SQUARE // 2
            drawn[top : top + SQUARE, left : left + SQUARE] = True
            boxes.append(shapely.box(left, top, left + SQUARE, top + SQUARE))
            names.append(name)
    pyogrio.raw.write(
        path, shapely.to_wkb(boxes), [np.array(names, object)], ["name"], geometry_type="Polygon", crs="EPSG:3857"
    )
    return drawn
