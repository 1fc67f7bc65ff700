"""The Python package and the command line, as fronts on the same jobs."""

import importlib
import inspect
import logging
import os
import pickle
import shutil
import subprocess
import sys
from pathlib import Path

import landgraph
import numpy as np
import pytest
from scenes import Log, read, read_layer, run, save

from engine import cli, jobs
from engine.jobs.predict import PredictRequest
from engine.jobs.train import TrainRequest

ROOT = Path(__file__).parents[2]


def parsed(command, line):
    job = jobs.load(command)
    return job.request(**{k: v for k, v in cli.Parser(job, command).values(line.split()).items() if k != "json"})


@pytest.mark.parametrize("command", jobs.COMMANDS)
def test_each_command_has_a_function_a_module_and_help_for_every_option(command):
    job, function = jobs.load(command), getattr(landgraph, command)
    assert list(inspect.signature(function).parameters) == [*(each.name for each in job.parameters), "progress"]
    assert pickle.loads(pickle.dumps(function)) is function
    assert importlib.import_module(f"engine.{command}").__doc__ == f"python -m engine.{command}"
    shown = "".join(cli.Parser(job, command).format_help().split())
    for each in job.parameters:
        assert each.help and "".join(each.help.split()) in shown and each.help in function.__doc__, each.name


def test_words_become_the_same_request_as_keywords():
    expected = PredictRequest("roads", "a.tif", out="b.tif", bands=(3, 2, 1), nodata=[-3e38, (0, 5)], max_gap=0)
    rest = "--out b.tif --nodata -3e38 --max-gap=0 --nodata=0:5"
    for line in ("roads a.tif --bands 3,2,1", "roads --bands 3,2,1 a.tif", "--bands 3 2 1 roads a.tif"):
        assert parsed("predict", f"{line} {rest}") == expected
    assert (expected.out, expected.images, expected.nodata) == (Path("b.tif"), ["a.tif"], [(-3e38, -3e38), (0, 5)])


def test_a_training_images_options_follow_it():
    line = "--out r --crs EPSG:3857 --image a b --bands 3,2,1 --image c --nodata 0 --set heads=2 --from fast"
    images = ["a", {"source": "b", "bands": [3, 2, 1]}, {"source": "c", "nodata": 0}]
    expected = TrainRequest(out="r", crs="EPSG:3857", image=images, settings={"heads": "2"}, start="fast")
    assert parsed("train", line) == expected and [each.bands for each in expected.image] == [None, [3, 2, 1], None]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("network a --out b --max-gap -1", "Wrong --max-gap: '-1' should be greater than or equal to 0."),
        ("predict roads a --out b --pixel-size nan", "Wrong --pixel-size: 'nan' should be a finite number."),
        ("predict roads a --out b --bands red", "Wrong --bands: 'red' should be a valid integer."),
        ("train --out b --model unet", "Wrong --model: 'unet' should be one of gib-rss, hns-gnn."),
        ("train --out b --crop 100", "Wrong --crop: '100' should be a multiple of 32."),
        ("train --out b --model gib-rss --data a --set heads=3", "heads must be 1, 2, 4 or 8. The default is 4."),
        ("predict roads a", "The following arguments are required: --out. See landgraph predict --help."),
        ("map", "There is no command 'map'. Choose one of predict,"),
    ],
)
def test_a_wrong_option_is_named(line, message):
    with pytest.raises(landgraph.OptionError) as refusal:
        run(*line.split())
    assert message in str(refusal.value)


def test_predict_from_python(pixels, clean_roads, tmp_path, caplog, capsys):
    image, done = save(tmp_path / "photo.tif", pixels), []
    with caplog.at_level(logging.INFO, "landgraph"):
        result = landgraph.predict("roads", image, out=str(tmp_path / "a.tif"), model="fast", progress=done.append)
    assert (result.out, result.model, result.tier) == (tmp_path / "a.tif", "roads:fast", "fast")
    assert (read(result.out) == clean_roads).all() and result.classes == {0: "background", 1: "road"}
    assert done[-1] == 1 and "Running roads:fast" in caplog.text and not capsys.readouterr().out
    assert landgraph.assess(result.out, result.out).scores.classes["road"].iou == 1


def test_an_existing_folder_takes_a_single_image(scene, tmp_path):
    folder = tmp_path / "maps v1.2"
    folder.mkdir()
    found = run("predict", "roads", scene, "--out", tmp_path / "a.tif", "--vectors", folder, "--json").json
    assert (found["out"], found["vectors"]) == (str(tmp_path / "a.tif"), str(folder / "scene_roads.gpkg"))
    lengths = read_layer(found["vectors"], "centrelines")[1]["length_m"]
    assert found["summaries"][0]["kilometres"] == pytest.approx(lengths.sum() / 1000, abs=0.01)
    cover = landgraph.predict("landcover", scene, out=folder, vectors=folder)
    assert sum(cover.summaries[0].hectares.values()) == pytest.approx(384**2 / 1e4)
    assert (cover.out, cover.vectors) == (folder / "scene_landcover.tif", folder / "scene_landcover.gpkg")


def test_errors_have_names_and_progress_can_cancel(scene, tmp_path):
    def cancel(done):
        raise landgraph.Cancelled

    for error, changes in (
        (landgraph.InputError, {"images": tmp_path / "missing.tif"}),
        (landgraph.ModelError, {"model": "landcover:fast"}),
        (landgraph.DeviceError, {"device": "cuda:99"}),
        (landgraph.OutputError, {"out": scene}),
        (landgraph.OptionError, {"task": "rivers"}),
        (landgraph.Cancelled, {"progress": cancel}),
        (TypeError, {"colour": "red"}),
    ):
        with pytest.raises(error):
            landgraph.predict(**{"task": "roads", "images": scene, "out": tmp_path / "a.tif"} | changes)
    assert not os.listdir(tmp_path)


def test_an_array_maps_as_its_file_does(pixels, clean_roads):
    log = Log()
    result = landgraph.predict("roads", pixels, pixel_size=1, progress=log)
    assert (result.map == clean_roads).all() and (result.map == (result.confidence >= 50)).all()
    assert 0 < result.borders.mean() < 0.2 and log.done[-1] == 1
    assert (landgraph.predict("roads", pixels.transpose(1, 2, 0), pixel_size=1).map == clean_roads).all()


@pytest.mark.parametrize("form", ["masked", "nan", "int64"])
def test_arrays_as_notebooks_hold_them(form, pixels):
    part, hidden = pixels[:, :128, :160], np.zeros((3, 128, 160), bool)
    hidden[:, :, -20:] = True
    given, options = {
        "masked": (np.ma.array(part, mask=hidden), {}),
        "nan": (np.where(hidden, np.nan, part / 255), {}),
        "int64": (np.where(hidden, -1, part.astype(np.int64))[::-1], {"nodata": -1, "bands": [3, 2, 1]}),
    }[form]
    plain, found = landgraph.predict("landcover", part), landgraph.predict("landcover", given, **options)
    assert ((found.map == 255) == hidden[0]).all() and found.borders is None
    assert (found.map == plain.map)[:, :100].mean() > 0.95


@pytest.mark.parametrize("shape", [(5,), (2, 3, 64, 64), (3, 0, 64), (40, 40, 40)])
def test_an_array_that_is_no_image(shape):
    with pytest.raises(landgraph.InputError, match="is not an image"):
        landgraph.predict("roads", np.zeros(shape))


def test_the_wheel_works_outside_the_checkout_and_starts_without_the_heavy_libraries(tmp_path):
    source, site = tmp_path / "source", tmp_path / "site"
    for name in ("engine", "api"):
        shutil.copytree(ROOT / name, source / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, source)
    install = ("install", "--no-deps", "--no-index", "--no-build-isolation", "--no-compile", "--target", site, source)
    subprocess.run([sys.executable, "-m", "pip", *install], check=True, capture_output=True)
    shutil.rmtree(source)

    def output(*command):
        return subprocess.check_output(command, cwd=tmp_path, env=os.environ | {"PYTHONPATH": str(site)}, text=True)

    assert set(jobs.COMMANDS) <= set(output(site / "bin/landgraph", "--help").split())
    look = "import sys, landgraph, engine; print(landgraph.__file__, engine.__file__, *sys.modules, sep='\\n')"
    modules = output(sys.executable, "-c", look).splitlines()
    assert modules[:2] == [str(site / name / "__init__.py") for name in ("landgraph", "engine")]
    assert not {"torch", "rasterio", "shapely", "scipy", "pyogrio"} & set(modules)
    data = {path.relative_to(ROOT) for path in ROOT.glob("engine/**/*.*") if path.suffix != ".pyc"}
    assert all((site / path).exists() for path in data) and (site / "landgraph/py.typed").exists()
