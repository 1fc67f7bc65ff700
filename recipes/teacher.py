"""A slow model that labels the training imagery: a decoder on frozen DINOv2-base, for what things are, and on SAM 2.1's
frozen encoder, for where they end."""

from collections.abc import Iterable

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from engine.cli import ConsoleProgress
from engine.datasets.appearance import vary
from engine.datasets.crops import CropSampler
from engine.models.downloads import fetch
from engine.networks.encoders.dinov2 import WINDOW, Dinov2
from engine.networks.layers import ConvNorm, Residual, SubpixelHead, upsample
from engine.networks.output import Output
from engine.runtimes.device import Device
from engine.tasks.loss_weights import LossWeights
from engine.tasks.losses import landcover_terms
from engine.training.muon import Muon
from engine.training.trainer import rate_factor
from recipes.sources import CLASSES
from recipes.tokens import DINOV2_BASE, MEAN, STD

SAM, SAM_REVISION = "facebook/sam2.1-hiera-tiny", "de431c4043854a71d8101e17995dfe596bf101a5"  # pragma: allowlist secret
BLOCKS = (5, 8, 12)
PIXEL_SIZE_M = (0.27, 0.45)
CROPS, STEPS, BATCH = 2800, 2000, 8
"""The crops' features are computed once, and take 8 GB."""


class Eyes:
    def __init__(self, device: Device) -> None:
        from transformers import Sam2Model

        self.device = device
        self.dinov2 = Dinov2(fetch(DINOV2_BASE, ConsoleProgress()), max(BLOCKS), device.place, device.precision)
        sam = Sam2Model.from_pretrained(SAM, revision=SAM_REVISION)
        self.hiera = sam.vision_encoder.backbone.eval().to(device.place, device.precision)
        del self.hiera.blocks[self.hiera.stage_ends[2] + 1 :]

    @torch.no_grad()
    def see(self, windows: Tensor) -> list[Tensor]:
        """From normalised windows, those themselves, DINOv2's tokens, and SAM's at strides 4, 8 and 16."""
        windows = windows.to(self.device.place, self.device.precision)
        stages = (each.permute(0, 3, 1, 2) for each in self.hiera(windows).intermediate_hidden_states)
        return [windows, torch.cat(self.dinov2.tokens(windows, BLOCKS), 1), *stages]


class Decoder(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.tokens = ConvNorm(768 * len(BLOCKS), 192, 1, linear=True)
        self.stages = nn.ModuleList(ConvNorm(2 * width, width, 1, linear=True) for width in (48, 96, 192))
        self.up16, self.up8 = (
            nn.Sequential(nn.ReLU(), Residual(width), nn.Conv2d(width, 2 * width, 1), nn.PixelShuffle(2))
            for width in (192, 96)
        )
        self.colour = nn.Sequential(ConvNorm(3, 16, 3, 2), ConvNorm(16, 48, 3, 2))
        self.head = nn.Sequential(nn.ReLU(), Residual(48), ConvNorm(48, 48, 3), SubpixelHead(48, len(CLASSES)))

    def forward(self, seen: Iterable[Tensor]) -> Tensor:
        image, tokens, *stages = (each.contiguous(memory_format=torch.channels_last) for each in seen)
        x4, x8, x16 = (layer(F.dropout2d(x, 0.15, self.training)) for layer, x in zip(self.stages, stages, strict=True))
        y8 = self.up16(self.tokens(F.dropout2d(tokens, 0.2, self.training)) + x16)
        return self.head(self.up8(y8 + x8) + x4 + self.colour(image))


def fit(eyes: Eyes, crops: CropSampler) -> Decoder:
    torch.manual_seed(0)
    examples, device = [], eyes.device
    for _ in range(CROPS // 4):
        batch = crops.batch(4)
        seen = eyes.see(batch.as_input(vary(batch.pixels, 0.6, 0.02), crops.card))
        examples += list(zip(batch.allowed, *(each.cpu() for each in seen), strict=True))
    decoder = Decoder().to(device.place, memory_format=torch.channels_last)  # type: ignore[call-overload]
    optimiser = Muon([{"params": list(decoder.parameters())}], device.precision, weight_decay=0.15, fused=True)
    for step in range(STEPS):
        drawn = (examples[index] for index in torch.randint(len(examples), (BATCH,)))
        allowed, *seen = (torch.stack(each).to(device.place) for each in zip(*drawn, strict=True))
        with device.autocast():
            output = Output(decoder(seen))
        optimiser.param_groups[0]["lr"] = 3e-3 * rate_factor("linear", step / STEPS)
        torch.stack(list(landcover_terms(output, allowed, LossWeights()).values())).sum().backward()
        optimiser.step()
        optimiser.zero_grad()
    return decoder.eval()


@torch.no_grad()
def logits(eyes: Eyes, decoder: Decoder, pixels: Tensor, scale: float) -> Tensor:
    """[classes, height, width], from pixels enlarged by about `scale`, to whole windows."""
    down, across = (max(1, round(side * scale / WINDOW + 0.15)) for side in pixels.shape[1:])
    image = F.interpolate(
        ((pixels - MEAN) / STD)[None], (down * WINDOW, across * WINDOW), mode="bicubic", antialias=True
    )
    windows = image[0].unflatten(1, (down, -1)).unflatten(3, (across, -1)).permute(1, 3, 0, 2, 4).flatten(0, 1)
    maps = (torch.cat(each) for each in zip(*map(eyes.see, windows.split(4)), strict=True))
    joined = (each.unflatten(0, (down, across)).permute(2, 0, 3, 1, 4).flatten(3).flatten(1, 2)[None] for each in maps)
    with eyes.device.autocast():
        found = upsample(decoder(joined).float())
    return F.interpolate(found, pixels.shape[1:], mode="bilinear", antialias=True)[0].cpu()
