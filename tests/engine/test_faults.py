"""When things go wrong there is one clear line, and nothing is lost or left behind."""

import json
import os
import signal
import subprocess
import sys
import time
from dataclasses import replace

import numpy as np
import pytest
import rasterio.shutil
import safetensors.numpy
import torch
from scenes import Log, read, run, save, shipped
from serving import serving

from engine.errors import Cancelled, Refusal
from engine.files import staged
from engine.models import file as model_file

EARLIER = b"an earlier result"


@pytest.fixture
def out(tmp_path):
    """An output with an earlier result under its name, which must come through whole and alone."""
    path = tmp_path / "results" / "out.tif"
    with staged(path) as scratch:
        scratch.write_bytes(EARLIER)
    earlier = path.read_bytes()
    yield path
    assert os.listdir(path.parent) == ["out.tif"] and path.read_bytes() == earlier


@pytest.fixture(scope="module")
def large(pixels, tmp_path_factory):
    return save(tmp_path_factory.mktemp("large") / "large.tif", np.tile(pixels, (1, 2, 60)))


def command(*arguments):
    return [sys.executable, "-m", "engine.predict", *map(str, arguments), "--model=fast"]


def test_a_refusal_is_one_line(out):
    done = subprocess.run(command("roads", "nowhere.tif", "--out", out), capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (1, "There is no file at nowhere.tif. Check the path.\n")


@pytest.mark.parametrize("kind", ["page", "empty", "folder", "GTiff", "JPEG", "PNG", "VRT"])
def test_unreadable_inputs(kind, pixels, tmp_path, out):
    image = tmp_path / "in.dat"
    if kind in ("page", "empty"):
        image.write_text("<html>Please sign in</html>" * (kind == "page"))
    elif kind == "folder":
        image.mkdir()
    elif kind == "VRT":
        rasterio.shutil.copy(save(tmp_path / "gone.tif", pixels), image, driver="VRT")
        (tmp_path / "gone.tif").unlink()
    else:
        image.write_bytes(save(image, pixels, driver=kind).read_bytes()[:9000])
    with pytest.raises(Refusal, match=r"in\.dat"):
        run("predict", "roads", image, "--out", out)


def test_outputs_that_are_inputs_or_each_other(pixels, tmp_path):
    image = save(tmp_path / "in.tif", pixels)
    before = image.read_bytes()
    rasterio.shutil.copy(image, tmp_path / "inner.vrt", driver="VRT")
    (tmp_path / "outer.vrt").write_text((tmp_path / "inner.vrt").read_text().replace("in.tif", "inner.vrt"))
    (tmp_path / "link.tif").symlink_to(image)
    for source, target in ((image, image), (image, tmp_path / "link.tif"), (tmp_path / "outer.vrt", image)):
        with pytest.raises(Refusal, match="also an input"):
            run("predict", "roads", source, "--out", target)
    with pytest.raises(Refusal, match="two outputs"):
        run("predict", "roads", image, "--out", tmp_path / "a.tif", "--borders", tmp_path / "." / "a.tif")
    assert image.read_bytes() == before


def test_a_result_is_not_taken_for_an_image(scene, tmp_path, out):
    run("predict", "landcover", scene, "--out", tmp_path / "cover.tif")
    with pytest.raises(Refusal, match="Choose the aerial image"):
        run("predict", "roads", tmp_path / "cover.tif", "--out", out)


def test_an_unwritable_folder(scene, out):
    with pytest.raises(Refusal, match="Cannot write"):
        run("predict", "roads", scene, "--out", out, "--vectors", out / "layers.gpkg")


@pytest.mark.parametrize(("room", "extra"), [(500, "--confidence"), (9000, "--confidence"), (60000, "--vectors")])
def test_a_full_disk(room, extra, scene, out):
    resource = pytest.importorskip("resource")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (room, limits[1]))
    try:
        with pytest.raises(Refusal, match="Cannot write"):
            run(
                "predict",
                "roads",
                scene,
                "--out",
                out,
                extra,
                out.with_name("x.gpkg" if extra == "--vectors" else "x.tif"),
            )
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


@pytest.mark.parametrize("at", [0, 0.9])
def test_cancel(at, scene, out):
    class Impatient(Log):
        def advance(self, done, detail=""):
            if done >= at:
                raise Cancelled

    with pytest.raises(Cancelled):
        run("predict", "roads", scene, "--out", out, "--vectors", out.with_suffix(".gpkg"), log=Impatient())


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL])
def test_stopped_by_a_signal_and_then_run_again(how, large, scene, out):
    # A test runner in the background ignores Ctrl-C, and so would its children.
    process = subprocess.Popen(
        command("roads", large, "--out", out), stderr=subprocess.PIPE, text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )  # fmt: skip
    while not list(out.parent.glob(".*/out.tif")):
        assert process.poll() is None
        time.sleep(0.02)
    process.send_signal(how)
    assert process.communicate()[1] == ("Stopped.\n" if how == signal.SIGINT else "")
    again = out.with_name("again.tif")
    run("predict", "roads", scene, "--out", again)
    assert read(again).any()
    rasterio.shutil.delete(again)


def test_bad_model_files(scene, tmp_path, out):
    good = shipped("roads")
    (tmp_path / "cut").write_bytes(good.read_bytes()[:-1000])
    safetensors.numpy.save_file({"weight": np.zeros(3)}, tmp_path / "foreign")
    torch.save({}, tmp_path / "pickled")
    model = model_file.load(good)
    model_file.save(replace(model, card=replace(model.card, format_version=99)), tmp_path / "newer")
    flipped = bytearray(good.read_bytes())
    flipped[-500_000:-400_000] = bytes(100_000)
    (tmp_path / "zeroed").write_bytes(flipped)
    for name, cause in {
        "cut": "damaged", "foreign": "not a LandGraph", "pickled": "not a LandGraph", "newer": "newer LandGraph",
        "zeroed": "damaged", "missing": "no model file", shipped("landcover"): "for landcover",
    }.items():  # fmt: skip
        with pytest.raises(Refusal, match=cause):
            run("predict", "roads", scene, "--out", out, "--model", tmp_path / name)


def test_a_named_device_that_is_unusable_is_refused(scene, out):
    with pytest.raises(Refusal, match="cuda:99"):
        run("predict", "roads", scene, "--out", out, "--device", "cuda:99")


def test_a_gpu_that_torch_cannot_start_is_not_swapped_for_the_cpu(monkeypatch):
    from engine.runtimes import device

    monkeypatch.setattr(torch.version, "cuda", "13.0")
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(device, "has_nvidia_gpu", lambda: True)
    if not torch.backends.cuda.is_built():
        with pytest.raises(Refusal, match="cuda"):
            device.Device("auto")
    assert device.Device("cpu").is_cpu


def test_a_job_past_the_limit_is_refused_with_its_size(tmp_path, out):
    bands = "".join(f'<VRTRasterBand dataType="Byte" band="{band}"/>' for band in (1, 2, 3))
    (tmp_path / "world.vrt").write_text(f'<VRTDataset rasterXSize="2000000" rasterYSize="1000000">{bands}</VRTDataset>')
    with pytest.raises(Refusal, match="2,000,000 x 1,000,000"):
        run("predict", "roads", tmp_path / "world.vrt", "--out", out)


def test_a_geotiff_over_http_and_its_secrets(scene, clean_roads, tmp_path):
    rasterio.shutil.copy(scene, tmp_path / "cloud.tif", driver="COG")
    with serving(tmp_path / "cloud.tif") as port:
        address = f"http://me:hunter2@127.0.0.1:{port}/%s.tif?key=hunter2"
        good, bad = (
            subprocess.run(
                command("roads", address % name, "--out", tmp_path / "out.tif"), capture_output=True, text=True
            )
            for name in ("cloud", "missing")
        )
    assert (read(tmp_path / "out.tif") == clean_roads).mean() > 0.999
    assert bad.returncode and "missing.tif" in bad.stderr
    assert "hunter2" not in f"{good.stdout}{good.stderr}{bad.stderr}{(tmp_path / 'out.tif').read_bytes()}"


@pytest.mark.parametrize(
    "text",
    [
        "https://me:hun/ter2@host/a.tif",
        "(a.tif?token=hunter2, band 1: failed)",
        'PG:dbname=x password="my hunter2"',
        "/vsicurl?header.Authorization=Bearer hunter2&url=https://host/a.tif",
    ],
)
def test_no_refusal_quotes_a_secret(text):
    assert "ter2" not in str(Refusal(f"Cannot open {text}. Check it."))


def test_the_worker_outlives_a_refusal_and_ends_with_its_parent(scene, large, tmp_path, out):
    worker = subprocess.Popen(
        [sys.executable, "-m", "engine.worker"], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    )

    assert f"-{worker.pid}-" in json.loads(worker.stdout.readline())["scratch"]

    def ask(image, target, until):
        request = {"task": "roads", "images": str(image), "out": str(target), "model": "fast"}
        print(json.dumps({"command": "predict", "request": request}), file=worker.stdin, flush=True)
        return next(
            reply for reply in map(json.loads, worker.stdout) if reply.keys() - {"note", "progress"} or until in reply
        )

    assert ask("nowhere.tif", out, "refusal") == {
        "refusal": "There is no file at nowhere.tif. Check the path.",
        "error": "InputError",
    }
    assert ask(scene, tmp_path / "fine.tif", "result")["result"]["out"] == str(tmp_path / "fine.tif")
    assert ask(large, out, "progress")["progress"] < 0.5
    worker.stdin.close()
    assert worker.wait(30) in (0, 1)
