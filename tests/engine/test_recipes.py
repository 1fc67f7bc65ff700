import numpy as np
import torch

from recipes import stages
from recipes.labels import ANYTHING, BARE, BUILDING, LOW, PAVED, ROAD, TREE, known_classes
from recipes.sources import GROUPS, Source, sources
from recipes.teacher import narrowed, with_roads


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
        assert set(stage.shares) <= set(GROUPS)
        assert not any("abroad" in each for each in stage.plan(tmp_path, tmp_path).val)
