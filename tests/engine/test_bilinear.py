import numpy as np
import pytest
from scipy import ndimage

from engine.rasters.bilinear import Bilinear, Taps


@pytest.mark.parametrize("seed", range(8))
def test_deciding_only_at_edges_equals_interpolating_everything(seed):
    rng = np.random.default_rng(seed)
    shape, codes = rng.integers(1, 30, 2), rng.permutation(255)[:5].astype(np.uint8)
    planes = ndimage.gaussian_filter(rng.normal(size=(5, *shape)), (0, 1.5, 1.5)).astype(np.float32)
    at = [np.linspace(-1, side, rng.integers(1, 4 * side + 1))[:: rng.choice([-1, 1])] for side in shape]
    to_pixels = Bilinear(*map(Taps.at, at, shape))
    grid = np.meshgrid(*at, indexing="ij")
    expected = np.array([ndimage.map_coordinates(each, grid, order=1, mode="nearest") for each in planes])
    assert np.allclose(to_pixels.values(planes[0]), expected[0], atol=1e-5)
    assert (to_pixels.largest(planes, codes) == codes[expected.argmax(0)]).all()
