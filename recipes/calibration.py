"""A trained model's logits for whole images, and the calibration of its outlines."""

import copy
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
from recipes.sources import CLASSES

TILE = 2560


class Mapper:
    def __init__(self, model: Model) -> None:
        self.runtime = TorchRuntime(model, Device())

    @torch.inference_mode()
    def logits(self, pixels: NDArray[np.uint8], valid: NDArray[np.bool_], metres: float) -> Tensor:
        """[logits, height, width]. A road model's are positive on roads."""
        card = self.runtime.card
        fill = torch.tensor(card.mean)[:, None, None]
        image = torch.where(torch.from_numpy(valid), torch.from_numpy(pixels), fill)[None]
        scale = min(metres / card.pixel_size_m[0], 1)
        # A chip is one window however small, and is seen better whole.
        if scale < 0.85 and min(valid.shape) > 256:
            image = F.interpolate(image, scale_factor=scale, mode="bicubic", antialias=True)
        height, width = image.shape[2:]
        image = F.pad(image, (0, -width % 32, 0, -height % 32), "reflect")
        rows = [
            [self.runtime.output(tile).logits.float().cpu() for tile in row.split(TILE, 3)]
            for row in image.split(TILE, 2)
        ]
        logits = torch.cat([torch.cat(row, 3) for row in rows], 2)
        full = [
            round(side * seen / real)
            for side, seen, real in zip(valid.shape, image.shape[2:], (height, width), strict=True)
        ]
        logits = F.interpolate(logits, full, mode="bilinear")[0, :, : valid.shape[0], : valid.shape[1]]
        return logits - card.even_odds


def calibrate(model: Model, datasets: Sequence[Path]) -> None:
    """Add the offsets for roofs and roads that do best on val.

    Their neighbours share the rest of the probability, so they win on less than half of it and come out fat.
    """
    mapper, offsets = Mapper(copy.deepcopy(model)), torch.arange(-2.5, 1, 0.125)
    outlined = {CLASSES.index(name): torch.zeros(len(offsets)) for name in ("building", "road")}
    for folder in datasets:
        split = read_split(folder, "val")
        allowed = torch.from_numpy(split.scheme.allowed(mapper.runtime.card.classes))
        counts = {index: torch.zeros(2, len(offsets) + 1) for index in outlined}
        for sample in split.samples:
            patch, labels = sample.read()
            logits = mapper.logits(patch.pixels, patch.valid, sample.pixel_size_m or 1)[:, ::2, ::2]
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
                runtime.output(torch.from_numpy(patch.pixels)[None]).borders[-1][0, 0].cpu() > -offsets[:, None, None]
            ) & ~unknown
            hits += (found & truth).sum((1, 2))
            total += found.sum((1, 2)) + (truth & ~unknown).sum()
    return offsets[(hits / total).argmax()].item()
