"""No output replaces the user's own work, unless that is asked for."""

import os
import pickle
import shutil
import sqlite3
import stat
from contextlib import closing
from pathlib import Path

import numpy as np
import pyogrio.raw
import pytest
import rasterio
import shapely
from scenes import CRS, QUICK, CancelAtHalf, draw_roads, make_dataset, read, read_layer, run, save, save_features

from engine.errors import Cancelled, InputError, OutputError, OverwriteError
from engine.files import check_outputs, overwriting, staged
from engine.rasters.grid import Grid
from engine.vectors import geopackage


def write(path, content):
    check_outputs([path], [])
    with staged(path) as scratch:
        scratch.write_bytes(content)


@pytest.mark.parametrize("suffix", [".tif", ".TIFF", ".html", ".png", ".csv", ".onnx", ".safetensors", ""])
def test_a_result_is_replaced_only_while_untouched(suffix, tmp_path):
    path, moved, content = tmp_path / f"out{suffix}", tmp_path / f"moved{suffix}", os.urandom(50)
    path.touch()
    write(path, b"first")
    write(path, content)
    shutil.copyfile(path, moved)
    write(moved, b"third")
    sealed = path.read_bytes()
    assert sealed.startswith(content)
    for edited in (b"mine", sealed + b"\n", sealed[:-1], bytes([sealed[0] ^ 1]) + sealed[1:], b"!" + sealed):
        path.write_bytes(edited)
        with pytest.raises(OverwriteError, match="--overwrite") as refusal, overwriting(False, moved):
            write(path, b"new")
        assert path.read_bytes() == edited
    assert pickle.loads(pickle.dumps(refusal.value)).path == path
    with overwriting(path):
        write(path, b"new")
    assert path.read_bytes().startswith(b"new") and {*tmp_path.iterdir()} == {path, moved}


def test_a_read_only_result_and_a_pipe_are_kept(tmp_path):
    write(tmp_path / "final.tif", b"result")
    (tmp_path / "final.tif").chmod(0o444)
    with pytest.raises(OverwriteError, match="read-only"):
        write(tmp_path / "final.tif", b"new")
    os.mkfifo(tmp_path / "pipe.html")
    with pytest.raises(OutputError, match="Give a file name"), overwriting(True):
        write(tmp_path / "pipe.html", b"new")


@pytest.mark.parametrize("option", ["--out", "--confidence", "--borders"])
def test_a_photo_named_as_an_output_is_kept(option, scene, tmp_path):
    photo = shutil.copyfile(scene, tmp_path / "photo.tif")
    (tmp_path / "link.tif").symlink_to(photo)
    for name in ("photo.tif", "link.tif"):
        with pytest.raises(OverwriteError):
            run("predict", "roads", scene, "--out", tmp_path / "map.tif", option, tmp_path / name)
    assert photo.read_bytes() == scene.read_bytes() and not (tmp_path / "map.tif").exists()


def test_a_map_survives_being_viewed_as_ours_and_being_painted_as_the_users(pixels, tmp_path):
    out = tmp_path / "map.tif"
    line = ("predict", "roads", save(tmp_path / "photo.tif", pixels[:, :64, :64]), "--out", out)
    run(*line)
    with rasterio.open(out) as viewed:
        viewed.stats()
    run(*line)
    with rasterio.open(out, "r+") as painted:
        painted.write(np.ones((8, 8), np.uint8), 1, window=((0, 8), (0, 8)))
    with pytest.raises(OverwriteError, match="edited"):
        run(*line)
    assert read(out)[:8, :8].all()


@pytest.fixture
def network(tmp_path):
    mask = save(tmp_path / "mask.tif", draw_roads([[(0, 50), (120, 50)], [(60, 0), (60, 120)]], (120, 120)))
    run("network", mask, "--out", tmp_path / "roads.gpkg")
    return mask, tmp_path / "roads.gpkg"


def execute(package, statement):
    with closing(sqlite3.connect(package)) as database, database:
        for name in ("ST_IsEmpty", "ST_MinX", "ST_MaxX", "ST_MinY", "ST_MaxY"):  # for the spatial index's triggers
            database.create_function(name, 1, lambda _: 1)
        database.execute(statement)


EDITS = {
    "drawn": lambda path: pyogrio.raw.write(
        path, shapely.to_wkb([shapely.LineString([(0, 0), (9, 9)])]), [], [],
        layer="centrelines", geometry_type="LineString", crs=CRS, append=True,
    ),
    "replaced": lambda path: save_features(path, [shapely.Point(1, 1)], layer="junctions"),
    "deleted": lambda path: execute(path, "DELETE FROM centrelines WHERE fid = 1"),
    "typed": lambda path: execute(path, "UPDATE centrelines SET width_m = 3.5 WHERE fid = 2"),
    "moved": lambda path: execute(path, "UPDATE junctions SET geom = (SELECT max(geom) FROM junctions)"),
    "new field": lambda path: execute(path, "ALTER TABLE surface ADD COLUMN name TEXT"),
    "renamed field": lambda path: execute(path, "ALTER TABLE borders RENAME COLUMN length_m TO metres"),
}  # fmt: skip


@pytest.mark.parametrize("edit", EDITS)
def test_edited_layers_survive_a_second_run(edit, network):
    mask, package = network
    EDITS[edit](package)
    edited = package.read_bytes()
    with pytest.raises(OverwriteError, match=r"layer '\w+'"):
        run("network", mask, "--out", package)
    assert package.read_bytes() == edited


def test_overwriting_a_geopackage_replaces_only_the_jobs_own_layers(network):
    mask, package = network
    save_features(package, [shapely.Point(1, 1)], layer="wells")
    execute(package, "VACUUM")
    EDITS["drawn"](package)
    run("network", mask, "--out", package, "--overwrite")
    run("network", mask, "--out", package)
    assert len(read_layer(package, "centrelines")[0]) == 4 and len(read_layer(package, "wells")[0]) == 1


def test_a_layer_that_no_early_check_named_is_protected_too(network):
    mask, package = network
    save_features(package, [shapely.Point(1, 1)], layer="wells")
    with rasterio.open(mask) as source:
        grid = Grid.of(source)
    with pytest.raises(OverwriteError, match="wells"), geopackage.updating(package, grid) as layers:
        layers.write("wells", None, None, {"depth": np.arange(3)})
    assert len(read_layer(package, "wells")[0]) == 1


def test_the_scratch_folder_is_an_ordinary_one_that_is_asked_for_once(tmp_path, monkeypatch):
    """On Windows a private folder passes its access on to what is moved out of it."""
    (tmp_path / "plain").mkdir()
    with staged(tmp_path / "out.tif", keep=False) as scratch:
        assert stat.S_IMODE(scratch.parent.stat().st_mode) == stat.S_IMODE((tmp_path / "plain").stat().st_mode)

    attempts, mkdir = [], os.mkdir

    def deny(path, *arguments):
        if Path(path).parent == tmp_path:
            attempts.append(path)
            raise PermissionError(13, "Access is denied")
        mkdir(path, *arguments)

    monkeypatch.setattr(os, "mkdir", deny)
    with pytest.raises(OutputError, match="Access is denied"):
        write(tmp_path / "out.tif", b"result")
    assert len(attempts) == 1


def test_a_file_saved_during_the_work_is_kept(tmp_path):
    with pytest.raises(OverwriteError), staged(tmp_path / "out.csv") as scratch:
        scratch.write_text("result")
        (tmp_path / "out.csv").write_text("mine")
    assert (tmp_path / "out.csv").read_text() == "mine"


def test_predictions_never_join_the_dataset(tmp_path):
    data = make_dataset(tmp_path / "data")
    shutil.copytree(data / "val/images", data / "test/images")
    (tmp_path / "link").symlink_to(data / "train/labels")
    before = sorted(data.rglob("*"))
    line = ("evaluate", "--model", "roads", "--data", data, "--split", "test", "--predictions")
    for folder in (data / "test/labels", data / "test/images", data / "val/labels", tmp_path / "link"):
        with pytest.raises(OutputError, match="dataset's own files"):
            run(*line, folder, "--overwrite")
    assert sorted(data.rglob("*")) == before
    for _ in range(2):
        run(*line, data / "predictions")
    shutil.copyfile(data / "val/labels/0.png", data / "predictions/0.png")
    with pytest.raises(OverwriteError):
        run(*line, data / "predictions")


@pytest.mark.parametrize("name", ["report.html", "settings.json", "metrics.jsonl", "samples.png", "curves.svg"])
def test_training_refuses_a_folder_where_it_would_replace_something(name, tmp_path):
    (tmp_path / name).write_text("mine")
    with pytest.raises(OverwriteError, match=name):
        run("train", "--model", "hns-gnn", "--data", tmp_path / "data", "--out", tmp_path)
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [(name, "mine")]


def test_a_run_leaves_the_users_labels_folder(pixels, tmp_path):
    (tmp_path / "your-labels").mkdir()
    lines = [shapely.LineString([(0, y), (192, y)]) for y in (30, 90, 160)]
    labels = ("--labels", save_features(tmp_path / "your-labels/roads.gpkg", lines))
    image = ("--image", save(tmp_path / "photo.tif", pixels[:, :192, :192]))
    run("train", "--model", "hns-gnn", "--out", tmp_path, "--steps", 1, "--overwrite", *QUICK, *image, *labels)
    assert os.listdir(tmp_path / "your-labels") == ["roads.gpkg"] and (tmp_path / "your-labels-2/classes.json").exists()


def test_a_resumed_run_keeps_an_edited_report(tmp_path):
    out, start = tmp_path / "run", ("--model", "hns-gnn", "--from", "fast", "--steps", 2, *QUICK)
    with pytest.raises(Cancelled):
        run("train", *start, "--data", make_dataset(tmp_path / "data"), "--out", out, log=CancelAtHalf())
    (out / "report.html").write_text("my notes")
    run("train", "--out", out, "--resume")
    assert [path.read_text() for path in out.glob("earlier-*")] == ["my notes"]
    assert "<html" in (out / "report.html").read_text()


def test_no_result_is_taken_for_imagery(network, tmp_path):
    mask, _ = network
    run("assess", mask, mask, "--disagreement", tmp_path / "result.tif")
    labels = save_features(tmp_path / "drawn.gpkg", [shapely.box(0, 0, 9, 9)] * 2, kind=["a", "b"])
    training = ("--model", "gib-rss", "--labels", labels, "--field", "kind", "--out", tmp_path / "run", "--image")
    for line in (("predict", "roads", "--out", tmp_path / "map.tif"), ("train", *training)):
        with pytest.raises(InputError, match="Choose the aerial image"):
            run(*line, tmp_path / "result.tif")
