"""Finding the blocks that have labels, and taking examples from them."""

import itertools
import math
import time
import zlib
from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import shapely
import torch
from numpy.typing import NDArray

from engine.datasets.drawn_labels import Scene
from engine.networks.taught import CELL
from engine.progress import Progress, Stage
from engine.rasters.features import Burner
from engine.rasters.result import NODATA
from engine.training.teaching.blocks import Block, FeatureCache
from engine.training.teaching.examples import Cells, Examples
from engine.training.teaching.lattice import SIDE, Lattice, Place

PER_POLYGON = 32
"""Examples from a polygon of that many cells. A larger one gives more, by the square root of its area."""
WEIGHT_POWER = 0.7
"""How a larger polygon's weight grows with its area."""
ROAD_WEIGHT = 3
"""Of a cell on a road line. Roads are so rare in their area that the head would otherwise thin them away."""
GROUND, GROUND_PER_BLOCK = 2000, 384
MAX_BLOCKS, BLOCKS_WITH_NEIGHBOURS = 400, 32
"""The most blocks that are used, and the number up to which unlabelled neighbours are added to show more ground."""
FAR_BLOCKS, ALL_FAR_BLOCKS = 12, 110

_Group = tuple[int, int, list[Place]]
"""Rank, scene and blocks."""


@dataclass(frozen=True)
class _Sample:
    labels: Hashable
    drawn: Cells
    ground: Cells


class Gatherer:
    """It remembers each block's examples, so that a new stroke costs only its own blocks."""

    def __init__(self, cache: FeatureCache, far_ground: bool) -> None:
        """`far_ground` also samples the rest of each raster, which takes some seconds."""
        self.cache, self.far_ground = cache, far_ground
        self._samples: dict[tuple[Hashable, Place], _Sample] = {}
        self._channels: list[int] = []

    def gather(
        self, scenes: Sequence[Scene], lattices: Sequence[Lattice], progress: Progress, deadline: float = math.inf
    ) -> Examples | None:
        """None if no label covers a pixel of imagery. Past the `time.monotonic()` of `deadline`, no more is begun."""
        burners = [_ranked(scene) for scene in scenes]
        groups = _groups(scenes, lattices, burners)
        labelled = len(groups)
        groups += _far_groups(lattices, groups) if self.far_ground else []
        used: dict[tuple[int, Place], _Sample] = {}
        for done, (rank, number, places) in enumerate(groups):
            if rank and (len(used) >= MAX_BLOCKS or time.monotonic() > deadline):
                if done < labelled:
                    every = sum(len(places) for *_, places in groups[:labelled])
                    progress.note(f"Using {len(used):,} of the {every:,} labelled blocks of imagery.")
                break
            stage = Stage(progress, done / len(groups), (done + 1) / len(groups))
            samples = self._sampled(scenes[number], lattices[number], burners[number], places, stage)
            used |= {(number, place): samples[place] for place in places}
        self._samples = {(lattices[number].name, place): sample for (number, place), sample in used.items()}
        if not any(len(each.drawn) for each in used.values()):
            return None
        # As much from each block as its share of the imagery.
        share = GROUND / sum(len(each.ground) for each in used.values())
        drawn, ground = [], []
        for (number, _), sample in used.items():
            drawn.append(replace(sample.drawn, scenes=sample.drawn.scenes + number))
            part = sample.ground[: math.ceil(share * len(sample.ground))]
            ground.append(replace(part, scenes=part.scenes + number))
        return Examples(Cells.joined(drawn), Cells.joined(ground), self._channels)

    def _sampled(
        self, scene: Scene, lattice: Lattice, burner: Burner, places: list[Place], progress: Progress
    ) -> dict[Place, _Sample]:
        near = {}
        for place in places:
            (top, bottom), (left, right) = lattice.window(place).toranges()
            found = burner.values[burner.tree.query(shapely.box(left, top, right, bottom))].tolist()
            near[place] = {each: (zlib.crc32(scene.polygons[each].wkb), int(scene.values[each])) for each in found}
        labels = {place: frozenset(polygons.values()) for place, polygons in near.items()}
        known = {place: self._samples.get((lattice.name, place)) for place in places}
        stale = [place for place, sample in known.items() if not sample or sample.labels != labels[place]]
        for place, block in self.cache.blocks(lattice, stale, progress):
            checksums = {index: checksum for index, (checksum, _) in near[place].items()}
            self._samples[lattice.name, place] = _Sample(labels[place], *_sample(scene, burner, block, checksums))
            self._channels = [each.shape[1] for each in block.evidence.maps]
        return {place: self._samples[lattice.name, place] for place in places}


def _ranked(scene: Scene) -> Burner:
    """Reads as each polygon's index."""
    return Burner.small_on_top(scene.polygons, np.arange(len(scene.polygons), dtype=np.int32), -1)


def _groups(scenes: Sequence[Scene], lattices: Sequence[Lattice], burners: Sequence[Burner]) -> list[_Group]:
    """One for each tile. Those of rank 0 have every class between them, and so on."""
    places: dict[tuple[int, int, int], set[Place]] = defaultdict(set)
    by_value: dict[int, set[tuple[int, int, int]]] = defaultdict(set)
    for number, (scene, lattice, burner) in enumerate(zip(scenes, lattices, burners, strict=True)):
        touched, polygons = _touched(lattice, burner)
        for row, column, value in np.unique(np.c_[touched, scene.values[polygons]], axis=0).tolist():
            key = number, *lattice.tile_of((row, column))
            places[key].add((row, column))
            by_value[value].add(key)
    ranks: dict[tuple[int, int, int], int] = {}
    for keys in by_value.values():
        for rank, key in enumerate(sorted(keys, key=_scattered)):
            ranks[key] = min(rank, ranks.get(key, rank))

    chosen = {(key[0], place) for key, own in places.items() for place in own}
    beside = {(key, near) for key, own in places.items() for each in own for near in lattices[key[0]].around(each)}
    for key, place in sorted(beside, key=_scattered) if len(chosen) < BLOCKS_WITH_NEIGHBOURS else ():
        if len(chosen) < BLOCKS_WITH_NEIGHBOURS and (key[0], place) not in chosen:
            chosen.add((key[0], place))
            places[key].add(place)
    return sorted((rank, key[0], sorted(places[key])) for key, rank in ranks.items())


def _far_groups(lattices: Sequence[Lattice], groups: Sequence[_Group]) -> list[_Group]:
    """All the other blocks if they are few, as they then cost no more than a scattered sample."""
    taken = {(number, place) for _, number, places in groups for place in places}
    shapes = [(len(each.rows), len(each.columns)) for each in lattices]
    starts = np.cumsum([0, *map(math.prod, shapes)])
    count = starts[-1] if starts[-1] <= ALL_FAR_BLOCKS else FAR_BLOCKS
    found: dict[tuple[int, Place], list[Place]] = defaultdict(list)
    for index in np.random.default_rng(0).choice(starts[-1], count, replace=False).tolist():
        number = int(starts.searchsorted(index, "right")) - 1
        if (number, place := divmod(index - int(starts[number]), shapes[number][1])) not in taken:
            found[number, lattices[number].tile_of(place)].append(place)
    return [(1, number, sorted(places)) for (number, _), places in found.items()]


def _scattered(key: object) -> int:
    """An order that looks random, and that a new stroke does not change."""
    return zlib.crc32(repr(key).encode())


def _touched(lattice: Lattice, burner: Burner) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """Pairs of a block's place and a polygon on it. By halving, as a mosaic may have millions of blocks."""
    counts = len(lattice.rows), len(lattice.columns)
    size, places = 1 << (max(counts) - 1).bit_length(), np.zeros((1, 2), int)
    while True:
        (tops, bottoms), (lefts, rights) = (
            axis.edges.take([starts, starts + size], mode="clip")
            for axis, starts in zip((lattice.rows, lattice.columns), places.T, strict=True)
        )
        found, polygons = burner.tree.query(shapely.box(lefts, tops, rights, bottoms), "intersects")
        if size == 1:
            return places[found], burner.values[polygons]
        size //= 2
        quarters = size * np.array(list(itertools.product((0, 1), repeat=2)))
        places = (places[np.unique(found), None] + quarters).reshape(-1, 2)
        places = places[(places < counts).all(1)]


def _sample(scene: Scene, burner: Burner, block: Block, checksums: dict[int, int]) -> tuple[Cells, Cells]:
    window, shape = block.window, block.valid.shape
    polygons = np.where(block.valid, burner.read(window, shape), -2).ravel()
    values = np.append(scene.values, [NODATA, NODATA])[polygons]
    if scene.roads:
        values |= scene.roads.read(window, shape).ravel()  # no-data has every bit set already
    steps = np.array([window.width / shape[1], window.height / shape[0]])

    def cells(chosen: NDArray[np.intp], weights: NDArray[np.float64], shares: NDArray[np.float64]) -> Cells:
        points = (np.c_[chosen % shape[1], chosen // shape[1]] + 0.5) * steps + (window.col_off, window.row_off)
        return Cells(
            torch.cat([block.read(each, points) for each in block.evidence.maps]).T,
            block.read(block.evidence.probability, points).T,
            torch.from_numpy(points),
            torch.zeros(len(chosen), dtype=torch.long),
            torch.from_numpy(values[chosen]).long(),
            torch.tensor([checksums.get(each, 0) for each in polygons[chosen].tolist()], dtype=torch.long),
            torch.from_numpy(weights).float(),
            torch.from_numpy(shares * steps.prod()).float(),
        )

    chosen, weights, shares = [np.zeros(0, int)], [np.zeros(0)], [np.zeros(0)]
    drawn = np.flatnonzero(polygons >= 0)
    drawn = drawn[polygons[drawn].argsort(kind="stable")]
    indices, starts = np.unique(polygons[drawn], return_index=True)
    for index, own in zip(indices.tolist(), np.split(drawn, starts)[1:], strict=True):
        area = len(own) / CELL**2
        count = min(len(own), max(4, math.ceil(min(area, math.sqrt(PER_POLYGON * area)))))
        whole = max(scene.polygons[index].area / steps.prod() / CELL**2, area)  # it may lie on other blocks too
        chosen.append(np.random.default_rng(checksums[index]).choice(own, count, replace=False))
        weights.append(np.full(count, max(1, (whole / PER_POLYGON) ** WEIGHT_POWER) * area / whole / count))
        if scene.roads:
            weights[-1][values[chosen[-1]] == 1] *= ROAD_WEIGHT
        shares.append(np.full(count, len(own) / count))
    imagery = np.flatnonzero(polygons > -2)
    count = math.ceil(GROUND_PER_BLOCK * len(imagery) / SIDE**2)
    ground = np.random.default_rng([window.row_off, window.col_off]).choice(imagery, count, replace=False)
    return cells(*map(np.concatenate, (chosen, weights, shares))), cells(ground, np.ones(count), np.ones(count))
