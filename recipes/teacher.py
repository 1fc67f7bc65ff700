"""A trained model's say on the labels that the sources leave open, and the calibration of its outlines."""

import copy
import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import NDArray
from rasterio.windows import Window
from torch import Tensor

from engine.datasets.folder import read_split
from engine.models.file import Model
from engine.runtimes.device import Device
from engine.runtimes.torch_runtime import TorchRuntime
from engine.tasks.losses import border_of
from recipes.labels import ANYTHING, BITS, BLOCK, BUILDING, ROAD, Sets
from recipes.sources import CLASSES, Source

TILE = 2560
SHARPEST_M = 0.35
"""Outlines are best at about this pixel size, even from an enlarged image."""
PLAUSIBLE = 0.45
"""A class stays allowed with this share of the likeliest one's probability."""
AGAINST_THE_PROBE = 1.0
"""What a class of ground loses from its logit where the probe, which sees with a larger model, ruled it out."""
FOR_A_BLOCK = 2.5
"""What building gains inside a labelled block. Without it, coarse villas are taught as paved ground."""


class Teacher:
    def __init__(self, model: Model) -> None:
        self.runtime = TorchRuntime(model, Device())

    @torch.inference_mode()
    def logits(self, pixels: NDArray[np.uint8], valid: NDArray[np.bool_], metres: float, zoom: float = 1) -> Tensor:
        """[logits, height, width], from pixels enlarged by up to `zoom`. A road model's are positive on roads."""
        card = self.runtime.card
        fill = torch.tensor(card.mean)[:, None, None]
        image = torch.where(torch.from_numpy(valid), torch.from_numpy(pixels), fill)[None]
        scale = min(metres / card.pixel_size_m[0], 1) * np.clip(metres / max(SHARPEST_M, card.pixel_size_m[0]), 1, zoom)
        # A chip is one window however small, and is seen better whole.
        if scale > 1.2 or (scale < 0.85 and min(valid.shape) > 256):
            image = F.interpolate(image, scale_factor=scale, mode="bicubic", antialias=True)
        height, width = image.shape[2:]
        image = F.pad(image, (0, -width % 32, 0, -height % 32), "reflect")
        rows = [[self.runtime.logits(tile).cpu() for tile in row.split(TILE, 3)] for row in image.split(TILE, 2)]
        logits = torch.cat([torch.cat(row, 3) for row in rows], 2)
        full = [
            round(side * seen / real)
            for side, seen, real in zip(valid.shape, image.shape[2:], (height, width), strict=True)
        ]
        logits = F.interpolate(logits, full, mode="bilinear")[0, :, : valid.shape[0], : valid.shape[1]]
        return logits - math.log(card.threshold / (1 - card.threshold))


def narrowed(logits: Tensor, source: Source, known: Sets, probed: Sets) -> Sets:
    bits = torch.from_numpy(BITS)[:, None, None]
    logits = logits - AGAINST_THE_PROBE * (torch.from_numpy(probed | BUILDING | ROAD) & bits == 0)
    if source.group == "dubai":
        logits[CLASSES.index("building")] += FOR_A_BLOCK * torch.from_numpy(known == BLOCK)
    logits.masked_fill_(torch.from_numpy(known) & bits == 0, -math.inf)
    return ((logits > logits.amax(0) + math.log(PLAUSIBLE)) * bits).sum(0, dtype=torch.uint8).numpy()


def with_roads(road: NDArray[np.float32], known: Sets, sets: Sets) -> Sets:
    """The road model's logit decides wherever the source leaves roads open."""
    others = np.where(sets == ROAD, ANYTHING, sets) & ~ROAD
    decided = np.select([road > -math.log(PLAUSIBLE), road < math.log(PLAUSIBLE)], [ROAD, others], others | ROAD)
    return np.where((known & ROAD > 0) & (known != ROAD), decided, sets)


def calibrate(model: Model, datasets: Sequence[Path]) -> None:
    """Add the offsets for roofs and roads that do best on val.

    Their neighbours share the rest of the probability, so they win on less than half of it and come out fat.
    """
    teacher, offsets = Teacher(copy.deepcopy(model)), torch.arange(-2.5, 1, 0.125)
    outlined = {CLASSES.index(name): torch.zeros(len(offsets)) for name in ("building", "road")}
    for folder in datasets:
        split = read_split(folder, "val")
        allowed = torch.from_numpy(split.scheme.allowed(teacher.runtime.card.classes))
        counts = {index: torch.zeros(2, len(offsets) + 1) for index in outlined}
        for sample in split.samples:
            patch, labels = sample.read()
            logits = teacher.logits(patch.pixels, patch.valid, sample.pixel_size_m or 1)[:, ::2, ::2]
            may_be = allowed[torch.from_numpy(labels[::2, ::2]).long()]
            for index, count in counts.items():
                others = logits[[each for each in range(len(logits)) if each != index]].amax(0)
                needed = torch.bucketize(others - logits[index], offsets)
                for row, where in enumerate((may_be[..., index] & (may_be.sum(-1) == 1), ~may_be[..., index])):
                    count[row] += needed[where].bincount(minlength=len(offsets) + 1)
        for index, count in counts.items():
            hits, false_alarms = count.cumsum(1)[:, :-1]
            outlined[index] += hits / (count[0].sum() + false_alarms).clamp_min(1)
    biases = model.network.get_parameter("head.conv.bias").detach().view(len(CLASSES), -1)
    for index, ious in outlined.items():
        biases[index] += offsets[ious.argmax()]
        print(f"{CLASSES[index]}: offset {offsets[ious.argmax()]:.2f}", flush=True)


@torch.inference_mode()
def border_offset(model: Model, datasets: Sequence[Path]) -> float:
    """What the finest border head's logit needs for its best F1 on val. Few labels know a road's edge, so it is shy."""
    runtime, offsets = TorchRuntime(copy.deepcopy(model), Device()), torch.arange(-1, 3, 0.125)
    hits, total = torch.zeros(2, len(offsets))
    for split in (read_split(folder, "val") for folder in datasets):
        allowed = torch.from_numpy(split.scheme.allowed(model.card.classes))
        for sample in split.samples:
            patch, labels = sample.read(Window(0, 0, *(min(side, 512) // 32 * 32 for side in sample.shape[::-1])))
            other, road = allowed[torch.from_numpy(labels).long()][None, None].unbind(-1)
            truth, unknown = (
                F.max_pool2d(each.float(), 2)[0, 0] > 0 for each in (border_of(~other, other != road), other == road)
            )
            found = (
                runtime.logits(torch.from_numpy(patch.pixels)[None], borders=True)[0, 1].cpu() > -offsets[:, None, None]
            ) & ~unknown
            hits += (found & truth).sum((1, 2))
            total += found.sum((1, 2)) + (truth & ~unknown).sum()
    return offsets[(hits / total).argmax()].item()


def zoom_for(source: Source, known: Sets) -> float:
    """Enlarging costs its square, and pays where roofs are small and many."""
    if source.group == "massachusetts":
        return 1.7 if (known == ROAD).mean() > 0.025 else 1
    return {"shanghai": 1.7, "usa": 2.0 if "california" in source.name else 1}.get(source.group, 1)
