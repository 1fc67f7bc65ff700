import numpy as np
import pytest
import torch

from engine.datasets.synthesis import Canvas, Painter

NAMES = ("building", "road", "low vegetation", "water", "tree")
MEANINGS = {value: frozenset([name]) for value, name in enumerate(NAMES, 1)}
BUILDING, ROAD, GRASS, WATER, TREE = MEANINGS


def meadow(meanings=MEANINGS):
    pixels, labels = torch.tensor([0.3, 0.5, 0.2])[:, None, None].repeat(1, 128, 128), torch.full((128, 128), GRASS)
    pixels[:, 10:22, 10:26], labels[10:22, 10:26] = 0.9, BUILDING
    labels[-8:] = -1
    return Canvas(pixels, labels, meanings, 0.5)


@pytest.mark.parametrize("under_trees", [False, True])
def test_what_is_labelled_anew_was_painted(under_trees):
    painter, rng, added = Painter(1, under_trees=under_trees), np.random.default_rng(0), set()
    painter.woods = torch.rand(3, 128, 128) if under_trees else None
    for _ in range(60):
        before, canvas = meadow(), meadow()
        painter.paint(canvas, rng)
        relabelled = canvas.labels != before.labels
        assert (canvas.pixels != before.pixels).any(0)[relabelled].all()
        assert (canvas.labels[-8:] == -1).all()
        assert 0 <= canvas.pixels.min() <= canvas.pixels.max() <= 1
        added |= set(canvas.labels[relabelled].tolist())
    assert added == {BUILDING, ROAD, WATER}


def test_a_class_that_the_dataset_lacks_is_not_painted():
    painter, rng = Painter(1, under_trees=False), np.random.default_rng(0)
    for _ in range(30):
        canvas = meadow({GRASS: MEANINGS[GRASS], BUILDING: frozenset(["shed"])})
        painter.paint(canvas, rng)
        assert torch.equal(canvas.labels, meadow().labels)
