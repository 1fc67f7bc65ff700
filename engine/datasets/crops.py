"""Random training crops: chosen by source and by class, then turned, mirrored and scaled."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import NamedTuple

import numpy as np
import psutil
import torch
import torch.nn.functional as F
from numpy.typing import NDArray
from rasterio.windows import Window
from torch import Tensor

from engine.datasets.appearance import degraded
from engine.datasets.folder import COUNTING_CELL, Sample, Split
from engine.datasets.synthesis import Canvas, Painter
from engine.errors import Refusal
from engine.models.card import ModelCard, name_key
from engine.rasters.imagery import Patch

CACHE_SHARE = 0.2
"""Images are kept decoded in up to this share of the memory. The rest are read a window at a time."""

MIRRORED_SHARE = 0.85
"""Of crops that reach past their image, which are filled by mirroring it. The rest show no-data."""
MAX_ENLARGEMENT = 2.2
"""Past this, a coarse image has nothing to teach about fine ones."""

PLENTY = 1e6
"""Classes with this many labelled pixels are aimed at equally often, and scarcer ones less."""


@dataclass(frozen=True)
class Variety:
    """How crops differ from their images, besides being turned and flipped. A training plan has the same fields."""

    plain: bool = False
    zoom: float = 1.0
    augment: float = 0.0
    synthesis: float = 0.0


class Batch(NamedTuple):
    pixels: Tensor
    """[crops, bands, size, size], from 0 to 1."""
    valid: Tensor
    """[crops, 1, size, size]"""
    allowed: Tensor
    """[crops, size, size, classes]: what each pixel may be. All true where nothing is known."""

    def to(self, place: torch.device) -> "Batch":
        return Batch(*(each.to(place, non_blocking=place.type == "cuda") for each in self))

    def as_input(self, pixels: Tensor, card: ModelCard) -> Tensor:
        """These crops' `pixels`, perhaps varied, as that model takes them. No-data is the mean colour."""
        mean, std = (pixels.new_tensor(each)[:, None, None] / 255 for each in (card.mean, card.std))
        return (pixels - mean) * (self.valid / std)


class _Source:
    def __init__(self, split: Split, card: ModelCard, favour: Mapping[str, float]) -> None:
        self.samples, self.meanings = split.samples, split.scheme.meanings
        self.areas = np.array([math.prod(sample.shape) for sample in split.samples], float)
        allowed = split.scheme.allowed(card.classes)
        # One more row, which allows everything, stands for no-data.
        self.allowed = np.vstack([allowed, np.ones_like(allowed[:1])])
        listed = allowed[list(split.scheme.meanings)]
        self.exact = listed & (listed.sum(1, keepdims=True) == 1)
        if not any((sample.label_counts @ self.exact).any() for sample in self.samples):
            self.exact = listed & ~listed.all(1, keepdims=True)
        self.counts = np.array([sample.label_counts.sum((0, 1)) @ self.exact for sample in self.samples], float)
        if not self.counts.any():
            raise Refusal(f"{split.name} has no labelled pixels of the model's classes. Check its classes.json.")
        factors = [favour.get(name_key(f"{split.name}/{each.name}"), 1) for each in card.classes]
        self.class_weights = np.minimum(self.counts.sum(0), PLENTY) ** 0.5 * factors
        self.image_weights = np.ones(len(self.samples))
        for pattern, factor in favour.items():
            self.image_weights[_images_like(pattern, split)] *= factor

    def anywhere(self, rng: np.random.Generator) -> tuple[Sample, NDArray[np.float64]]:
        sample = self.samples[_choose(rng, self.areas)]
        return sample, rng.random(2) * sample.shape

    def aim(self, rng: np.random.Generator) -> tuple[Sample, NDArray[np.float64]]:
        """A class, an image that has it, and a point (row, column) near it."""
        target = _choose(rng, self.class_weights)
        sample = self.samples[_choose(rng, self.counts[:, target] ** 0.8 * self.image_weights)]
        cells = sample.label_counts @ self.exact[:, target]
        cell = np.unravel_index(_choose(rng, cells.ravel() ** 0.5), cells.shape)
        return sample, (np.array(cell) + rng.random(2)) * COUNTING_CELL


class CropSampler:
    def __init__(
        self,
        splits: Sequence[Split],
        shares: Sequence[float],
        favour: Mapping[str, float],
        card: ModelCard,
        size: int,
        seed: int,
        variety: Variety,
    ) -> None:
        """`favour` says how many times more often to aim at a DATASET/CLASS, or at the images DATASET/PATTERN."""
        classes = {name_key(f"{split.name}/{each.name}") for split in splits for each in card.classes}
        for name in favour.keys() - classes:
            if not any(_images_like(name, split) for split in splits):
                raise Refusal(
                    f"There is no '{name}' to favour. After a dataset's folder, name a class or images, "
                    "as in DATASET/water or DATASET/city_*."
                )
        self.sources = [_Source(split, card, favour) for split in splits]
        self.shares, self.card, self.size, self.variety = np.array(shares), card, size, variety
        self.rng = np.random.default_rng(seed)
        self.painter = Painter(variety.synthesis, under_trees=card.task == "roads")
        self.cache: dict[object, tuple[Patch, NDArray[np.uint8]]] = {}
        self.cache_room = CACHE_SHARE * psutil.virtual_memory().total

    def batch(self, count: int) -> Batch:
        return Batch(*map(torch.stack, zip(*(self._crop() for _ in range(count)), strict=True)))

    def _crop(self) -> tuple[Tensor, Tensor, Tensor]:
        source = self.sources[_choose(self.rng, self.shares)]
        sample, centre = source.anywhere(self.rng) if self.variety.plain else source.aim(self.rng)
        to_image = self._crop_axes(sample)
        radius = np.abs(to_image).sum(1) * self.size / 2
        shape = np.array(sample.shape)
        inset = np.minimum(np.linalg.norm(to_image, axis=1) * self.size / 2, shape / 2)
        centre = centre.clip(inset, shape - inset).round()
        start, stop = np.maximum(centre - radius, 0).astype(int), np.minimum(np.ceil(centre + radius), shape)
        window = Window.from_slices(*zip(start, stop.astype(int), strict=True))
        patch, labels = self._read(sample, window)

        steps = torch.arange(self.size) - (self.size - 1) / 2
        axes, middle = (torch.tensor(each * 2).float() for each in (to_image, centre - start))
        extent = torch.tensor(labels.shape)
        grid = (steps[:, None, None] * axes[:, 0] + steps[None, :, None] * axes[:, 1] + middle) / extent - 1
        grid = grid.flip(-1)[None]
        pixels, scale = torch.from_numpy(patch.pixels)[None], math.hypot(*to_image[0])
        if scale > 1.4:  # or fine detail would alias
            reduced = [math.ceil(side * 1.2 / scale) for side in labels.shape]
            pixels = F.interpolate(pixels, reduced, mode="bilinear", antialias=True)
        beyond = "reflection" if not self.variety.plain and self.rng.random() < MIRRORED_SHARE else "zeros"
        pixels = F.grid_sample(pixels / 255, grid, "bilinear", "reflection", False)[0]
        codes = torch.from_numpy(np.where(patch.valid, labels + np.float32(1), np.float32(0)))
        codes = F.grid_sample(codes[None, None], grid, "nearest", beyond, False)[0].long() - 1
        if self.painter.strength and len(pixels) == 3:
            metres = scale * (sample.pixel_size_m or self.card.pixel_size_m[1])
            self.painter.paint(Canvas(pixels, codes[0], source.meanings, metres), self.rng)
        pixels[:3] = degraded(pixels[:3], self.variety.augment, scale > 0.9, self.rng)
        return pixels, codes >= 0, torch.from_numpy(source.allowed.take(codes[0].numpy(), 0))

    def _crop_axes(self, sample: Sample) -> NDArray[np.float64]:
        """The matrix from a step in the crop to a step in the image."""
        finest, coarsest = self.card.pixel_size_m
        native = sample.pixel_size_m or coarsest
        scale, angle = min(max(native, finest), coarsest) / native, int(self.rng.integers(4)) * math.pi / 2
        if self.variety.plain:
            return np.diag(self.rng.choice([-scale, scale], 2))
        # Some crops keep their pixels exactly, because resampling softens them and predictions see sharp ones.
        if self.rng.random() > 0.35:
            if self.rng.random() < 0.75:
                finest = min(max(finest, native / MAX_ENLARGEMENT), coarsest)
                scale = finest * (coarsest / finest) ** self.rng.random() / native
            scale *= self.variety.zoom ** self.rng.uniform(-1, 1)
            angle = self.rng.uniform(0, 2 * math.pi)
        cos, sin = math.cos(angle), math.sin(angle)
        return (np.array([[cos, -sin], [sin, cos]]) * [1, self.rng.choice([-1, 1])] * scale).round(9)

    def _read(self, sample: Sample, window: Window) -> tuple[Patch, NDArray[np.uint8]]:
        if sample.image not in self.cache:
            size = math.prod(sample.shape) * (len(self.card.bands) + 2)
            if size > self.cache_room:
                return sample.read(window)
            self.cache_room -= size
            self.cache[sample.image] = sample.read()
        patch, labels = self.cache[sample.image]
        rows, columns = window.toslices()
        return Patch(patch.pixels[:, rows, columns], patch.valid[rows, columns]), labels[rows, columns]


def _images_like(pattern: str, split: Split) -> list[int]:
    names = (name_key(f"{split.name}/{sample.name}") for sample in split.samples)
    return [index for index, name in enumerate(names) if fnmatchcase(name, pattern)]


def _choose(rng: np.random.Generator, weights: NDArray[np.floating]) -> int:
    return int(rng.choice(len(weights), p=weights / weights.sum()))
