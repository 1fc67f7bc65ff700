import numpy as np
import pytest
import rasterio
from PIL import Image
from scipy.ndimage import gaussian_filter

from engine.rasters.detail import is_enlarged
from engine.rasters.imagery import Imagery


def ground(side):
    noise = np.random.default_rng(0).normal(size=(side, side))
    field = sum(gaussian_filter(noise, scale) * scale for scale in (0.7, 2, 6))
    return Image.fromarray((120 + 40 * field / field.std()).clip(1, 254).astype(np.uint8))


@pytest.mark.parametrize("factor", [2, 3.3])
@pytest.mark.parametrize("enlarged", [None, Image.Resampling.BICUBIC, Image.Resampling.NEAREST])
def test_an_enlarged_image_is_told_from_a_fine_one(factor, enlarged, tmp_path):
    side = round(120 * factor)
    picture = ground(120).resize((side, side), enlarged) if enlarged is not None else ground(side)
    with rasterio.open(tmp_path / "a.tif", "w", "GTiff", side, side, 3, dtype="uint8") as out:
        out.write(np.stack([np.asarray(picture)] * 3))
    with Imagery(str(tmp_path / "a.tif")) as imagery:
        assert is_enlarged(imagery, factor) == (enlarged is not None)
