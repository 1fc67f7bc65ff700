from pathlib import Path

import pytest
import rasterio
from scenes import run, save

from engine.drawn_scene import draw_scene
from engine.models import catalogue
from engine.models.file import read_tensors
from engine.runtimes import choice


@pytest.fixture(scope="session", autouse=True)
def fast_by_default():
    """The accurate models are much heavier, and need a download. A test that is about them names them."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(catalogue, "DEFAULT_TIER", "fast")
        yield


@pytest.fixture(scope="session")
def is_shipped():
    """Whether a network is a shipped one, perhaps beneath taught heads."""

    def mark(ranges):
        return ranges and ranges["refine.conv.weight"].tolist()

    stored = (read_tensors(each.path)[0] for each in catalogue.CATALOGUE.values())
    marks = [each["ranges.refine.conv.weight"].tolist() for each in stored]
    return lambda model: mark(model.ranges) in marks


@pytest.fixture(autouse=True)
def converts_only_shipped_models(request, is_shipped, monkeypatch):
    """A conversion takes seconds, and the tests train dozens of models."""
    if not request.node.get_closest_marker("converts"):
        converts = choice._if_it_converts
        monkeypatch.setattr(choice, "_if_it_converts", lambda model: converts(model) if is_shipped(model) else None)


@pytest.fixture(scope="session", autouse=True)
def no_earlier_results(tmp_path_factory):
    """The checksums of results that cannot carry their own are kept in the user's state folder."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_STATE_HOME", str(tmp_path_factory.mktemp("state")))
        yield


@pytest.fixture(scope="session")
def shared_data():
    folder = Path(__file__).parents[3] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("needs the labelled imagery in ../shared/data")
    return folder


@pytest.fixture(scope="session")
def scene(tmp_path_factory):
    path = tmp_path_factory.mktemp("scene") / "scene.tif"
    draw_scene(path, 384)
    return path


@pytest.fixture(scope="session")
def pixels(scene):
    with rasterio.open(scene) as source:
        return source.read().clip(1, 254)


@pytest.fixture(scope="session")
def clean_roads(pixels, tmp_path_factory):
    folder = tmp_path_factory.mktemp("clean")
    run("predict", "roads", save(folder / "in.tif", pixels), "--out", folder / "out.tif")
    with rasterio.open(folder / "out.tif") as result:
        roads = result.read(1)
    assert 0.03 < roads.mean() < 0.2
    return roads


@pytest.fixture
def in_float32(monkeypatch):
    """For comparisons that the rounding of bfloat16 or int8 would blur."""
    monkeypatch.setenv("LANDGRAPH_RUNTIME", "torch")
    monkeypatch.setattr("torch.cpu.get_capabilities", dict)
    monkeypatch.setattr("engine.inference.segmenter._kept", lambda *_: [])
