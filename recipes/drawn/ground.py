"""Open ground, fields, water and trees."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from engine.datasets.synthesis import SOILS, WATERS
from recipes.drawn.scene import SIDE, SIDE_M, Mask, Scene, Spot, heading
from recipes.drawn.textures import METRES, Colours
from recipes.labels import BARE, BUILDING, LOW, PAVED, ROAD, TREE, WATER

GRASSES = ((95, 120, 70), (70, 105, 60), (120, 135, 85), (105, 115, 85), (60, 95, 70), (125, 130, 90), (85, 125, 75))
LEAVES = ((50, 75, 45), (40, 65, 45), (65, 90, 50), (55, 70, 55), (80, 100, 55), (35, 55, 40), (70, 80, 55))
EARTHS = (*SOILS, (125, 105, 85), (110, 100, 95), (145, 125, 100), (150, 115, 75), (95, 80, 70))
PAVINGS = ((175, 172, 165), (150, 148, 145), (195, 188, 175), (110, 110, 112), (80, 82, 88), (160, 145, 135))


@dataclass(frozen=True)
class Land:
    """The colours of one place."""

    green: float
    """The share of its open ground that is."""
    grass: Colours
    earth: Colours
    leaves: Colours

    @staticmethod
    def of(scene: Scene) -> "Land":
        return Land(scene.rng.beta(0.8, 0.7), *(scene.colour(each) for each in (GRASSES, EARTHS, LEAVES)))

    def cover(self, scene: Scene, spot: Spot, where: Mask, label: np.uint8, spread: float = 0.12) -> None:
        rng = scene.rng
        base = {LOW: self.grass, BARE: self.earth, PAVED: scene.colour(PAVINGS)}[label]
        colour = np.float32(base * rng.lognormal(0, spread) * rng.lognormal(0, spread / 3, 3))
        colours = scene.texture(spot, where, label, colour, rng.uniform(0.6, 1.5))  # type: ignore[arg-type]
        scene.paint(spot, where, colours * (1 + 0.05 * scene.noise(spot, 60)[where, None]), label)

    def open_ground(self, scene: Scene) -> np.uint8:
        return LOW if scene.chance(self.green) else BARE


def lay_ground(scene: Scene, land: Land) -> None:
    whole = scene.whole
    land.cover(scene, whole, ~scene.taken, BARE)
    earth = scene.colours.copy()
    lushness = _ragged(scene) + 4 * (land.green - 0.5)
    grown = lushness > -0.5
    land.cover(scene, whole, grown, LOW)
    scene.colours += (earth - scene.colours) * (0.5 - lushness).clip(0, 1)[..., None]
    scene.sets[grown & (lushness < 0.25)] = LOW | BARE


def lay_fields(scene: Scene, land: Land, share: float) -> None:
    """Their baulks, ditches and furrows are the lines that are not roads."""
    rng, angle = scene.rng, scene.rng.uniform(0, math.pi)
    edge, edge_colour = rng.uniform(0, 0.8), [land.earth * 1.15, land.grass * 0.7, land.leaves][rng.integers(3)]
    smallest, parcels = rng.uniform(18, 90), [(np.full(2, SIDE_M / 2), np.full(2, 1.45 * SIDE_M))]
    while parcels:
        centre, sides = parcels.pop()
        if np.abs(centre - SIDE_M / 2).max() > (SIDE_M + math.hypot(*sides)) / 2:
            continue
        if math.sqrt(sides.prod()) > smallest * rng.uniform(1, 2):
            axis, part = int(np.argmax(sides * rng.lognormal(0, 0.7, 2))), rng.uniform(0.3, 0.7)
            for kept, shift in ((part, (part - 1) / 2), (1 - part, part / 2)):
                moved = centre + heading(angle + axis * math.pi / 2) * sides[axis] * shift
                parcels.append((moved, sides * np.where(np.arange(2) == axis, kept, 1)))
        elif scene.chance(share):
            spot = scene.spot(centre, angle + rng.normal(0, 0.015), math.hypot(*sides) / 2)
            depth = spot.depth(*sides) + 0.2 * scene.noise(spot, 14)
            land.cover(scene, spot, depth > 0, land.open_ground(scene), 0.2)
            if scene.chance(0.6):
                rows = (spot.across if sides[0] > sides[1] else spot.along)[depth > 0] / rng.uniform(0.15, 0.8)
                furrows = np.sin(rows) * (1 + 0.6 * scene.noise(spot, 14)[depth > 0]) + 0.4 * np.sin(rows / 7)
                scene.colours[spot.box][depth > 0] *= 1 + rng.uniform(0, 0.4) ** 2 * furrows[:, None]
            baulk = (depth > 0) & (depth < edge)
            scene.paint(spot, baulk, edge_colour * (1 + 0.2 * scene.noise(spot, 4)[baulk, None]), LOW | BARE)


def lay_water(scene: Scene, land: Land) -> None:
    rng, whole = scene.rng, scene.whole
    if scene.chance(0.6):
        bends = rng.uniform(0, 25) * np.sin(whole.along / rng.uniform(25, 70) + rng.uniform(0, 7))
        depth = 4 * 10 ** rng.random() - np.abs(whole.across + bends + rng.uniform(-100, 100))
    else:
        depth = scene.spot(rng.random(2) * SIDE_M, rng.uniform(0, 3), 2 * SIDE_M).depth(*rng.uniform(20, 130, 2))
    depth = depth + rng.uniform(0.2, 3) * _ragged(scene)
    land.cover(scene, whole, depth > -rng.uniform(0, 4), land.open_ground(scene))
    colour = scene.colour(WATERS) if scene.chance(0.7) else None
    scene.paint(whole, depth > 0, scene.texture(whole, depth > 0, WATER, colour, 0.6), WATER)
    scene.taken |= depth > -2


def plant_woods(scene: Scene, land: Land, share: float) -> None:
    whole, rng = scene.whole, scene.rng
    woods = (_ragged(scene) + 0.35 * scene.noise(whole, 14) > 1.6 - 3.6 * share) & ~scene.taken
    if woods.any():
        colours = scene.texture(whole, woods, TREE, land.leaves if scene.chance(0.6) else None)
        scene.paint(whole, woods, colours, TREE, rng.uniform(4, 9) + 0.9 * scene.noise(whole, 14)[woods])


def plant_trees(scene: Scene, land: Land, places: NDArray[np.float64]) -> None:
    """Crowns may hang over a road or a roof, which is then still there."""
    rng, whole = scene.rng, scene.whole
    foliage = scene.texture(whole, np.ones((SIDE, SIDE), bool), TREE, land.leaves, 0.7).reshape(SIDE, SIDE, 3)
    usual, palms = rng.uniform(1.6, 5), rng.choice([0, 0, 0.15, 0.6])
    for place in places[((places > 1) & (places < SIDE_M - 1)).all(1)]:
        if scene.taken[tuple((place / METRES).astype(int))]:
            continue
        radius = min(usual * rng.lognormal(0, 0.4), 10)
        spot = scene.spot(place, rng.uniform(0, 7), radius * 1.3)
        reach = np.hypot(spot.along * rng.uniform(0.85, 1.2), spot.across) / radius
        if radius < 4.5 and scene.chance(palms):
            reach *= 1.25 + 0.4 * np.sin(np.arctan2(spot.along, spot.across) * rng.integers(8, 14))
        dome = 1 - reach**2 + 0.2 * scene.noise(spot, 4) + 0.2 * scene.noise(spot, 14)
        surface = radius * (1.5 + 0.7 * dome)
        crown = (dome > 0) & (surface > scene.heights[spot.box])
        tint = rng.lognormal(0.08, 0.16) * rng.lognormal(0, 0.05, 3)
        colours = foliage[spot.box][crown] * (0.4 + 0.85 * scene.lit(surface)[crown, None]) * tint
        under = scene.sets[spot.box][crown]
        scene.paint(spot, crown, colours, height=surface[crown])
        kind = TREE if radius > 1.3 else TREE | LOW
        scene.sets[spot.box][crown] = kind | under & ROAD | under & BUILDING * (dome[crown] < 0.5)


def _ragged(scene: Scene) -> NDArray[np.float32]:
    whole = scene.whole
    swell = np.sin(whole.along / scene.rng.uniform(20, 60) + scene.rng.uniform(0, 7)) * np.sin(whole.across / 35)
    return swell + 0.7 * scene.noise(whole, 60) + 0.25 * scene.noise(whole, 14) + 0.1 * scene.noise(whole, 4)
