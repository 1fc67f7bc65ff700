"""Roads, paths and the cars on them."""

import math
from dataclasses import dataclass

import numpy as np
import shapely
from numpy.typing import NDArray
from scipy import ndimage

from recipes.drawn.ground import PAVINGS, Land
from recipes.drawn.scene import SIDE_M, Scene, heading
from recipes.labels import BARE, PAVED, ROAD

TARMACS = (
    (70, 72, 78),
    (95, 96, 100),
    (125, 124, 124),
    (150, 148, 145),
    (55, 58, 66),
    (175, 172, 165),
    (110, 104, 102),
)
PAINTS = ((235, 235, 235), (225, 228, 232), (30, 32, 38), (45, 48, 55), (150, 155, 160), (150, 40, 40), (50, 70, 120))
STEP_M = 6


@dataclass(frozen=True)
class Street:
    line: shapely.LineString
    width: float
    sealed: bool

    def stations(self, distances: NDArray[np.float64]) -> list[tuple[NDArray[np.float64], float]]:
        """The place and the direction at each distance, within sight."""
        places, ahead = (
            shapely.get_coordinates(shapely.line_interpolate_point(self.line, distances + more)) for more in (0, 0.5)
        )
        angles = np.arctan2(*(ahead - places).T[::-1])
        seen = np.abs(places - SIDE_M / 2).max(1) < SIDE_M / 2 + 25
        return list(zip(places[seen], angles[seen].tolist(), strict=True))


def plan_grid(scene: Scene, width: float, block: float, sealed: float) -> list[Street]:
    rng, streets = scene.rng, []
    angle, bend, phase = rng.uniform(0, math.pi), rng.choice([0, 0, 8, 22]), rng.uniform(0, 7, 2)
    axes = np.array([heading(angle), heading(angle + math.pi / 2)])
    offsets = [np.cumsum(rng.uniform(0.8, 1.25, 14) * each) - 230 for each in (block, block * rng.uniform(1.2, 2.8))]
    for axis in (0, 1):
        for offset in offsets[axis][offsets[axis] < 190]:
            start, stop = np.sort(rng.choice(offsets[1 - axis][:5], 2, replace=False))
            along = np.linspace(*((start, stop) if scene.chance(0.3) else (-200, 200)), 50)
            points = np.stack([np.full_like(along, offset), along], 1)[:, :: 1 - 2 * axis]
            points = (points + bend * np.sin(points[:, ::-1] / 70 + phase)) @ axes + SIDE_M / 2
            wide = width * (rng.uniform(1.3, 2.1) if scene.chance(0.15) else rng.uniform(0.85, 1.1))
            streets.append(Street(shapely.LineString(points), wide, scene.chance(sealed)))
    return streets


def plan_lanes(scene: Scene, width: float, count: int, sealed: float) -> list[Street]:
    """One road that crosses the scene, and others that branch off."""
    rng, streets = scene.rng, list[Street]()
    angle, winding = rng.uniform(0, 7), rng.uniform(0, 0.4) ** 2 * 1.5
    start, steps = rng.uniform(0.2, 0.8, 2) * SIDE_M - heading(angle) * 190, 70
    for _ in range(count):
        turns = ndimage.gaussian_filter1d(rng.normal(0, winding, steps), 2) + rng.normal(0, 0.6, steps) * (
            rng.random(steps) < 0.02
        )
        angles = angle + (np.cumsum(turns) - (0 if streets else np.cumsum(turns)[:32].mean()))
        points = np.vstack([start, start + np.cumsum(np.stack([np.cos(angles), np.sin(angles)], 1) * STEP_M, 0)])
        wide = max(2.8, width * (rng.uniform(0.6, 1) if streets else rng.uniform(1, 1.5)))
        streets.append(Street(shapely.LineString(points), wide, scene.chance(sealed / (1 + bool(streets)))))
        parent = streets[rng.integers(len(streets))]
        if places := parent.stations(rng.uniform(0, parent.line.length - 1, 8)):
            start, angle = places[0][0], places[0][1] + rng.choice([-1, 1]) * rng.normal(math.pi / 2, 0.3)
            steps = int(rng.integers(10, 60))
    return streets


def pave(scene: Scene, land: Land, streets: list[Street], pavement: float) -> None:
    """`pavement` is the width of the footway beside a sealed road."""
    rng, whole = scene.rng, scene.whole
    for sealed in (False, True):
        chosen = [each for each in streets if each.sealed == sealed]
        if not chosen:
            continue
        shape = shapely.union_all([each.line.buffer(each.width / 2 + 3, 4) for each in chosen]).buffer(-3, 4)
        road, verge = (
            scene.mask(shape),
            scene.mask(shape.buffer(pavement if sealed and pavement else rng.uniform(0.3, 2))),
        )
        if sealed:
            gap = scene.mask(shape.buffer(pavement - 1.5)) if pavement > 2.4 else road
            if pavement or scene.chance(0.6):
                land.cover(scene, whole, verge & ~gap & (scene.sets != ROAD), PAVED if pavement else BARE)
            tarmac = scene.texture(whole, road, PAVED, scene.colour(TARMACS), rng.uniform(0.2, 0.8))
            scene.paint(whole, road, tarmac * (1 + rng.uniform(0, 0.07) * scene.noise(whole, 60)[road, None]), ROAD)
            _mark(scene, chosen)
        else:
            opacity = ndimage.gaussian_filter(road.astype(np.float32), rng.uniform(0.8, 2.5))[verge]
            opacity = (opacity * (1.3 + 0.3 * scene.noise(whole, 14)[verge]) - 0.15).clip(0, 1) * rng.uniform(0.6, 1)
            if scene.chance(0.3):  # grass between the ruts
                opacity *= (
                    1 - 0.5 * scene.mask(shapely.MultiLineString([each.line for each in chosen]).buffer(0.4))[verge]
                )
            dust = (land.earth + scene.colour(PAVINGS[:3]) * (mix := rng.uniform(0, 1))) / (1 + mix)
            dust *= max(1, rng.uniform(1.15, 1.7) * scene.colours[verge].mean() / dust.mean()) if verge.any() else 1
            colours = scene.texture(whole, verge, BARE, dust, 0.4)
            scene.colours[verge] += (colours - scene.colours[verge]) * opacity[:, None]
            scene.sets[road] = ROAD
        scene.taken |= verge


def tread_paths(scene: Scene, land: Land) -> None:
    """Too narrow for a car."""
    paths = shapely.MultiLineString([each.line for each in plan_lanes(scene, 0, int(scene.rng.integers(1, 6)), 0)])
    trodden = scene.mask(paths.buffer(scene.rng.uniform(0.25, 0.55), 1)) & ~scene.taken
    scene.colours[trodden] += (land.earth * 1.2 - scene.colours[trodden]) * scene.rng.uniform(0.3, 0.8)


def drive(scene: Scene, streets: list[Street], per_metre: float) -> None:
    for street in streets:
        for place, angle in street.stations(
            scene.rng.uniform(0, street.line.length, int(street.line.length * per_metre))
        ):
            aside = (street.width / 2 - 1.1) * scene.rng.choice([-1, -1, -0.4, 0.4, 1, 1])
            park(scene, place + heading(angle + math.pi / 2) * aside, angle, scene.chance(0.05))


def park(scene: Scene, place: NDArray[np.float64], angle: float, lorry: bool = False) -> None:
    spot = scene.spot(place, angle, 7 if lorry else 3)
    body = spot.depth(*((scene.rng.uniform(7, 13), 2.5) if lorry else (4.4, 1.8))) > 0
    body &= scene.heights[spot.box] == 0
    glass = (np.abs(np.abs(spot.along[body, None] + 0.3) - 1.05) < 0.3) & (not lorry)
    scene.paint(spot, body, np.where(glass, np.float32(0.15), scene.colour(PAINTS)), height=3 if lorry else 1.3)


def _mark(scene: Scene, streets: list[Street]) -> None:
    lines = []
    for street in (each for each in streets if each.width > 6 and scene.chance(each.width / 16)):
        lanes = max(2, round(street.width / 3.6))
        lines += [street.line.offset_curve((lane / lanes - 0.5) * (street.width - 1)) for lane in range(lanes + 1)]
    painted = scene.mask(shapely.GeometryCollection(lines)) & (scene.sets == ROAD)
    painted &= np.sin((scene.whole.along + 0.6 * scene.whole.across) / 1.3) < scene.rng.uniform(0, 2)
    scene.colours[painted] += scene.rng.uniform(0.05, 0.35)
