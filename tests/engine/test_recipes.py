import numpy as np
import torch

from recipes import stages
from recipes.drawn.places import draw
from recipes.drawn.textures import SIDES_M, Textures
from recipes.labelling import narrowed, with_paved_yards, with_roads
from recipes.labels import ANYTHING, BARE, BUILDING, LOW, PAVED, ROAD, TREE, known_classes
from recipes.sources import GROUPS, Source, sources


def test_only_training_and_unlabelled_images_are_learned_from(shared_data):
    found = sources(shared_data)
    assert {each.group for each in found} == set(GROUPS)
    assert {each.image.parents[1].name for each in found} == {"train", "world-unlabelled"}
    assert not any(each.dataset == "abroad" for each in found)
    assert len({each.name for each in found}) == len(found)


def test_touching_roofs_are_parted(shared_data):
    (source,) = (each for each in sources(shared_data) if each.name == "world_banepa_0")
    pixels, _, metres = source.read()
    sets = known_classes(source, pixels, metres)
    assert 0.01 < (sets == BARE | PAVED).mean() < 0.15
    assert (sets == BUILDING).mean() > 0.3


def test_a_teacher_never_overrules_a_label(tmp_path):
    torch.manual_seed(0)
    known, probed = np.random.default_rng(0).integers(1, 128, (2, 40, 40), np.uint8)
    sets = narrowed(torch.randn(7, 40, 40) * 5, Source(tmp_path, tmp_path, "dubai"), known, probed)
    assert sets.all()
    assert not (sets & ~known).any()


def test_the_road_model_decides_only_where_roads_are_open():
    known = np.array([ROAD, ANYTHING ^ ROAD, ANYTHING, ANYTHING, ANYTHING])
    sets = np.array([ROAD, TREE, TREE, ROAD | LOW, LOW])
    found = with_roads(np.array([-9, 9, 9, -9, 0], np.float32), known, sets)
    assert found.tolist() == [ROAD, TREE, ROAD, LOW, LOW | ROAD]


def test_every_stage_is_a_valid_plan(tmp_path):
    found = [each for each in vars(stages).values() if isinstance(each, stages.Stage)]
    assert len(found) >= 4
    for stage in found:
        assert set(stage.shares) <= {*GROUPS, "drawn", "drawn-roads"}
        assert not any("abroad" in each for each in stage.plan(tmp_path, tmp_path).val)


def test_a_drawn_place_is_labelled_everywhere_and_repeats():
    grain = np.random.default_rng(0).integers(100, 120, (3, 150, 150), np.uint8)
    textures = Textures(("made up", grain, np.full((150, 150), label), 0.3) for label in SIDES_M)
    (picture, sets), (again, _) = draw(textures, 23), draw(textures, 23)
    assert (picture == again).all() and sets.all() and not (sets == ANYTHING).any()
    assert all((sets == label).mean() > 0.005 for label in (BUILDING, ROAD, TREE))


def test_a_grey_yard_is_paved_and_a_brown_one_stays_bare():
    sets, pixels = np.full((40, 200), BARE), np.full((3, 40, 200), 120, np.uint8)
    sets[15:25, 20:30], pixels[0, :, :20] = BUILDING, 160
    found = with_paved_yards(sets, np.full_like(sets, ANYTHING), pixels, 0.5)
    assert found[20, [10, 25, 40, 150]].tolist() == [BARE, BUILDING, PAVED, BARE]
