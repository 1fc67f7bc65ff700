"""Buildings, each a few blocks under pitched or flat roofs, and the plots that they stand on."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from engine.datasets.synthesis import ROOFS
from recipes.drawn.ground import PAVINGS, Land
from recipes.drawn.scene import SIDE_M, Field, Mask, Palette, Scene, Spot, heading
from recipes.drawn.streets import Street, park
from recipes.drawn.textures import METRES, Colours
from recipes.labels import BARE, BUILDING, LOW, PAVED, WATER

TILES = ((150, 95, 75), (120, 85, 70), (175, 120, 95), (100, 90, 85), (135, 125, 115), (85, 85, 90), (60, 62, 68),
         (160, 145, 130), (110, 70, 62), (190, 165, 150), (95, 75, 55))  # fmt: skip
SHEETS = ((200, 205, 210), (165, 172, 180), (230, 232, 235), (130, 135, 140), (135, 95, 75), (105, 80, 65))
SLABS = ((185, 182, 175), (150, 148, 142), (215, 212, 205), (120, 118, 115), (85, 85, 88), (190, 175, 150))
RUST = np.array([0.45, 0.3, 0.22], np.float32)


@dataclass(frozen=True)
class Quarter:
    """How one place builds."""

    side: float
    """Of a usual building, in metres."""
    gap: float
    rows: int
    filled: float
    """The share of plots that are built on."""
    forms: tuple[float, float, float]
    """The shares of hipped, gabled and flat roofs."""
    palette: Palette
    storeys: float
    disorder: float
    """In radians."""
    yards: float
    walls: float
    drives: float
    lean: NDArray[np.float64]
    """How far a roof 1 m high is seen from its foot."""

    @staticmethod
    def of(scene: Scene, kind: str) -> "Quarter":
        rng = scene.rng
        side, gap, rows, filled, forms, storeys, disorder, yards, drives = {
            "suburb": ((10, 16), (2, 9), 1, (0.8, 1), (3, 2, 0.4), 1.6, 0.02, 0.9, 0.9),
            "village": ((5.5, 11), (3, 16), 3, (0.2, 0.8), (1, 2, 0.7), 1.2, 0.3, 0.55, 0.05),
            "town": ((6, 14), (0, 2), 4, (0.75, 1), (0.5, 1.5, 2), 3, 0.08, 0.5, 0.05),
            "city": ((16, 34), (0, 6), 2, (0.8, 1), (0.2, 0.4, 3), 7, 0.01, 0.9, 0.1),
            "works": ((18, 50), (6, 25), 2, (0.6, 1), (0.2, 1.5, 2), 3, 0.01, 0.9, 0.4),
            "country": ((6, 14), (4, 20), 2, (0.03, 0.2), (1, 2, 0.5), 1.2, 0.4, 0.6, 0.3),
        }[kind]
        materials = [TILES, SHEETS, SLABS, ROOFS][rng.choice(4, p=(0.7, 0.05, 0.05, 0.2) if kind == "suburb" else None)]
        return Quarter(
            rng.uniform(*side), rng.uniform(*gap), rows, rng.uniform(*filled), tuple(rng.dirichlet(forms)),
            [materials[each] for each in rng.integers(len(materials), size=rng.integers(1, 7))],
            rng.uniform(1, storeys), rng.uniform(0, disorder), yards, rng.choice([0, 0.3, 0.9]), drives,
            heading(rng.uniform(0, 7)) * rng.choice([0, 0, 0.1, 0.25]),
        )  # fmt: skip


def settle(scene: Scene, land: Land, streets: list[Street], quarter: Quarter) -> None:
    rng, plots = scene.rng, []
    setback, size = rng.uniform(1.5, 3 + quarter.gap) + 2 * quarter.drives, quarter.side
    for row in range(quarter.rows):
        for street, hand in ((each, hand) for each in streets for hand in (-1, 1)):
            fronts = size * rng.lognormal(0, 0.2 + quarter.disorder / 2, int(street.line.length / (size + quarter.gap)))
            distances = np.cumsum(fronts + quarter.gap) - fronts / 2
            for front, distance in zip(fronts, distances, strict=True):
                if distance > street.line.length - 1 or not scene.chance(quarter.filled / (1 + quarter.disorder * row)):
                    continue
                for place, angle in street.stations(np.array([distance])):
                    deep, away = size * rng.lognormal(0, 0.25), angle + hand * math.pi / 2
                    back = (
                        setback
                        + deep / 2
                        + row * (1.15 * size + quarter.gap)
                        + rng.normal(0, 0.4 + 9 * quarter.disorder)
                    )
                    centre, turned = (
                        place + heading(away) * (street.width / 2 + back),
                        away + rng.normal(0, quarter.disorder),
                    )
                    if np.abs(centre - SIDE_M / 2).max() < SIDE_M / 2 - 1 and _claim(
                        scene, centre, turned, deep, front
                    ):
                        plots.append((centre, turned, deep, front, back * (row == 0)))
    for plot in plots:
        _lay_yard(scene, land, quarter, *plot)
    for centre, angle, deep, front, _ in plots:
        _build(scene, quarter, centre, angle, deep, front)
        shed, sides = centre + heading(angle + rng.normal(0, 1)) * (0.7 * max(deep, front) + 4), rng.uniform(2.5, 6, 2)
        if scene.chance(0.25) and np.abs(shed - SIDE_M / 2).max() < SIDE_M / 2 and _claim(scene, shed, angle, *sides):
            _build(scene, quarter, shed, angle, *sides)


def _claim(scene: Scene, centre: NDArray[np.float64], angle: float, deep: float, front: float) -> bool:
    spot = scene.spot(centre, angle, math.hypot(deep, front) / 2 + 1)
    depth = spot.depth(deep, front)
    if scene.taken[spot.box][depth > 0.1].any():
        return False
    scene.taken[spot.box] |= depth > 0
    return True


def _lay_yard(
    scene: Scene, land: Land, quarter: Quarter, centre: NDArray[np.float64], angle: float, deep: float, front: float,
    to_street: float,
) -> None:  # fmt: skip
    rng = scene.rng
    long, wide, behind = deep + rng.uniform(6, 12) + 0.5 * quarter.side, front + min(quarter.gap, 14), rng.uniform(0, 4)
    spot = scene.spot(centre, angle, max(math.hypot(long, wide) / 2 + 4, to_street + 2))
    free, plot = ~scene.taken[spot.box], spot.depth(long, wide, behind)
    own = spot.depth(deep, front) > 0
    if scene.chance(quarter.yards):
        car_park = quarter.side > 17 and scene.chance(0.7)
        land.cover(
            scene, spot, (plot > 0) & (free | own), PAVED if car_park or scene.chance(0.1) else land.open_ground(scene)
        )
        terrace = (
            spot.depth(*rng.uniform(0.3, 0.9, 2) * (deep, front), deep / 2 * rng.choice([-1, 1]), rng.normal(0, 2)) > 0
        )
        land.cover(scene, spot, terrace & (free | own), PAVED if scene.chance(0.3 + quarter.drives / 2) else BARE)
        for bay in np.arange(-wide / 2 + 2, wide / 2 - 2, 2.7) if car_park else ():
            for end in (each for each in (-deep / 2 - 5, deep / 2 + 5, deep / 2 + 16) if scene.chance(0.45)):
                if abs(end - behind) < long / 2 - 2:
                    park(scene, centre + heading(angle) * end + heading(angle + math.pi / 2) * bay, angle)
    if to_street and scene.chance(quarter.drives):
        aside = rng.uniform(-0.35, 0.35) * front
        drive = spot.depth(to_street, rng.uniform(3, 6.5), -to_street / 2, aside) > 0
        land.cover(scene, spot, drive & (scene.sets[spot.box] & (LOW | BARE) > 0), PAVED)
        if scene.chance(0.5):
            park(scene, centre - heading(angle) * (deep / 2 + 2.6) + heading(angle + math.pi / 2) * aside, angle)
        if quarter.side < 17 and scene.chance(0.25 * (1 - land.green)):
            rim = spot.depth(rng.uniform(3, 5), rng.uniform(5, 9), deep / 2 + 4.5, rng.normal(0, 1))
            land.cover(scene, spot, (rim > -1) & free, PAVED)
            scene.paint(spot, (rim > 0) & free, scene.colour(((70, 165, 190), (60, 125, 150), (110, 195, 205))), WATER)
            scene.taken[spot.box] |= rim > -1
    if scene.chance(quarter.walls):
        wall = (plot > 0) & (plot < rng.uniform(0.25, 0.5)) & free
        scene.paint(spot, wall, scene.colour((*PAVINGS, (90, 75, 60)), 0.2), height=rng.uniform(1, 2.2))


def _build(
    scene: Scene, quarter: Quarter, centre: NDArray[np.float64], angle: float, deep: float, front: float
) -> None:
    rng = scene.rng
    eaves = 2.8 * max(1, round(quarter.storeys * rng.lognormal(0, 0.3))) if deep * front > 40 else 2.3
    spot = scene.spot(centre, angle, math.hypot(deep, front) / 2 + 2 + eaves * math.hypot(*quarter.lean))
    form, pitch = (
        rng.choice(["hip", "gable", "flat"], p=quarter.forms),
        rng.uniform(0.25, 0.75) * min(1, 14 / min(deep, front)),
    )
    surface, light = np.zeros_like(spot.along), np.ones_like(spot.along)
    tint = np.ones((*surface.shape, 3), np.float32)
    for number, (long, wide, along, across) in enumerate(_blocks(rng, deep, front)):
        depth = spot.depth(long, wide, along, across)
        sideways, span = (spot.across - across, wide) if long > wide else (spot.along - along, long)
        span /= math.ceil(span / 22)  # a wide hall has several ridges
        rise = {"hip": depth, "gable": span / 2 - np.abs((sideways + min(long, wide) / 2) % span - span / 2)}.get(
            form, 0 * depth
        )
        heights = eaves + rise * pitch + rng.uniform(-1, 1) * (form == "flat") * (number > 0)
        shown = (depth > 0) & (heights > surface)
        surface[shown], light[shown] = heights[shown], scene.lit(heights)[shown] * (1 + 0.06 * pitch)
        tint[shown] = rng.lognormal(0, 0.2) * rng.lognormal(0, 0.08, 3) if number and scene.chance(0.3) else 1
    roof = surface > 0
    if not roof.any():
        return
    wall = scene.colour(SLABS[:3]) * (1.1 if quarter.lean @ scene.sun < 0 else 1 - scene.sunshine)
    for height in np.arange(0, eaves, 0.8) if quarter.lean.any() else ():
        side = np.roll(roof, tuple(np.round(quarter.lean * (height - eaves) / METRES).astype(int)), (0, 1))
        side &= scene.heights[spot.box] < height + 0.1
        scene.paint(spot, side, wall * (0.7 if height % 2.8 > 1.5 else 1), BUILDING | PAVED | BARE, height)
    colours = _roofing(scene, quarter, spot, roof, surface, form == "flat") * (light[..., None] * tint)[roof]
    beside = ndimage.binary_dilation(roof, iterations=2) & (scene.sets[spot.box] == BUILDING)
    scene.paint(spot, roof, colours, BUILDING, surface[roof])
    # Touching roofs are parted by a cell of logits.
    scene.sets[spot.box][ndimage.binary_dilation(beside) & (scene.sets[spot.box] == BUILDING)] = BARE | PAVED


def _blocks(rng: np.random.Generator, deep: float, front: float) -> list[tuple[float, float, float, float]]:
    """Each one's sides and middle. Together they fill most of the plot."""
    if min(deep, front) < 7 or rng.random() < 0.3:
        return [(deep, front, 0, 0) if rng.random() < 0.6 else (deep * rng.uniform(0.55, 0.9), front, 0, 0)]
    main = deep * rng.uniform(0.45, 0.8)
    blocks = [(main, front, rng.choice([-0.5, 0, 0.5]) * (deep - main), 0.0)]
    for _ in range(rng.integers(1, 4)):
        long, wide = deep * rng.uniform(0.7, 1), front * rng.uniform(0.3, 0.65)
        blocks.append(
            (long, wide, rng.choice([-0.5, 0.5]) * (deep - long), rng.choice([-0.5, 0.5, 0.1]) * (front - wide))
        )
    return blocks


def _roofing(scene: Scene, quarter: Quarter, spot: Spot, roof: Mask, surface: Field, flat: bool) -> Colours:
    """Chimneys and plant are added to `surface`."""
    rng, colours = scene.rng, np.zeros((*roof.shape, 3), np.float32)
    colour = scene.colour(ROOFS if scene.chance(0.15) else SLABS if flat and scene.chance(0.6) else quarter.palette)
    colours[roof] = scene.texture(spot, roof, BUILDING, colour, rng.uniform(0, 0.7) ** 1.5)
    colours *= 1 + rng.uniform(0, 0.06) * (scene.noise(spot, 1) + scene.noise(spot, 4))[..., None]
    if quarter.disorder > 0.03 and scene.chance(0.4):  # sheets of several ages
        row, column = (np.floor(each / rng.uniform(1, 5)).astype(int) % 8 for each in (spot.along, spot.across))
        age = (rng.normal(0.1, 0.3, (8, 8))[row, column] + 0.15 * scene.noise(spot, 14)).clip(-0.1, 0.9)
        colours += (RUST - colours) * age[..., None]
    if scene.chance(0.3):
        colours *= 1 + rng.uniform(0, 0.08) * np.sin(spot.along / rng.uniform(0.15, 0.7))[..., None]
    if flat and scene.chance(0.7):
        parapet = roof & ~ndimage.binary_erosion(roof, iterations=int(rng.integers(1, 3)))
        colours[parapet] *= rng.uniform(0.9, 1.35)
        surface[parapet] += rng.uniform(0.2, 1)
    reach = math.sqrt(roof.sum()) * METRES
    for _ in range(min(rng.poisson(reach / (3 if flat else 8)), 14)):
        panels = scene.chance(0.08)
        fitting = (
            spot.depth(*rng.uniform(0.5, 2, 2) * (1 + 2 * panels), *rng.uniform(-0.45, 0.45, 2) * reach) > 0
        ) & roof
        colours[fitting] = scene.colour(((40, 48, 70),) if panels else SLABS, 0.2)
        surface[fitting] += 0 if panels else rng.uniform(0, 1.5)
    return colours[roof]
