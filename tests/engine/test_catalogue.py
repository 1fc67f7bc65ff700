"""Which model a name means, and what happens when the default one's download cannot be had."""

import json
import shutil

import pytest
import rasterio
from scenes import Log, run, shipped

from engine.errors import DownloadError, ModelError
from engine.models import catalogue, downloads
from engine.models import file as model_file


@pytest.fixture
def both_tiers(tmp_path, monkeypatch):
    """As released, but with light weights under the accurate names. Gives the downloads that were asked for."""
    for each in catalogue.CATALOGUE.values():
        shutil.copy(shipped(each.task), tmp_path / each.path.name)
    monkeypatch.setattr(catalogue, "WEIGHTS", tmp_path)
    monkeypatch.setattr(catalogue, "DEFAULT_TIER", "accurate")
    asked = []
    monkeypatch.setattr(catalogue, "fetch", lambda download, progress: asked.append(download))
    return asked


@pytest.mark.parametrize(
    ("name", "task", "meant"),
    [
        ("shipped", "roads", "roads:accurate"),
        ("accurate", "landcover", "landcover:accurate"),
        ("fast", "roads", "roads:fast"),
        ("landcover", None, "landcover:accurate"),
        ("landcover:fast", None, "landcover:fast"),
    ],
)
def test_names(name, task, meant, both_tiers):
    chosen = catalogue.choose(name, task, Log())
    assert (chosen.name, chosen.path.stem) == (meant, meant.replace(":", "-"))
    assert both_tiers == [downloads.DINOV2_SMALL] * (chosen.tier == "accurate")


@pytest.mark.parametrize(
    ("name", "message"),
    [("fast", "landcover:fast or roads:fast"), ("roads:best", "one of landcover:accurate"), ("fats", "no model file")],
)
def test_a_name_that_means_no_one_model(name, message):
    with pytest.raises(ModelError, match=message):
        catalogue.choose(name, None, Log())


def test_without_the_download_the_default_is_fast_and_accurate_is_refused(both_tiers, scene, tmp_path, monkeypatch):
    def made_by():
        with rasterio.open(out) as result:
            return result.tags()["LANDGRAPH_MODEL"], json.loads(result.tags()["LANDGRAPH_SETTINGS"])["tier"]

    def unreachable(download, progress):
        raise OSError("No route to host")

    out = tmp_path / "roads.tif"
    run("predict", "roads", scene, "--out", out)
    assert made_by() == ("hns-gnn, roads:accurate", "accurate")

    monkeypatch.setattr(catalogue, "fetch", downloads.fetch)
    monkeypatch.setattr(downloads.hub_settings, "HF_HUB_CACHE", str(tmp_path / "empty cache"))
    monkeypatch.setattr(downloads, "_download", unreachable)
    monkeypatch.setattr(downloads, "_failures", {})
    first = run("predict", "roads", scene, "--out", out).notes[0]
    assert "Using the fast model" in first and "No route to host" in first
    assert made_by() == ("hns-gnn, roads:fast", "fast")
    with pytest.raises(DownloadError, match="landgraph download"):
        run("predict", "roads", scene, "--out", tmp_path / "other.tif", "--model", "accurate")
    assert not (tmp_path / "other.tif").exists()


@pytest.mark.parametrize("model", catalogue.CATALOGUE.values(), ids=lambda each: each.name)
def test_the_catalogue_says_what_each_file_is_and_needs(model, monkeypatch):
    if model.tier != "fast" and not model.path.exists():
        pytest.skip(f"needs {model.path.name}")
    asked = []
    monkeypatch.setattr(model_file, "fetch", lambda download, progress: asked.append(download))
    assert model_file.load(model.path).card.task == model.task and tuple(asked) == model.downloads
