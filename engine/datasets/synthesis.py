"""Cases that labelled imagery lacks, painted into crops: dirt roads, muddy water, and roofs in open country."""

import math
from collections import deque
from collections.abc import Collection, Mapping
from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import NDArray
from scipy import ndimage
from torch import Tensor

SOILS = ((205, 185, 150), (190, 160, 125), (175, 115, 80), (200, 145, 105), (170, 155, 140), (215, 205, 190),
         (150, 125, 105), (160, 158, 150))  # fmt: skip
WATERS = ((150, 125, 90), (125, 110, 85), (170, 150, 120), (105, 110, 80), (70, 95, 70), (90, 125, 105), (45, 65, 55),
          (110, 135, 130), (60, 90, 105), (135, 140, 115), (30, 42, 45), (85, 85, 70))  # fmt: skip
ROOFS = ((150, 85, 60), (115, 80, 65), (185, 110, 85), (70, 115, 175), (225, 228, 230), (165, 170, 175), (65, 68, 75),
         (120, 120, 122), (170, 60, 55), (90, 135, 120), (175, 160, 140))  # fmt: skip
COUNTRY = ("low vegetation", "tree", "vegetation", "bare", "land")


@dataclass(frozen=True)
class Canvas:
    """A crop, which is changed in place."""

    pixels: Tensor
    """[3, size, size], from 0 to 1."""
    labels: Tensor
    """[size, size] of the dataset's values, and -1 for no-data."""
    meanings: Mapping[int, frozenset[str]]
    metres: float

    def surely(self, *names: str) -> Tensor:
        return self._where([value for value, each in self.meanings.items() if each and each <= set(names)])

    def perhaps(self, name: str) -> Tensor:
        return self._where([value for value, each in self.meanings.items() if not each or name in each])

    def paint(self, colours: Tensor, opacity: Tensor) -> None:
        self.pixels.lerp_(colours, opacity).clamp_(0, 1)

    def label(self, where: Tensor, name: str) -> None:
        self.labels[where & (self.labels >= 0)] = next(value for value, each in self.meanings.items() if each == {name})

    def knows(self, name: str) -> bool:
        return {name} in self.meanings.values()

    def _where(self, values: list[int]) -> Tensor:
        table = np.zeros(257, bool)
        table[values] = True
        return torch.from_numpy(table[self.labels.numpy()])


class Painter:
    def __init__(self, strength: float, *, under_trees: bool) -> None:
        """`under_trees` is for a model that should follow a road where crowns hide it."""
        self.strength, self.under_trees = strength, under_trees
        self.woods: Tensor | None = None
        """The last crop that was all trees."""
        self.roofs: deque[tuple[Tensor, NDArray[np.bool_]]] = deque(maxlen=400)
        """Cut from recent crops, with a margin."""

    def paint(self, canvas: Canvas, rng: np.random.Generator) -> None:
        def sometimes(chance: float) -> bool:
            return rng.random() < chance * self.strength

        for name, colours, margin, chance in (
            ("road", SOILS, 1, 0.3),
            ("water", WATERS, 4, 0.55),
            ("building", ROOFS, 0, 0.15),
        ):
            if sometimes(chance):
                _recolour(canvas, name, _colour(colours, rng), margin, rng)
        if sometimes(0.5):
            self._collect_roofs(canvas, rng)
        if self.under_trees and canvas.surely("tree").float().mean() > 0.75:
            self.woods = canvas.pixels.clone()
        elif self.woods is not None and sometimes(0.25):
            _overhang(canvas, self.woods, rng)
        if sometimes(0.12):
            _cast_shadows(canvas, rng)
        if sometimes(0.08):
            _leave_blank(canvas, rng)
            return
        country = canvas.surely(*COUNTRY)
        if country.float().mean() < 0.5:
            return
        if sometimes(0.25):
            _smooth_fields(canvas, rng)
        if sometimes(0.25):
            _plough(canvas, rng)
        if canvas.knows("water") and sometimes(0.14):
            country &= ~_flood(canvas, rng)
        for _ in range(rng.integers(1, 4) if canvas.knows("road") and sometimes(0.4) else 0):
            country &= ~_lay_track(canvas, rng)
        for _ in range(rng.integers(1, 5) if sometimes(0.2) else 0):
            _edge_field(canvas, country, rng)
        if self.roofs and canvas.knows("building") and sometimes(0.3):
            self._build_village(canvas, country.numpy(), rng)

    def _collect_roofs(self, canvas: Canvas, rng: np.random.Generator) -> None:
        roofs = canvas.surely("building")
        if not roofs.any():
            return
        numbered, count = ndimage.label(roofs.numpy())
        boxes, vague = ndimage.find_objects(numbered), (canvas.perhaps("building") & ~roofs).numpy()
        for index in rng.permutation(count)[:4]:
            box = tuple(slice(max(each.start - 2, 0), each.stop + 2) for each in boxes[index])
            mask = numbered[box] == index + 1
            whole = not (mask[[0, -1]].any() or mask[:, [0, -1]].any() or vague[box].any())
            if whole and 12 < mask.sum() * canvas.metres**2 < 600 and max(mask.shape) < 64:
                self.roofs.append((canvas.pixels[:, box[0], box[1]].clone(), mask))

    def _build_village(self, canvas: Canvas, free: NDArray[np.bool_], rng: np.random.Generator) -> None:
        size, sun = len(free), rng.uniform(-2, 2, 2) / canvas.metres
        centre, spread = rng.random(2) * size, rng.uniform(0.1, 0.5) * size
        for _ in range(rng.integers(2, 30)):
            pixels, mask = self.roofs[rng.integers(len(self.roofs))]
            top, left = rng.normal(centre, spread).astype(int)
            box = slice(top, top + mask.shape[0]), slice(left, left + mask.shape[1])
            if min(top, left) < 0 or free[box].shape != mask.shape or not free[box][mask].all():
                continue
            part, roof = (
                Canvas(canvas.pixels[:, box[0], box[1]], canvas.labels[box], canvas.meanings, 0),
                torch.from_numpy(mask),
            )
            if rng.random() < 0.5:
                pixels = _tinted(pixels, roof, _colour(ROOFS, rng), rng.uniform(0.5, 1))
            shadow = torch.from_numpy(ndimage.shift(mask, sun, order=0)).float()
            part.paint(part.pixels * rng.uniform(0.35, 0.8), _soft(shadow))
            part.paint(pixels, (_soft(roof.float()) + roof) / 2)
            part.label(roof, "building")
            free[box] &= ~ndimage.binary_dilation(mask, iterations=2)


def _recolour(canvas: Canvas, name: str, colour: Tensor, margin: int, rng: np.random.Generator) -> None:
    sure = canvas.surely(name)
    if sure.any():
        reached = torch.from_numpy(ndimage.maximum_filter(sure.numpy(), 2 * margin + 1)) & canvas.perhaps(name)
        colours = _tinted(canvas.pixels, sure, colour, rng.uniform(0.4, 1))
        canvas.paint(colours, _soft(reached.float()) * rng.uniform(0.6, 1))


def _lay_track(canvas: Canvas, rng: np.random.Generator) -> Tensor:
    size = len(canvas.labels)
    across, along = _curve(size, rng.uniform(0, 0.5), rng)
    half_width = rng.uniform(1.6, 3.8) / canvas.metres * (1 + 0.15 * _noise(size, 20, rng))
    inside = half_width - across.abs()
    road = inside > 0
    # A track through woods is a cutting, but a lone crown hangs over it.
    if (road & ~canvas.surely(*COUNTRY, "road")).sum() > 0.03 * road.sum() or not road.any():
        return torch.zeros_like(road)
    hidden = canvas.surely("tree") & (_noise(size, 12, rng) > 0.4)
    ruts = (across.abs() < half_width / 4) * rng.choice([0, 0, 0.4])
    opacity = (inside / rng.uniform(1, 2.5) + 0.5).clamp(0, 1) * (1 - _soft(hidden.float())) * (1 - ruts)
    opacity *= (rng.uniform(0.5, 1) + 0.15 * (along / rng.uniform(8, 40)).sin()).clamp(0, 1)
    ground = canvas.pixels[:, road].mean()
    colour = _colour(SOILS, rng)
    colour *= (ground + rng.uniform(0.1, 0.35)) / colour.mean() if rng.random() < 0.85 else 0.6 * ground / colour.mean()
    canvas.paint(colour + 0.025 * _noise(size, 3, rng) + 0.03 * _noise(size, 14, rng), opacity)
    canvas.label(road, "road")
    return road


def _smooth_fields(canvas: Canvas, rng: np.random.Generator) -> None:
    """As a coarser sensor shows sand and crops, so that smoothness alone does not mean water."""
    fields, size = canvas.surely("low vegetation", "bare", "land"), len(canvas.labels)
    coarse = F.avg_pool2d(torch.cat([canvas.pixels * fields, fields[None]])[None], 16)
    coarse = F.interpolate(coarse, (size, size), mode="bilinear")[0]
    canvas.paint(coarse[:3] / coarse[3].clamp_min(1e-3), _soft(fields.float()) * fields * rng.uniform(0.4, 0.85))


def _plough(canvas: Canvas, rng: np.random.Generator) -> None:
    """Strips of furrows, which would otherwise pass for a motorway's lanes."""
    size = len(canvas.labels)
    across, along = _curve(size, 0, rng)
    strip = (across / (rng.uniform(12, 45) / canvas.metres)).floor().long() % 8
    shade, depth, spacing = torch.tensor(rng.uniform((-0.08, 0, 1.5), (0.1, 0.08, 5), (8, 3))).float().T[:, strip]
    furrows = depth * (across * 2 * math.pi / (spacing / canvas.metres).clamp_min(2.5)).sin()
    soil = _colour(SOILS, rng)
    soil *= canvas.pixels.mean() / soil.mean()
    ground = canvas.pixels.lerp(soil, rng.uniform(0, 0.7)) + shade + furrows * (1 + 0.5 * _noise(size, 12, rng))
    field = canvas.surely("low vegetation", "bare", "land") & (along.abs() < rng.uniform(0.2, 0.8) * size)
    canvas.paint(ground, _soft(field.float()))


def _edge_field(canvas: Canvas, country: Tensor, rng: np.random.Generator) -> None:
    """A baulk or a ditch between fields, which is too narrow to be a road."""
    across = _curve(len(country), rng.uniform(0, 0.1), rng)[0]
    line = (rng.uniform(0.3, 0.7) / canvas.metres + 0.5 - across.abs()).clamp(0, 1) * country
    canvas.paint(canvas.pixels * rng.uniform(0.8, 1.2), _soft(((across > 0) & country).float()))
    canvas.paint(canvas.pixels + rng.uniform(-0.15, 0.2), line)


def _overhang(canvas: Canvas, woods: Tensor, rng: np.random.Generator) -> None:
    size = len(canvas.labels)
    crowns = _noise(size, max(2, round(rng.uniform(7, 14) / canvas.metres)), rng) + 0.25 * _noise(size, 3, rng)
    crowns = _soft(((crowns > rng.uniform(0.1, 0.7)) & ~canvas.surely("building")).float())
    canvas.paint(
        canvas.pixels * 0.45, crowns.roll((rng.uniform(-4, 4, 2) / canvas.metres).astype(int).tolist(), (0, 1))
    )
    canvas.paint(woods, crowns)


def _cast_shadows(canvas: Canvas, rng: np.random.Generator) -> None:
    """Of tall buildings, which darken the ground and do not change it."""
    size = len(canvas.labels)
    across, along = _curve(size, 0, rng)
    shade = torch.zeros(size, size, dtype=torch.bool)
    for _ in range(rng.integers(1, 5)):
        (x, y), (wide, long) = rng.uniform(-0.5, 0.5, 2) * size, rng.uniform(6, 25, 2) / canvas.metres
        shade |= ((across - x).abs() < wide) & ((along - y).abs() < long)
    sky = torch.tensor([0.85, 1, rng.uniform(1, 1.4)])[:, None, None] * rng.uniform(0.25, 0.5)
    canvas.paint(canvas.pixels * sky, _soft((shade & ~canvas.surely("building")).float()))


def _leave_blank(canvas: Canvas, rng: np.random.Generator) -> None:
    """Black or white past the edge of a survey, which a server may not mark as no-data."""
    for unknown in [value for value, each in canvas.meanings.items() if not each][:1]:
        blank = _curve(len(canvas.labels), 0, rng)[0] > 0
        canvas.paint(torch.tensor(rng.choice([0.0, 0.0, 1.0])).float(), blank.float())
        canvas.labels[blank & (canvas.labels >= 0)] = unknown


def _flood(canvas: Canvas, rng: np.random.Generator) -> Tensor:
    """A river, lakes, or a grid of ponds between dykes."""
    size, kind = len(canvas.labels), rng.integers(3)
    across, along = _curve(size, rng.uniform(0, 0.8) * (kind < 2), rng)
    colour = _colour(WATERS, rng)
    if kind == 0:
        depth = 8 * 12 ** rng.random() / canvas.metres - across.abs() + 4 * _noise(size, 24, rng)
    elif kind == 1:
        depth = 50 * (_noise(size, 110, rng) + rng.uniform(-0.5, 0.6)) + 3 * _noise(size, 14, rng)
    else:
        sides = rng.uniform(25, 90, 2) / canvas.metres
        row, column = ((each / side).floor().long() % 8 for each, side in zip((across, along), sides, strict=True))
        to_dyke = [side / 2 - (each % side - side / 2).abs() for each, side in zip((across, along), sides, strict=True)]
        depth = torch.minimum(*to_dyke) - rng.uniform(1.5, 4) / canvas.metres + _noise(size, 10, rng)
        depth[torch.from_numpy(rng.random((8, 8)) < 0.25)[row, column]] = -9
        colour = (
            colour + torch.tensor(rng.normal(0, 0.025, (3, 8, 8)) + rng.normal(0, 0.05, (8, 8))).float()[:, row, column]
        )
    canvas.paint(_colour(SOILS, rng), (depth / rng.uniform(2, 8) + 1).clamp(0, 1) * rng.choice([0, 0.3, 0.6]))
    ripples = rng.uniform(0, 0.012) * _noise(size, rng.integers(1, 4), rng) + 0.015 * _noise(size, 70, rng)
    canvas.paint(colour + ripples, (depth / rng.uniform(1, 4) + 0.5).clamp(0, 1))
    canvas.label(depth > 0, "water")
    return depth > -2


def _curve(size: int, bendiness: float, rng: np.random.Generator) -> tuple[Tensor, Tensor]:
    """Each pixel's distance across a winding line, and along it."""
    angle, steps = rng.uniform(0, math.pi), torch.arange(size) - size / 2
    along = steps[:, None] * math.cos(angle) + steps * math.sin(angle)
    across = steps * math.cos(angle) - steps[:, None] * math.sin(angle) + rng.uniform(-0.4, 0.4) * size
    slope = torch.zeros(())
    for length in (rng.uniform(40, 120), rng.uniform(15, 40)):
        phase, steepest = along / length + rng.uniform(0, 2 * math.pi), bendiness * rng.uniform(0, length / 50)
        across, slope = across + steepest * length * phase.sin(), slope + steepest * phase.cos()
    return across / (1 + slope.square()).sqrt(), along


def _noise(size: int, grain: int | np.integer, rng: np.random.Generator) -> Tensor:
    cells = torch.from_numpy(rng.standard_normal((1, 1, *[size // grain + 2] * 2), np.float32))
    return F.interpolate(cells, (size, size), mode="bicubic" if grain > 30 else "bilinear")[0, 0]


def _colour(colours: Collection[tuple[int, int, int]], rng: np.random.Generator) -> Tensor:
    one, other = rng.choice(list(colours), 2) / 255
    return torch.tensor((one + (other - one) * rng.uniform(0, 0.4)) * rng.uniform(0.8, 1.15)).float()[:, None, None]


def _tinted(pixels: Tensor, where: Tensor, colour: Tensor, contrast: float) -> Tensor:
    return colour + (pixels - (pixels * where).sum((1, 2), True) / where.sum()) * contrast


def _soft(mask: Tensor) -> Tensor:
    padded = F.pad(mask[None], (1, 1, 1, 1), "replicate")[0]
    rows = padded[:-2] + 2 * padded[1:-1] + padded[2:]
    return (rows[:, :-2] + 2 * rows[:, 1:-1] + rows[:, 2:]) / 16
