"""Squares of real ground of one class, to cover drawn ground with."""

from collections import defaultdict
from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from recipes.labels import BARE, BUILDING, LOW, PAVED, TREE, WATER, Sets

METRES = 0.3
"""The size of a drawn pixel."""
SIDES_M = {LOW: 30, BARE: 26, TREE: 34, WATER: 40, PAVED: 14, BUILDING: 7}
ROUGHEST = {LOW: 0.2, BARE: 0.17, TREE: 0.55, WATER: 0.08, PAVED: 0.11, BUILDING: 0.2}
"""Contrast. A rougher square holds something else too, such as cars."""
FROM_AN_IMAGE = 5

Colours = NDArray[np.float32]


class Textures:
    def __init__(self, images: Iterable[tuple[str, NDArray[np.uint8], Sets, float]]) -> None:
        """Each image with its group, its labels and its pixel size."""
        rng = np.random.default_rng(0)
        self.squares: dict[int, dict[str, list[NDArray[np.uint8]]]] = defaultdict(lambda: defaultdict(list))
        for group, pixels, sets, metres in images:
            for label, side_m in SIDES_M.items():
                side = round(side_m / metres)
                down, across = (length // side for length in sets.shape)
                cells = (sets[: down * side, : across * side] == label).reshape(down, side, across, side)
                pure = rng.permutation(np.argwhere(cells.mean((1, 3)) > 0.995)) * side
                for row, column in pure[: FROM_AN_IMAGE * max(1, sets.size // 500_000)]:
                    square = pixels[:, row : row + side, column : column + side].transpose(1, 2, 0)
                    if square.std((0, 1)).max() < ROUGHEST[label] * square.mean():
                        resized = Image.fromarray(square).resize((round(side_m / METRES),) * 2)
                        self.squares[label][group].append(np.array(resized))

    def pick(self, label: np.uint8, rng: np.random.Generator) -> Colours:
        """[side, side, 3], from 0 to 1, which repeats with no seam."""
        groups = list(self.squares[label].values())
        weights = np.sqrt([len(each) for each in groups])
        squares = groups[rng.choice(len(groups), p=weights / weights.sum())]
        square = squares[rng.integers(len(squares))] / np.float32(255)
        return np.pad(square, ((0, len(square)), (0, len(square)), (0, 0)), "symmetric")
