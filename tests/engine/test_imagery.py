"""What is taken for a photo, for its colours, and for its border."""

import numpy as np
import pytest
import rasterio
from rasterio.windows import Window
from scenes import read_layer, run, save
from scipy import ndimage

from engine.errors import InputError
from engine.rasters import collar
from engine.rasters.band_scales import with_scales
from engine.rasters.bands import COLOURS
from engine.rasters.imagery import Imagery
from engine.rasters.options import ReadOptions

RNG = np.random.default_rng(0)
HILLS = ndimage.gaussian_filter(RNG.normal(size=(384, 384)), 25)
HILLS = (HILLS - HILLS.min()) / np.ptp(HILLS)
HOUSES = np.kron(RNG.random((32, 32)) < 0.3, np.ones((12, 12))) * (8 + RNG.normal(size=(384, 384)))


def seen(path, wanted=COLOURS, **options):
    with Imagery(str(path), ReadOptions(**options), wanted) as imagery:
        return imagery.read()


def stack(pixels, order):
    return np.stack([pixels["rgb".find(band)] if band in "rgb" else 255 - pixels[0] // 2 for band in order]).astype(
        "uint16"
    )


@pytest.mark.parametrize("order", ["nbgnrnnn", "bgrnn", "bgrn"])
def test_unnamed_bands_of_a_satellite_are_asked_for(order, pixels, tmp_path):
    path = save(tmp_path / "in.tif", stack(pixels, order))
    with pytest.raises(InputError, match=f"{len(order)} bands.*--bands"):
        seen(path)
    assert (seen(path, bands=[order.index(band) + 1 for band in "rgb"]).pixels == pixels).all()


def test_rgb_with_near_infrared_maps_unasked_in_16_bits(pixels, tmp_path):
    assert (seen(save(tmp_path / "in.tif", stack(pixels, "rgbn"))).pixels == pixels).all()


@pytest.mark.parametrize(
    ("key", "domain", "unit"), [("wavelength", None, 1), ("CENTRAL_WAVELENGTH_UM", "IMAGERY", 1e-3)]
)
def test_bands_are_found_by_wavelength(key, domain, unit, pixels, tmp_path):
    with rasterio.open(save(tmp_path / "in.tif", stack(pixels, "nbgnrn")), "r+") as file:
        for band, nanometres in enumerate((425, 480, 545, 605, 660, 725), 1):
            file.update_tags(band, domain, **{key: nanometres * unit})
    assert (seen(tmp_path / "in.tif").pixels == pixels).all()


@pytest.mark.parametrize(
    ("heights", "marks"),
    [
        ((400 + 30 * HILLS).astype("float32"), {}),
        ((2000 * HILLS).astype("int16"), {}),
        ((400 + 30 * HILLS).astype("uint16"), {}),
        ((255 * HILLS).astype("uint8"), {}),
        (HILLS.astype("float32"), {}),
        ((20 + 120 * HILLS + HOUSES).astype("float32"), {}),
        (HOUSES.astype("float32"), {}),
        ((100 * HOUSES).astype("uint16"), {}),
        ((5 * HOUSES).astype("uint8"), {}),
        ((5 * HOUSES + 1 + 2 * HILLS).astype("uint8"), {}),
        ((2000 * (HILLS - 0.5)).clip(0).astype("int16"), {}),
        (RNG.integers(0, 255, (64, 64), "uint8"), {"units": ["metre"]}),
    ],
    ids=[
        "metres", "mountains", "whole metres", "8 bits", "0 to 1", "surface", "above ground", "centimetres",
        "steps of 0.2 m", "ground above zero", "coast", "unit",
    ],
)  # fmt: skip
def test_an_elevation_model_is_no_photo(heights, marks, tmp_path):
    path = save(tmp_path / "in.tif", heights, marks)
    with pytest.raises(InputError, match="elevation model"):
        seen(path)
    assert seen(path, bands=[1]).valid.any()


@pytest.mark.parametrize(("dtype", "gain"), [("uint8", 1), ("uint16", 8), ("float32", 1), ("float32", 1 / 255)])
def test_a_grey_photo_is_one(dtype, gain, pixels, tmp_path):
    patch = seen(save(tmp_path / "in.tif", (pixels.mean(0) * gain).astype(dtype)))
    assert np.corrcoef(patch.pixels[0].ravel(), pixels.mean(0).ravel())[0, 1] > 0.99


@pytest.mark.parametrize(("dtype", "gain"), [("uint8", 1), ("uint16", 8), ("float32", 1 / 255)])
def test_a_grey_photo_in_a_wide_unmarked_collar_is_one(dtype, gain, pixels, tmp_path):
    inside = np.indices(pixels.shape[1:]).sum(0) > 420
    patch = seen(save(tmp_path / "in.tif", (pixels.mean(0) * gain * inside).astype(dtype)))
    assert (patch.valid == inside).mean() > 0.999


@pytest.mark.parametrize("name", ["Green Bay (band {})", "ortho_RGB_NIR_{}"])
def test_a_word_in_every_bands_name_says_nothing_of_colours(name, pixels, tmp_path):
    path = save(tmp_path / "in.tif", pixels, {"descriptions": [name.format(band) for band in (1, 2, 3)]})
    assert (seen(path).pixels == pixels).all()


def test_each_extra_band_has_its_own_scale_on_every_image(pixels, tmp_path):
    def image(name, heights):
        return save(tmp_path / name, np.float32([*pixels, 4000 * HILLS.T, heights]))

    path = image("a.tif", 400 + 30 * HILLS)
    bands = with_scales([*COLOURS, "band 4", "band 5"], [(str(path), ReadOptions())])
    patch = seen(path, bands)
    assert (patch.pixels[:3] == pixels).all()
    for band, truth in zip(patch.pixels[3:], (HILLS.T, HILLS), strict=True):
        assert np.corrcoef(band.ravel(), truth.ravel())[0, 1] > 0.999 and np.ptp(band) > 230
    flat = seen(image("flat.tif", np.full_like(HILLS, 400 + 30 * HILLS[9, 9])), bands)
    assert (flat.pixels[4] == patch.pixels[4, 9, 9]).all()
    with pytest.raises(InputError, match=r"Band 5 .* from 1200 to 1230, and the model learned it from 39"):
        seen(image("high.tif", 1200 + 30 * HILLS), bands)


@pytest.mark.parametrize(("dtype", "colour"), [("uint8", 255), ("uint8", 0), ("uint16", 65535)])
def test_only_what_is_joined_to_the_edge_is_a_collar(dtype, colour, pixels, tmp_path):
    values = pixels.astype(dtype)
    values[:, :20, :20] = values[:, 200:240, 200:260] = colour
    valid = seen(save(tmp_path / "in.tif", values)).valid
    assert not valid[:20, :20].any() and (~valid).sum() == 400
    assert seen(save(tmp_path / "in.tif", values, nodata=0 if colour else 255)).valid.all()


@pytest.mark.parametrize("seed", range(4))
def test_any_window_has_the_collar_of_the_whole(seed, tmp_path, monkeypatch):
    monkeypatch.setattr(collar, "BLOCK", 16)
    rng = np.random.default_rng(seed)
    white = np.kron(rng.random((30, 25)) < 0.55, np.ones((5, 5), bool))
    white[:15, :15] = True
    expected = white & ~ndimage.binary_fill_holes(~white)
    with Imagery(str(save(tmp_path / "in.tif", np.uint8([np.where(white, 255, 90)] * 3)))) as imagery:
        for window in [*(Window(*rng.integers(0, 90, 2).tolist(), 30, 30) for _ in range(5)), imagery.grid.window]:
            assert (~imagery.read(window).valid == expected[window.toslices()]).all()
    assert 0 < expected.sum() < white.sum()


def test_exposure_is_one_decision_for_the_whole_raster(pixels, tmp_path):
    with Imagery(str(save(tmp_path / "in.tif", (pixels * 0.35 + 130).astype("uint8")))) as imagery:
        whole, part = imagery.read().pixels, imagery.read(Window(300, 300, 50, 50)).pixels
        assert "exposure corrected" in imagery.describe()
    assert (whole[:, 300:350, 300:350] == part).all() and whole.std() > 0.8 * pixels.std()


def test_a_picture_with_no_pixel_size_gets_no_sizes(pixels, tmp_path):
    picture = save(tmp_path / "in.png", pixels[:, :160, :160], driver="PNG", crs=None, transform=None)
    vectors = tmp_path / "out.gpkg"

    def columns(task, *more):
        log = run("predict", task, picture, "--model=fast", "--out", tmp_path / "out.tif", "--vectors", vectors, *more)
        found = read_layer(vectors, {"landcover": "landcover_summary", "roads": "centrelines"}[task])[1]
        return found, " ".join(log.notes)

    summary, log = columns("landcover")
    assert np.isnan(summary["hectares"]).all() and summary["percent"].sum() == pytest.approx(100) and " ha " not in log
    assert np.isnan(read_layer(vectors, "landcover")[1]["area_m2"]).all()
    lines, log = columns("roads")
    assert len(lines["length_m"]) and np.isnan([lines["length_m"], lines["width_m"]]).all() and " km " not in log
    assert columns("landcover", "--pixel-size=0.5")[0]["hectares"].sum() == pytest.approx(0.64)
