import itertools
import json

import numpy as np
import pytest
from scenes import TINY, read, run, save

from engine.datasets.folder import read_split
from engine.datasets.relabelling import narrowing
from engine.datasets.scheme import LabelScheme
from engine.errors import Refusal
from engine.models.card import MapClass

NAMES = ("Building", "road", "water")
CLASSES = [{"value": value, "name": name, "colour": "#808080"} for value, name in enumerate(NAMES, 1)]


@pytest.fixture
def data(pixels, tmp_path):
    """A strip of each kind of label: not road, building, nothing, and nothing on no-data."""
    labels = np.full(pixels.shape[1:], 255, np.uint8)
    labels[:, :100], labels[:, 100:130] = 12, 1
    pixels = pixels.copy()
    pixels[:, :, -10:] = 0
    for split in ("train", "val"):
        save(tmp_path / "data" / split / "images/a.b.tif", pixels, nodata=0)
        save(tmp_path / "data" / split / "labels/a.b.tif", labels)
    fields = {"classes": CLASSES, "ignore": 255, "partial": [{"value": 12, "any_of": ["building", "water"]}]}
    (tmp_path / "data/classes.json").write_text(json.dumps(fields), encoding="utf-8-sig")
    return tmp_path / "data"


def test_a_teacher_fills_in_and_never_overrules(data, tmp_path):
    run("relabel", "--model", "roads", "--data", data, "--classes", "Road", "--out", tmp_path / "new")
    run("predict", "roads", data / "train/images/a.b.tif", "--out", tmp_path / "roads.tif")
    split, roads = read_split(tmp_path / "new", "train"), read(tmp_path / "roads.tif")
    labels = split.samples[0].read_labels()
    assert (labels[:, :100] == 12).all() and (labels[:, 100:130] == 1).all() and (labels[:, -10:] == 255).all()
    assert (roads[:, :130] == 1).any() and (roads[:, 130:] == 1).any()
    assert (labels[:, 130:-10] == np.where(roads[:, 130:-10], 2, 12)).all()
    assert (tmp_path / "new/val/labels/a.b.tif").read_bytes() == (data / "val/labels/a.b.tif").read_bytes()


def test_splits_under_other_names_are_copied(data, tmp_path):
    (data / "train").rename(data / "Training")
    (data / "val").rename(data / "valid")
    run("relabel", "--model", TINY, "--data", data, "--classes", "building", "--out", tmp_path / "new")
    assert [len(read_split(tmp_path / "new", split).samples) for split in ("train", "val")] == [1, 1]


def test_land_cover_teaches_only_the_classes_named(data, tmp_path):
    run("relabel", "--model", "landcover", "--data", data, "--classes", "water", "--out", tmp_path / "new")
    split = read_split(tmp_path / "new", "train")
    meanings, labels = split.scheme.meanings, split.samples[0].read_labels()
    assert meanings[labels[335, 335]] == {"water"} and meanings[labels[50, 200]] == {"building", "road"}
    assert meanings[labels[50, 50]] == {"building"}


def test_a_class_that_wins_on_less_than_even_odds_is_not_taught(data, tmp_path):
    run("relabel", "--model", TINY, "--data", data, "--classes", "building", "--out", tmp_path / "new")
    maps = ("--out", tmp_path / "map.tif", "--confidence", tmp_path / "sure.tif")
    run("predict", "landcover", data / "train/images/a.b.tif", "--model", TINY, *maps)
    labels = read_split(tmp_path / "new", "train").samples[0].read_labels()
    mapped, sure = read(tmp_path / "map.tif")[:, 130:] == 1, read(tmp_path / "sure.tif")[:, 130:] >= 50
    assert ((labels[:, 130:] == 1) == (mapped & sure)).all() and (mapped & sure).any() and (mapped & ~sure).any()


@pytest.mark.parametrize(
    ("name", "out", "message"),
    [("land", "new", "Those are: building, road, water"), ("road", "data", "exists"), ("road", "data/val/x", "inside")],
)
def test_refusals_leave_nothing(name, out, message, data, tmp_path):
    before = set(tmp_path.rglob("*"))
    with pytest.raises(Refusal, match=message):
        run("relabel", "--model", "landcover", "--data", data, "--classes", name, "--out", tmp_path / out)
    assert set(tmp_path.rglob("*")) == before


@pytest.mark.parametrize("seed", range(10))
def test_new_labels_only_narrow_the_old(seed):
    rng, names = np.random.default_rng(seed), "abcde"
    sets = [frozenset(each) for size in (2, 3, 4) for each in itertools.combinations(names, size)]
    meanings = [*map(frozenset, names), frozenset(), *rng.choice(sets, 4)]
    meanings = dict(zip(rng.permutation(256).tolist(), meanings, strict=False))
    classes = tuple(MapClass(value, name, "#000000") for value, name in zip(meanings, names, strict=False))
    taught = rng.permutation(list(names))[: rng.integers(1, 6)].tolist()
    table, added = narrowing(LabelScheme(classes, meanings, None), taught)
    assert not added.keys() & meanings.keys() and (table[-1] == np.arange(256)).all()
    for row, verdict in zip(table, [*map(set, taught), set(names) - set(taught)], strict=False):
        for value, old in meanings.items():
            assert (meanings | added)[row[value]] == ((old or set(names)) & verdict or old)
