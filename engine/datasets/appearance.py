"""Changes of exposure, colour, haze and sharpness, so that a model holds on other sensors and seasons."""

import io

import numpy as np
import torch
import torch.nn.functional as F
from PIL import Image
from torch import Tensor


def degraded(pixels: Tensor, strength: float, sharp: bool, rng: np.random.Generator) -> Tensor:
    """One crop's colours, perhaps as a satellite or a web map shows them: enlarged from fewer pixels, or compressed."""
    softened, compressed = sharp and rng.random() < 0.3 * strength, rng.random() < 0.25 * strength
    if not (softened or compressed):
        return pixels
    picture = Image.fromarray((pixels * 255).round_().byte().permute(1, 2, 0).numpy())
    if softened:
        fewer = round(picture.width / rng.uniform(1.2, 2.3))
        picture = picture.resize((fewer, fewer)).resize(picture.size)
    if compressed:
        picture.save(stored := io.BytesIO(), "JPEG", quality=int(rng.integers(35, 85)))
        picture = Image.open(stored)
    return torch.from_numpy(np.array(picture)).permute(2, 0, 1) / 255


def vary(pixels: Tensor, strength: float, grey_share: float) -> Tensor:
    """Vary each of [crops, bands, height, width], from 0 to 1, in its own way."""
    if strength == 0:
        return pixels
    count, bands = pixels.shape[:2]

    def uniform(*shape: int) -> Tensor:
        return torch.rand(count, *(shape or (1, 1, 1)), device=pixels.device)

    # From untouched to full strength, so that the imagery as it is stays the commonest case.
    amount = (uniform() * 1.6 - 0.2).clamp(0, 1) * strength

    def signed(limit: float, *shape: int) -> Tensor:
        return (uniform(*shape) * 2 - 1) * limit * amount

    def sometimes(chance: float) -> Tensor:
        return uniform() < chance * strength

    # As the exposure of a dull raster is corrected, which a plain scene may also set off.
    low, high = pixels[..., ::8, ::8].flatten(2).aminmax(dim=2)
    gain, stretched = (0.85 / (high - low + 1e-3)).clamp(1, 2.5)[..., None, None], sometimes(0.12)
    pixels = torch.where(stretched, pixels * gain - (low[..., None, None] * gain - 0.06).clamp(0) * uniform(), pixels)

    # As satellite products are delivered: each band stretched alone, until bright ground is burnt out.
    level, spread = pixels.mean((2, 3), keepdim=True), pixels[..., ::4, ::4].std((2, 3), keepdim=True)
    balanced = (pixels - level) * ((0.1 + 0.2 * uniform()) / (spread + 1e-3)).clamp(0.7, 3.5) + 0.3 + 0.5 * uniform()
    pixels = pixels.lerp(balanced.clamp_(0, 1), (0.5 + uniform()).clamp(max=1) * (delivered := sometimes(0.22)))

    identity = torch.eye(bands, device=pixels.device)
    grey = torch.full_like(identity, 1 / bands)
    saturation = (signed(0.6).exp() * ~sometimes(grey_share))[:, 0]
    hue = signed(0.25, 1, bands, bands)[:, 0]
    mixing = grey + saturation * (identity + hue - hue.mean(2, keepdim=True) - grey)
    mixing = mixing * (signed(0.45) - 0.1 * amount + signed(0.16, bands, 1, 1)).exp()[..., 0]
    pixels = (mixing @ pixels.flatten(2)).view_as(pixels)

    pixels = (pixels.clamp_(1e-3, 1).log_() * signed(0.4).exp()).exp_()
    contrast, level = signed(0.3).exp(), pixels.mean((1, 2, 3), keepdim=True)
    haze = uniform() * 0.35 * amount * sometimes(0.35)
    airlight = 0.75 + signed(0.12, bands, 1, 1)
    pixels = pixels * (contrast * (1 - haze)) + (level * (1 - contrast) * (1 - haze) + airlight * haze)

    padded = F.pad(pixels, (1, 1, 1, 1), "replicate")
    blurred = padded[..., :-2] + padded[..., 1:-1] + padded[..., 2:]
    blurred = (blurred[..., :-2, :] + blurred[..., 1:-1, :] + blurred[..., 2:, :]) / 9
    pixels = pixels.lerp(blurred, (signed(1.3) - 0.3 * amount).clamp(max=1) * sometimes(0.5))
    grain = (uniform(1, *pixels.shape[2:]) - 0.5) * signed(0.08) * sometimes(0.3)
    speckle = F.interpolate(
        uniform(bands, *(side // 2 for side in pixels.shape[2:])), pixels.shape[2:], mode="bilinear"
    )
    grain = grain + (speckle + speckle[:, :1] - 1) * uniform() * 0.07 * delivered
    levels = torch.where(sometimes(0.06), 30 + 40 * uniform(), 255)  # few are left in a dark photo
    return ((pixels + grain).clamp_(0, 1) * levels).round_().div_(levels)
