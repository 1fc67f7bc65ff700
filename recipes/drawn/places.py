"""Suburbs, villages, towns, cities, works and open country."""

import math

import numpy as np
from numpy.typing import NDArray

from recipes.drawn import ground, streets
from recipes.drawn.buildings import Quarter, settle
from recipes.drawn.scene import SIDE_M, Scene, heading
from recipes.drawn.textures import Textures
from recipes.labels import Sets

KINDS = {"suburb": 0.27, "village": 0.3, "town": 0.12, "city": 0.06, "works": 0.08, "country": 0.17}


def draw(textures: Textures, seed: int) -> tuple[NDArray[np.uint8], Sets]:
    """A picture, [rows, columns, 3], and its labels."""
    rng = np.random.default_rng(seed)
    scene, kind = Scene(textures, rng), rng.choice(list(KINDS), p=list(KINDS.values()))
    land, quarter, rural = ground.Land.of(scene), Quarter.of(scene, kind), kind in ("village", "country")
    ground.lay_ground(scene, land)
    if rural and scene.chance(0.7):
        ground.lay_fields(scene, land, rng.uniform(0.4, 1.2))
    if scene.chance(0.25 if rural else 0.08):
        ground.lay_water(scene, land)
    if rural and scene.chance(0.5):
        streets.tread_paths(scene, land)
    if rural and scene.chance(0.85):
        plan = streets.plan_lanes(
            scene, rng.uniform(3.5, 6.5), int(rng.integers(1, 7 if kind == "village" else 4)), 0.45
        )
    else:
        width = rng.uniform(*{"suburb": (6.5, 12), "works": (7, 13), "city": (8, 14)}.get(kind, (4, 9)))
        block = width + max(2 * quarter.side + rng.uniform(22, 45), 1.6 * quarter.rows * (quarter.side + quarter.gap))
        plan = streets.plan_grid(scene, width, block, rng.choice([0, 1]) if rural or kind == "town" else 1)
    streets.pave(scene, land, plan, 0 if rural else rng.choice([0, 1.5, 2, 3.2]))
    settle(scene, land, plan, quarter)
    streets.drive(scene, plan, rng.uniform(0, 0.01 if rural else 0.12))
    leafy = rng.beta(0.9, 1.3) * (0.25 + land.green)
    if scene.chance(0.7 if rural else 0.3):
        ground.plant_woods(scene, land, leafy * (1 if rural else 0.5))
    ground.plant_trees(scene, land, rng.random((int(40 + 900 * leafy**1.5), 2)) * SIDE_M)
    ground.plant_trees(scene, land, _avenues(scene, [each for each in plan if scene.chance(leafy)]))
    return scene.photograph(), scene.sets


def _avenues(scene: Scene, lined: list[streets.Street]) -> NDArray[np.float64]:
    rng = scene.rng
    places = [
        place + heading(angle + math.pi / 2) * rng.choice([-1, 1]) * (each.width / 2 + rng.uniform(1, 4.5))
        for each in lined
        for place, angle in each.stations(rng.uniform(0, each.line.length, int(each.line.length / rng.uniform(3, 12))))
    ]
    return np.reshape(places, (-1, 2))
