"""Each kind of file that is read, damaged, gives one plain line."""

import subprocess
import sys

import numpy as np
import pytest
import rasterio.shutil
import shapely
from scenes import QUICK, CancelAtHalf, make_dataset, run, save, save_features

from engine.errors import Cancelled, InputError
from engine.rasters.imagery import Imagery
from engine.vectors.user_layer import read_layer

DAMAGE = {
    "empty": lambda content: b"",
    "cut short": lambda content: content[: len(content) * 2 // 5],
    "a web page": lambda content: b"<html>Sign in</html>",
}
RASTERS = [(driver, name, name) for driver, name in (("COG", "a.tif"), ("JP2OpenJPEG", "a.jp2"), ("VRT", "a.vrt"))]
RASTERS += [("GPKG", "a.gpkg", "a.gpkg"), ("ENVI", "a.bil", "a.bil")]
RASTERS += [("PNG", "a.png", "a.png.aux.xml"), ("JPEG", "a.jpg", "a.wld")]


@pytest.mark.parametrize("damage", DAMAGE)
@pytest.mark.parametrize(("driver", "name", "part"), RASTERS)
def test_a_damaged_raster(driver, name, part, damage, pixels, tmp_path):
    with rasterio.Env(GDAL_PAM_ENABLED=driver != "JPEG"):
        options = {"worldfile": "yes"} if driver == "JPEG" else {}
        rasterio.shutil.copy(save(tmp_path / "whole.tif", pixels[:, :64, :64]), tmp_path / name, driver, **options)
    (tmp_path / part).write_bytes(DAMAGE[damage]((tmp_path / part).read_bytes()))
    with pytest.raises(InputError, match=part), Imagery(str(tmp_path / name)) as imagery:
        imagery.read()


@pytest.mark.parametrize("damage", DAMAGE)
@pytest.mark.parametrize("part", ["a.gpkg", "a.geojson", "a.fgb", "a.shp", "a.shx"])
def test_a_damaged_layer(part, damage, tmp_path):
    boxes = [shapely.box(x, 0, x + 1, 1) for x in range(50)]
    layer = save_features(tmp_path / part.replace("shx", "shp"), boxes, kind=["road"] * 50)
    (tmp_path / part).write_bytes(DAMAGE[damage]((tmp_path / part).read_bytes()))
    with pytest.raises(InputError, match=layer.name):
        read_layer(str(layer))


def test_band_names_that_are_not_utf_8(pixels, tmp_path):
    path = save(tmp_path / "a.tif", pixels[:, :9, :9], {"descriptions": ("Rot", "Gr_n", "Blau")})
    path.write_bytes(path.read_bytes().replace(b"Gr_n", b"Gr\xfcn"))
    with pytest.raises(InputError, match="band names"):
        Imagery(str(path))


def test_garbled_words_from_gdal_stay_out_of_the_one_line(tmp_path):
    path = save(tmp_path / "a.gpkg", np.ones((9, 9), "uint8"), driver="GPKG")
    path.write_bytes(path.read_bytes().replace(b"CREATE TABLE", b"CREATE T\x82BLE"))
    command = [sys.executable, "-m", "engine.sample", path, "--out", tmp_path / "points.gpkg"]
    (line,) = subprocess.run(command, capture_output=True, text=True).stderr.splitlines()
    assert "damaged" in line


def test_a_log_that_was_cut_short_does_not_stop_a_run(tmp_path):
    start = ("--model=hns-gnn", "--from=scratch", "--steps=2", "--set", "width=0.25", *QUICK)
    with pytest.raises(Cancelled):
        run("train", *start, "--data", make_dataset(tmp_path / "data"), "--out", tmp_path / "run", log=CancelAtHalf())
    (tmp_path / "run/metrics.jsonl").write_bytes(b'{"step": 1, "sco\xff')
    (tmp_path / "run/report.html").unlink()
    run("train", "--out", tmp_path / "run", "--resume")
    assert "Samples" in (tmp_path / "run/report.html").read_text(encoding="utf-8")
