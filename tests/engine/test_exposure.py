import numpy as np
import pytest

from engine.rasters.exposure import decide_exposure


def town(seed):
    """Shadows, ground and bright roofs, each a little coloured."""
    rng = np.random.default_rng(seed)
    return (12 + 260 * rng.beta(1.6, 3.6, 20_000) + rng.normal(0, 4, (3, 20_000))).clip(1, 254)


def corrected(values):
    pixels = values.clip(0, 255).astype(np.uint8)
    if exposure := decide_exposure(pixels):
        exposure.apply(pixels)
    return pixels.astype(float)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    ("gains", "offsets"),
    [(0.35, 130), (0.15, 0), (0.4, 0), (0.5, [90, 105, 125]), ([1, 0.8, 0.55], 0), ([0.2, 0.25, 0.32], 0)],
    ids=["haze", "night", "dusk", "blue haze", "orange cast", "dark and blue"],
)
def test_a_faulty_exposure_is_undone(seed, gains, offsets):
    clean = town(seed)
    faulty = clean * np.reshape(gains, (-1, 1)) + np.reshape(offsets, (-1, 1))
    assert np.abs(corrected(faulty) - clean).mean() < 10


def test_an_ordinary_photo_is_left_alone():
    assert decide_exposure(town(0).astype(np.uint8)) is None


@pytest.mark.parametrize("colour", [(20, 32, 40), (150, 125, 90), (70, 110, 50)], ids=["sea", "mud", "grass"])
def test_plain_ground_is_left_alone(colour):
    plain = np.reshape(colour, (3, 1)) + np.random.default_rng(0).normal(0, 2, 20_000)
    assert decide_exposure(plain.astype(np.uint8)) is None


def test_dull_brown_fields_stay_brown():
    fields = corrected(np.reshape([95, 75, 55], (3, 1)) + (town(0) - 12) * 0.5)
    red, green, blue = np.median(fields, 1)
    assert red > green + 10 > blue + 20


def test_a_white_collar_does_not_hide_darkness():
    clean = town(0)
    with_collar = np.hstack([clean * 0.2, np.full((3, 5_000), 255)])
    assert np.abs(corrected(with_collar)[:, :20_000] - clean).mean() < 10
