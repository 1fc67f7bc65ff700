"""A place as it is drawn: colours, heights and labels, and then the light and the camera."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import rasterio.features
import shapely
from numpy.typing import NDArray
from PIL import Image
from rasterio.transform import Affine
from scipy import ndimage

from recipes.drawn.textures import METRES, Colours, Textures
from recipes.labels import ANYTHING

SIDE = 896
SIDE_M = SIDE * METRES

Mask = NDArray[np.bool_]
Field = NDArray[np.float32]
Palette = Sequence[tuple[int, int, int]]


@dataclass(frozen=True)
class Spot:
    """A part of the scene, with each pixel's place in metres along and across a direction."""

    box: tuple[slice, slice]
    along: Field
    across: Field

    def depth(self, length: float, width: float, along: float = 0, across: float = 0) -> Field:
        """How far inside a rectangle each pixel is."""
        return np.minimum(length / 2 - np.abs(self.along - along), width / 2 - np.abs(self.across - across))


class Scene:
    def __init__(self, textures: Textures, rng: np.random.Generator) -> None:
        self.textures, self.rng = textures, rng
        self.colours = np.zeros((SIDE, SIDE, 3), np.float32)
        self.heights = np.zeros((SIDE, SIDE), np.float32)
        self.sets = np.full((SIDE, SIDE), ANYTHING)
        self.taken = np.zeros((SIDE, SIDE), bool)
        self.sun = heading(rng.uniform(0, 2 * math.pi))
        self.shadow_length = rng.uniform(0.15, 1.15) ** 1.5 + 0.12
        """Of a thing 1 m high."""
        self.sunshine = rng.uniform(0.35, 0.8) if self.chance(0.87) else rng.uniform(0, 0.25)
        """The sun's share of the light."""
        self.whole = self.spot(np.full(2, SIDE_M / 2), rng.uniform(0, math.pi), SIDE_M)
        self._noise = {grain: self._new_noise(grain) for grain in (1, 4, 14, 60)}

    def chance(self, share: float) -> bool:
        return self.rng.random() < share

    def colour(self, palette: Palette, spread: float = 0.12) -> Colours:
        one, other = self.rng.choice(np.array(palette), 2) / 255
        mixed = one + (other - one) * self.rng.uniform(0, 0.3)
        return np.float32(mixed * self.rng.lognormal(0, spread) * self.rng.lognormal(0, spread / 5, 3))  # type: ignore[return-value]

    def spot(self, centre: NDArray[np.floating], angle: float, radius: float) -> Spot:
        """`centre` is metres down and right."""
        first, last = (np.clip((centre + reach) / METRES, 0, SIDE).astype(int) for reach in (-radius, radius + METRES))
        down, right = (
            (np.arange(start, stop, dtype=np.float32) + 0.5) * METRES - float(middle)
            for start, stop, middle in zip(first, last, centre, strict=True)
        )
        cos, sin = math.cos(angle), math.sin(angle)
        box = slice(first[0], last[0]), slice(first[1], last[1])
        return Spot(box, down[:, None] * cos + right * sin, right * cos - down[:, None] * sin)

    def mask(self, shape: shapely.Geometry) -> Mask:
        if shape.is_empty:
            return np.zeros((SIDE, SIDE), bool)
        return rasterio.features.rasterize([shape], (SIDE, SIDE), transform=Affine(0, METRES, 0, METRES, 0, 0)) > 0

    def noise(self, spot: Spot, grain: int) -> Field:
        """About normal, with blobs of 1, 4, 14 or 60 pixels."""
        height, width = spot.along.shape
        top, left = self.rng.integers(0, SIDE + 64 - height), self.rng.integers(0, SIDE + 64 - width)
        return self._noise[grain][top : top + height, left : left + width]

    def texture(self, spot: Spot, where: Mask, label: np.uint8, colour: Colours | None, strength: float = 1) -> Colours:
        """Real ground of a class for the pixels `where`, laid along the spot's direction, perhaps in a new colour."""
        square, scale = self.textures.pick(label, self.rng), self.rng.uniform(0.75, 1.25) / METRES
        rows, columns = (
            (each[where] * scale + 1e4).astype(np.int32) % len(square) for each in (spot.along, spot.across)
        )
        if colour is not None:
            relative = square / (square[::4, ::4].mean((0, 1)) + 0.01)
            square = colour * ((relative + relative[..., 1:2]) / 2) ** np.float32(strength)  # half as colourful
        return square.reshape(-1, 3).take(rows * len(square) + columns, 0)

    def paint(
        self, spot: Spot, where: Mask, colours: Colours, label: np.uint8 | None = None, height: Field | float = 0
    ) -> None:
        self.colours[spot.box][where] = colours
        self.heights[spot.box][where] = height
        if label is not None:
            self.sets[spot.box][where] = label

    def lit(self, heights: Field) -> Field:
        """A surface's brightness against level ground's."""
        down, right = np.gradient(heights, METRES)
        facing = (1 - (down * self.sun[0] + right * self.sun[1]) * self.shadow_length) / np.sqrt(1 + down**2 + right**2)
        return (1 - self.sunshine + self.sunshine * facing.clip(0)).astype(np.float32)

    def photograph(self) -> NDArray[np.uint8]:
        rng, sky = self.rng, np.float32([self.rng.uniform(0.75, 1), 1, self.rng.uniform(1, 1.45)]) * (1 - self.sunshine)
        hemmed_in = (ndimage.uniform_filter(self.heights, 7) - self.heights).clip(0, 2) * np.float32(
            rng.uniform(0, 0.15)
        )
        light = (1 - self._shadows()[..., None] * (1 - sky.clip(0, 1))) * (1 - hemmed_in)[..., None]
        picture = self.colours * light + np.float32(rng.uniform(0, 0.07)) * sky / sky.mean()
        # A satellite's colours are coarser than its brightness, which it sharpens.
        blur = rng.uniform(0.45, 0.7) if self.chance(0.5) else rng.uniform(0.7, 1.5)
        grey = picture.mean(2)
        chroma = ndimage.uniform_filter(
            picture - grey[..., None], (*[rng.choice([1, 3, 3, 5]) if blur > 0.7 else 1] * 2, 1)
        )
        grey = ndimage.gaussian_filter(grey + self.noise(self.whole, 1) * rng.uniform(0, 0.04) * blur, blur)
        grey += (grey - ndimage.uniform_filter(grey, 2 * round(2 * blur) + 1)) * rng.uniform(0, 0.9) ** 2
        return ((grey[..., None] + chroma).clip(0, 1) * 255).astype(np.uint8)

    def _shadows(self) -> Mask:
        """Each pass doubles how far the heights have been swept away from the sun."""
        ceiling = self.heights
        for pixels in (2, 2, 4, 8, 16, 32):
            step = np.round(-self.sun * pixels).astype(int)
            drop = np.float32(math.hypot(*step) * METRES / self.shadow_length)
            moved = np.roll(np.pad(ceiling, pixels), tuple(step), (0, 1))[pixels:-pixels, pixels:-pixels]
            ceiling = np.maximum(ceiling, moved - drop)
        return ceiling > self.heights + 0.05

    def _new_noise(self, grain: int) -> Field:
        cells = self.rng.standard_normal([(SIDE + 64) // grain] * 2, np.float32)
        return np.array(Image.fromarray(cells).resize((SIDE + 64,) * 2))


def heading(angle: float) -> NDArray[np.float64]:
    return np.array([math.cos(angle), math.sin(angle)])
