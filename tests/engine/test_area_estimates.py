import numpy as np
import pytest

from engine.metrics.area_estimates import estimate_areas

NAMES = ["deforestation", "gain", "forest", "open"]
HECTARES = np.array([18_000, 13_500, 288_000, 580_500.0])
COUNTS = np.array([[66, 0, 5, 4], [0, 55, 8, 12], [1, 0, 153, 11], [2, 1, 9, 313]])


def test_olofssons_worked_example():
    found = estimate_areas(COUNTS, HECTARES, NAMES)
    classes = found.classes.values()
    assert [round(each.hectares) for each in classes] == [21_158, 11_686, 285_770, 581_386]
    assert [round(each.hectares_margin) for each in classes] == [6_158, 3_756, 15_510, 16_282]
    assert [round(each.users_accuracy, 2) for each in classes] == [0.88, 0.73, 0.93, 0.96]
    assert [round(each.users_accuracy_margin, 2) for each in classes] == [0.07, 0.10, 0.04, 0.02]
    assert [round(each.producers_accuracy, 2) for each in classes] == [0.75, 0.85, 0.93, 0.96]
    assert (round(found.overall_accuracy, 2), round(found.overall_accuracy_margin, 2)) == (0.95, 0.02)
    assert found.too_few_points == []


def test_the_intervals_hold_the_truth_19_times_in_20():
    random, shares = np.random.default_rng(0), np.array([[0.8, 0.1, 0.1], [0.2, 0.7, 0.1], [0.1, 0.2, 0.7]])
    mapped = np.array([10, 30, 60.0])
    area, producers = (mapped @ shares)[0], mapped[0] * 0.8 / (mapped @ shares)[0]
    found = [estimate_areas(random.multinomial(300, shares), mapped, "abc").classes["a"] for _ in range(1000)]
    assert np.mean([abs(each.hectares - area) <= each.hectares_margin for each in found]) == pytest.approx(
        0.95, abs=0.02
    )
    held = [abs(each.producers_accuracy - producers) <= each.producers_accuracy_margin for each in found]
    assert np.mean(held) == pytest.approx(0.95, abs=0.02)


def test_a_class_with_no_points_or_one_is_named_and_widens_the_margins():
    counts = np.array([[0, 0, 0, 0], [0, 1, 0, 0], [0, 0, 50, 0], [0, 0, 0, 0]])
    found = estimate_areas(counts, np.array([10, 20, 70, 0.0]), NAMES)
    assert found.too_few_points == NAMES[:2]
    assert [each.hectares for each in found.classes.values()] == pytest.approx([10, 20, 70, 0])
    assert found.classes["forest"].hectares_margin == pytest.approx(10 + 1.96 * 0.5 * 20)
    assert found.classes["deforestation"].users_accuracy is None
