"""Training: crops a second."""

from pathlib import Path

import torch

from benchmarks.measure import DATA, best_seconds
from benchmarks.yardstick import UNetResNet34
from engine.datasets.crops import CropSampler, Variety
from engine.datasets.folder import read_split
from engine.runtimes.device import Device
from engine.training.distributed import ProcessGroup
from engine.training.new_model import new_model
from engine.training.plan import Plan
from engine.training.trainer import Trainer

DUBAI = DATA / "dubai-landcover"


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
