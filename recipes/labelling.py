"""A model's say on the labels that the sources leave open."""

import itertools
import math
from collections.abc import Callable

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import ndimage
from torch import Tensor

from engine.networks.encoders.dinov2 import WINDOW
from recipes.labels import ANYTHING, BARE, BITS, BLOCK, BUILDING, LOW, PAVED, ROAD, TREE, Sets, near
from recipes.sources import CLASSES, Source
from recipes.tokens import MEAN

PLAUSIBLE = 0.6
"""A class stays allowed with this share of the likeliest one's probability."""
AGAINST_THE_PROBE = 1.0
"""What a class of ground loses from its logit where the probe ruled it out."""
FOR_A_BLOCK = 2.0
"""What building gains inside a labelled block. Without it, coarse villas are taught as paved ground."""
LARGEST_BUILDING = 9000
"""In Dubai's pixels."""
BUSIEST_PARTS = {"massachusetts": (ROAD, 0.125), "dubai": (BLOCK, 0.14), "more-roads": (ROAD, 0.0)}
"""The teacher is slow on coarse imagery, which it enlarges. It sees this share of each image, rich in that label."""
LOOSE_OUTLINES_M = {"towns": 0.9, "massachusetts-roofs": 1.0}
"""How far OpenStreetMap's outlines may be moved to fit the roofs."""


def taught(source: Source, known: Sets, sets: Sets, logits_of: Callable[[Tensor, float], Tensor]) -> Sets:
    """`sets`, narrowed wherever the teacher looks. `logits_of` takes pixels, and how much to enlarge them."""
    pixels, valid, metres = source.read()
    image = torch.where(torch.from_numpy(valid), torch.from_numpy(pixels), MEAN)
    scale, known, sets = (
        metres / np.interp(metres, (0.4, 1), (0.3, 0.45)),
        _loosened(known, source, metres),
        sets.copy(),
    )
    down, across = (np.linspace(0, side, math.ceil(side * scale / WINDOW / 3.5) + 1, dtype=int) for side in valid.shape)
    parts = [
        part
        for part in itertools.product(*(itertools.starmap(slice, itertools.pairwise(each)) for each in (down, across)))
        if valid[part].mean() > 0.1
    ]
    label, share = BUSIEST_PARTS.get(source.group, (ROAD, 1))
    parts.sort(key=lambda part: -(known[part] == label).mean())
    for rows, columns in parts[: math.ceil(share * len(parts) - 0.3)]:
        logits = logits_of(image[:, rows, columns], scale)
        sets[rows, columns] = narrowed(logits, source, known[rows, columns], sets[rows, columns])
    return (
        with_lone_buildings(sets, known) if source.group == "dubai" else with_paved_yards(sets, known, pixels, metres)
    )


def with_lone_buildings(sets: Sets, known: Sets) -> Sets:
    """A small block is one building. Left open, white roofs on sand are learned as sand."""
    blocks = ndimage.label(known == BLOCK)[0]
    lone = (blocks > 0) & (np.bincount(blocks.ravel()) < LARGEST_BUILDING)[blocks]
    return np.where(lone & ((sets | LOW | TREE) != LOW | TREE), BUILDING, sets)


def with_paved_yards(sets: Sets, known: Sets, pixels: NDArray[np.uint8], metres: float) -> Sets:
    """Few labels say what lies beside a building, and the teacher calls it bare. It is paved if as grey as a road."""
    red, blue = (ndimage.uniform_filter(pixels[band].astype(np.float32), 3) for band in (0, 2))
    warmth = (red - blue) / (red + blue + 1)
    warmth -= min(np.median(warmth[sets == ROAD]), 0.02) if (sets == ROAD).any() else 0
    built = ndimage.maximum_filter(sets == BUILDING, 2 * round(12 / metres) + 1)
    yards = built & ((sets | PAVED) == BARE | PAVED) & (sets != PAVED) & (known & PAVED > 0)
    return np.select([yards & (warmth < 0.035), yards & (warmth < 0.065)], [PAVED, BARE | PAVED], sets)


def narrowed(logits: Tensor, source: Source, known: Sets, probed: Sets) -> Sets:
    bits = torch.from_numpy(BITS)[:, None, None]
    logits = logits - AGAINST_THE_PROBE * (torch.from_numpy(probed | BUILDING | ROAD) & bits == 0)
    if source.group == "dubai":
        logits[CLASSES.index("building")] += FOR_A_BLOCK * torch.from_numpy(known == BLOCK)
    logits.masked_fill_(torch.from_numpy(known) & bits == 0, -1e4)
    # A roof or a road must beat all kinds of ground together, or it comes out fat.
    ground = logits[CLASSES.index("road") + 1 :]
    ground += ground.logsumexp(0) - ground.amax(0)
    return ((logits > logits.amax(0) + math.log(PLAUSIBLE)) * bits).sum(0, dtype=torch.uint8).numpy()


def with_roads(road: NDArray[np.float32], known: Sets, sets: Sets) -> Sets:
    """The road model's logit decides wherever the source leaves roads open."""
    others = np.where(sets == ROAD, ANYTHING, sets) & ~ROAD
    decided = np.select([road > -math.log(PLAUSIBLE), road < math.log(PLAUSIBLE)], [ROAD, others], others | ROAD)
    return np.where((known & ROAD > 0) & (known != ROAD), decided, sets)


def _loosened(known: Sets, source: Source, metres: float) -> Sets:
    if source.group not in LOOSE_OUTLINES_M:
        return known
    reach, roofs, gaps = LOOSE_OUTLINES_M[source.group] / metres, known == BUILDING, known == BARE | PAVED
    loose = near(roofs, reach) & near(~roofs & ~gaps, reach) & ~gaps & (known != ROAD)
    return np.where(loose, np.where(roofs, BLOCK, known | BUILDING), known)
