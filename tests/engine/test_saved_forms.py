"""One scene, saved in many ways, gives one map."""

import zipfile

import numpy as np
import pytest
import rasterio
import rasterio.shutil
from rasterio import Affine
from rasterio.control import GroundControlPoint
from rasterio.enums import ColorInterp as Colour
from rasterio.rpc import RPC
from rasterio.warp import Resampling, calculate_default_transform, reproject
from scenes import CRS, NORTH, TRANSFORM, WEST, iou, read, run, save
from scipy.ndimage import center_of_mass

from engine.errors import Refusal
from engine.rasters.imagery import Imagery
from engine.rasters.options import ReadOptions

RGB = (Colour.red, Colour.green, Colour.blue)
COLLAR = np.s_[..., :100]


def seen(path, **options):
    with Imagery(str(path), ReadOptions(**options)) as imagery:
        return imagery.read()


def with_hot_pixels(values):
    values[:, ::12, ::12] = 65535
    return values


VALUES = {
    "8 bits in 16": lambda p: p.astype("uint16"),
    "10 bits": lambda p: p.astype("uint16") * 4,
    "11 bits": lambda p: p.astype("uint16") * 8,
    "12 bits, saturated": lambda p: with_hot_pixels(p.astype("uint16") * 16),
    "16 bits": lambda p: p.astype("uint16") * 257,
    "reflectance": lambda p: p.astype("int16") * 12,
    "offset": lambda p: p.astype("uint16") * 40 + 7000,
    "signed": lambda p: (p.astype("int32") * 257 - 32768).astype("int16"),
    "signed bytes": lambda p: (p.astype("int16") - 128).astype("int8"),
    "fractions": lambda p: p.astype("float32") / 255,
    "floats": lambda p: p.astype("float64"),
}


@pytest.mark.parametrize("form", VALUES)
def test_values_are_brought_to_8_bits(form, pixels, tmp_path):
    patch = seen(save(tmp_path / "in.tif", VALUES[form](pixels)))
    assert patch.valid.all()
    assert np.abs(patch.pixels.astype(int) - pixels).mean() < (
        16 if form in ("offset", "signed", "signed bytes", "reflectance") else 2
    )


def test_a_large_saturated_part_does_not_set_the_range(pixels, tmp_path):
    values = pixels.astype("uint16") * 16
    values[:, 100:200] = 65535
    assert np.abs(seen(save(tmp_path / "in.tif", values)).pixels[:, 200:].astype(int) - pixels[:, 200:]).mean() < 8


def test_black_inside_an_image_is_imagery(pixels, tmp_path):
    shadowed = pixels.copy()
    shadowed[:, 100:150, 100:150] = 0
    assert seen(save(tmp_path / "in.tif", shadowed)).valid.all()
    shadowed[COLLAR] = 0
    assert seen(save(tmp_path / "in.tif", shadowed), nodata=[]).valid.all()


def test_each_bands_own_scale_and_offset_apply(pixels, tmp_path):
    stored = pixels.astype("uint16") * np.array([10, 20, 40], "uint16")[:, None, None] + 100
    scales = [1 / 2550, 1 / 5100, 1 / 10200]
    patch = seen(save(tmp_path / "in.tif", stored, {"scales": scales, "offsets": [-100 * each for each in scales]}))
    assert (patch.pixels == pixels).all()


def test_scaling_is_one_for_the_whole_raster(pixels, tmp_path):
    wide = np.concatenate([pixels] * 4 + [pixels // 4], axis=2).astype("uint16") * 8
    with Imagery(str(save(tmp_path / "in.tif", wide))) as imagery:
        dark = imagery.read(rasterio.windows.Window(4 * 384, 0, 384, 384))
    assert np.abs(dark.pixels.astype(int) - pixels // 4).max() <= 1


@pytest.mark.parametrize(
    ("order", "marks", "options"),
    [
        ([2, 1, 0], {"colorinterp": RGB[::-1]}, {}),
        ([2, 1, 0], {"descriptions": ("Blue", "GREEN", "band_red")}, {}),
        ([3, 2, 1, 0, 3], {"descriptions": ("Coastal Blue", "Blue", "Green", "Red", "RedEdge")}, {}),
        ([1, 2, 0], {}, {"bands": [3, 1, 2]}),
        ([0, 1, 2, 3], {"colorinterp": (*RGB, Colour.alpha)}, {}),
    ],
)
def test_bands_are_found(order, marks, options, pixels, tmp_path):
    infrared = (250 - 2 * pixels[:1].astype(int)).clip(0).astype("uint8")
    patch = seen(save(tmp_path / "in.tif", np.vstack([pixels, infrared])[order], marks), **options)
    assert (patch.pixels == pixels).all() and patch.valid.all()


def test_false_colour_is_refused(pixels, tmp_path):
    with pytest.raises(Refusal, match="false-colour"):
        seen(save(tmp_path / "in.tif", pixels, {"descriptions": ("NIR", "Red", "Green")}))


def test_palette_and_grey(pixels, tmp_path):
    path = save(tmp_path / "in.tif", pixels[0])
    assert (seen(path).pixels == pixels[0]).all()
    with rasterio.open(path, "r+") as file:
        file.write_colormap(1, {value: (value ^ 7, value ^ 1, value) for value in range(256)})
    assert (seen(path).pixels == np.stack([pixels[0] ^ 7, pixels[0] ^ 1, pixels[0]])).all()


@pytest.mark.parametrize("kind", ["value", "white", "nan", "undeclared", "black", "alpha", "mask", "user"])
def test_no_data_stays_no_data_and_makes_no_roads(kind, pixels, clean_roads, tmp_path):
    path, opaque = tmp_path / "in.tif", np.full((384, 384), 255, "uint8")
    opaque[COLLAR] = 0
    fill = {"white": 255, "nan": np.nan, "undeclared": -9999}.get(kind, 0)
    values = pixels.astype("float32" if kind in ("nan", "undeclared") else "uint8")
    values[COLLAR] = fill
    values[0, 200, 200] = 0  # one dark band is no hole
    if kind == "alpha":
        save(path, np.vstack([values, opaque[None]]), {"colorinterp": (*RGB, Colour.alpha)})
    else:
        save(path, values, nodata=fill if kind in ("value", "white") else None)
    if kind == "mask":
        with rasterio.open(path, "r+") as file:
            file.write_mask(opaque)
    run("predict", "roads", path, "--out", tmp_path / "out.tif", *(["--nodata", "0"] if kind == "user" else []))
    roads = read(tmp_path / "out.tif")
    assert ((roads == 255) == (opaque == 0)).all()
    assert (roads != clean_roads)[:, 100:110].mean() < 0.02
    assert iou(roads[:, 100:] == 1, clean_roads[:, 100:] == 1) > 0.9


def warped(path, pixels, crs, resolution=None, grid=None):
    bounds = (WEST, NORTH - 384, WEST + 384, NORTH)
    transform, width, height = grid or calculate_default_transform(CRS, crs, 384, 384, *bounds, resolution=resolution)
    out = np.zeros((3, height, width), "uint8")
    reproject(
        pixels,
        out,
        TRANSFORM,
        src_crs=CRS,
        dst_transform=transform,
        dst_crs=crs,
        dst_nodata=0,
        resampling=Resampling.cubic,
    )
    return save(path, out, crs=crs, transform=transform, nodata=0)


def by_control_points(path, pixels):
    points = [GroundControlPoint(row, col, *(TRANSFORM @ (col / 2, row / 2))) for row in (0, 768) for col in (0, 768)]
    return save(path, pixels.repeat(2, 1).repeat(2, 2), transform=None, gcps=points)


TURNED = TRANSFORM @ Affine.translation(192, 192) @ Affine.rotation(30) @ Affine.translation(-270, -270)
PLACES = {
    "degrees": lambda path, p: warped(path, p, "EPSG:4326"),
    "web mercator": lambda path, p: warped(path, p, "EPSG:3857", 0.6),
    "feet": lambda path, p: warped(path, p, "+proj=utm +zone=31 +units=us-ft +datum=WGS84", 1),
    "fine": lambda path, p: warped(path, p, CRS, 0.23),
    "coarse": lambda path, p: warped(path, p, CRS, 1.5),
    "not square": lambda path, p: warped(path, p, CRS, (0.4, 1.0)),
    "rotated": lambda path, p: warped(path, p, CRS, grid=(TURNED, 540, 540)),
    "south up": lambda path, p: save(path, p[:, ::-1], transform=Affine(1, 0, WEST, 0, 1, NORTH - 384)),
    "control points": by_control_points,
}


@pytest.mark.parametrize("form", PLACES)
def test_the_result_is_on_the_inputs_grid_with_no_shift(form, pixels, clean_roads, tmp_path):
    image = PLACES[form](tmp_path / "in.tif", pixels)
    run("predict", "roads", image, "--out", tmp_path / "out.tif")
    roads = np.zeros((384, 384), "float32")
    with rasterio.open(image) as source, rasterio.open(tmp_path / "out.tif") as result:
        assert (result.shape, result.crs, result.transform) == (source.shape, source.crs, source.transform)
        assert len(result.gcps[0]) == len(source.gcps[0])
        reproject(
            rasterio.band(result, 1),
            roads,
            dst_crs=CRS,
            dst_transform=TRANSFORM,
            dst_nodata=0,
            resampling=Resampling.average,
        )
    assert iou(roads > 0.5, clean_roads == 1) > 0.85
    for axis, part in enumerate((np.s_[30:110, 90:160], np.s_[110:180, 10:90])):  # each has one road, across that axis
        assert center_of_mass(roads[part])[axis] == pytest.approx(center_of_mass(clean_roads[part])[axis], abs=0.35)


def test_a_sensor_model_gives_the_pixel_size_and_is_kept(pixels, tmp_path):
    def term(index, value=1.0):
        return [value if each == index else 0.0 for each in range(20)]

    model = RPC(0, 100, 0, 0.001, term(0), term(2, -1), 192, 192, 10, 0.001, term(0), term(1), 192, 192)
    log = run(
        "predict",
        "roads",
        save(tmp_path / "in.tif", pixels, crs=None, transform=None, rpcs=model),
        "--out",
        tmp_path / "out.tif",
    )
    assert "0.58 x 0.576 m" in log.notes[0]
    with rasterio.open(tmp_path / "out.tif") as result:
        assert result.rpcs.long_off == 10


def test_no_georeference_and_paths_of_all_kinds(pixels, clean_roads, tmp_path):
    plain = save(tmp_path / "Łódź 北 (v2) 100%!.PNG", pixels, driver="PNG", crs=None, transform=None)
    rasterio.shutil.copy(plain, tmp_path / "in.vrt", driver="VRT")
    with zipfile.ZipFile(tmp_path / "in.zip", "w") as archive:
        archive.write(plain, "in.png")
    for source in (plain, tmp_path / "in.vrt", f"/vsizip/{tmp_path}/in.zip/in.png"):
        run("predict", "roads", source, "--out", tmp_path / "결과 #1.tif")
        assert (read(tmp_path / "결과 #1.tif") == clean_roads).all()


def test_coarse_imagery_is_refused_with_both_sizes(pixels, tmp_path):
    image = save(tmp_path / "in.tif", pixels, transform=TRANSFORM @ Affine.scale(30))
    with pytest.raises(Refusal, match=r"30 m.* 1 m"):
        run("predict", "roads", image, "--out", tmp_path / "out.tif")
    run("predict", "roads", image, "--out", tmp_path / "out.tif", "--pixel-size", 1)
    assert read(tmp_path / "out.tif").any()
