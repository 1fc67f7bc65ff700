"""Many files, several devices, a cluster, and export."""

import os
import signal

import numpy as np
import onnxruntime
import psutil
import pytest
from distributed import Client, LocalCluster
from rasterio.windows import Window
from scenes import CancelAtHalf, Log, read, run, save
from serving import serving

from engine.errors import Cancelled, Refusal
from engine.inference import tiles
from engine.parallel import ordered_map
from engine.rasters.imagery import Imagery


def test_one_bad_file_among_many(scene, pixels, clean_roads, tmp_path):
    (tmp_path / "bad.tif").write_text("not an image")
    images, out = (tmp_path / "bad.tif", save(tmp_path / "good.tif", pixels), scene), tmp_path / "maps"
    with pytest.raises(Refusal, match=r"1 of 3 images.*bad\.tif"):
        run("predict", "roads", *images, "--out", out, "--confidence", out)
    assert len(list(out.glob("*.tif"))) == 4 and (read(out / "good_roads.tif") == clean_roads).all()
    with pytest.raises(Refusal, match="2 images are named scene"):
        run("predict", "roads", scene, tmp_path / "scene.jpg", "--out", out)


@pytest.fixture
def strip(pixels, tmp_path, monkeypatch):
    """A 16-bit raster of 24 tiles, and its map from one process."""
    monkeypatch.setattr(tiles, "MAX_SOURCE_CENTRE", 256)
    image = save(tmp_path / "strip.tif", np.tile(pixels[:, :128], (1, 1, 16)).astype("uint16") * 12)
    run("predict", "landcover", image, "--out", tmp_path / "alone.tif", "--device", "cpu")
    return image, read(tmp_path / "alone.tif")


def test_a_cluster_survives_a_killed_worker_and_resumes(strip, tmp_path):
    out, blocks = tmp_path / "out.tif", tmp_path / "out.tif.blocks"
    options = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": 50}
    with LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster, Client(cluster) as client:
        victims = list(client.run(os.getpid).values())[:1]

        class Accidents(Log):
            def advance(self, done, detail=""):
                if victims:
                    os.kill(victims.pop(), signal.SIGKILL)
                if done > 0.5:
                    raise Cancelled

        arguments = (
            "predict",
            "landcover",
            strip[0],
            "--out",
            out,
            "--device",
            "cpu",
            "--scheduler",
            cluster.scheduler_address,
        )
        with pytest.raises(Cancelled):
            run(*arguments, log=Accidents())
        kept = {path: path.stat().st_mtime_ns for path in blocks.rglob("*.npz")}
        assert 12 < len(kept) < 24 and not out.exists()

        class KeptBlocksStay(Log):
            def advance(self, done, detail=""):
                assert all(path.stat().st_mtime_ns == written for path, written in kept.items())

        run(*arguments, log=KeptBlocksStay())
    assert (read(out) == strip[1]).all() and not blocks.exists()


@pytest.mark.parametrize("task", ["landcover", "roads"])
def test_the_onnx_export_gives_the_engines_map(task, pixels, tmp_path, in_float32):
    run("export", "--model", task, "--size", 384, "--out", tmp_path / "model.onnx")
    run("predict", task, save(tmp_path / "in.tif", pixels), "--out", tmp_path / "out.tif", "--device", "cpu")
    (probability,) = onnxruntime.InferenceSession(tmp_path / "model.onnx").run(
        None, {"image": pixels[None].astype("float32")}
    )
    assert (probability[0].argmax(0) + (task == "landcover") == read(tmp_path / "out.tif")).mean() > 0.995
    assert b".py" not in (tmp_path / "model.onnx").read_bytes()


@pytest.mark.parametrize("tiled", [True, False])
def test_threads_read_the_same_pixels_and_leave_nothing_open(tiled, pixels, tmp_path):
    path = save(tmp_path / "in.tif", pixels, tiled=tiled, compress="deflate")
    windows = [Window(*corner, 90, 90) for corner in np.random.default_rng(0).integers(0, 290, (60, 2)).tolist()]
    with Imagery(str(path)) as imagery:
        for window, patch in zip(windows, ordered_map(imagery.read, windows, 4), strict=True):
            assert (patch.pixels == pixels[:, *window.toslices()]).all()
        handles = [each.path for each in psutil.Process().open_files()].count(str(path))
    assert (handles > 1) == tiled and str(path) not in [each.path for each in psutil.Process().open_files()]


def test_a_resumed_job_maps_again_what_changed_in_a_remote_image(pixels, tmp_path, monkeypatch):
    monkeypatch.setattr(tiles, "MAX_SOURCE_CENTRE", 256)
    wide = np.tile(pixels[:, :64], (1, 1, 3))
    image, out = save(tmp_path / "in.tif", wide), tmp_path / "out.tif"
    options = {"host": "127.0.0.1", "protocol": "tcp://", "dashboard_address": None, "silence_logs": 50}
    with serving(image) as port, LocalCluster(n_workers=1, threads_per_worker=1, processes=False, **options) as cluster:
        address = f"http://127.0.0.1:{port}/in.tif"
        job = ("predict", "roads", address, "--model=fast", "--out", out, "--scheduler", cluster.scheduler_address)
        with pytest.raises(Cancelled):
            run(*job, log=CancelAtHalf())
        save(image, wide[:, ::-1, ::-1])
        run(*job)
    run("predict", "roads", image, "--model=fast", "--out", tmp_path / "alone.tif")
    assert (read(out) == read(tmp_path / "alone.tif")).all()
