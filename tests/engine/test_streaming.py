"""How tiles reach the network: which ones, which way up, on which device and in what precision."""

import numpy as np
import pytest
import shapely
import torch
from PIL import Image
from rasterio import Affine
from scenes import NORTH, TINY, TRANSFORM, WEST, make_dataset, read, run, save, save_features, shipped

from engine.errors import OutputError
from engine.inference import tiles
from engine.inference.segmenter import load_segmenter
from engine.inference.stream import Stream
from engine.parallel import ordered_map
from engine.progress import Progress
from engine.rasters.grid import Grid
from engine.rasters.imagery import Imagery
from engine.rasters.levels import Levels
from engine.rasters.result import Legend, ResultWriter
from engine.runtimes.torch_runtime import TorchRuntime


def confidence(image, segmenter):
    with Imagery(str(image), levels=Levels()) as imagery:
        return Stream(imagery, segmenter).whole("confidence").astype(int)


@pytest.fixture
def small_tiles(monkeypatch):
    monkeypatch.setattr(tiles, "MAX_SOURCE_CENTRE", 256)


@pytest.fixture
def passes(monkeypatch, in_float32):
    """The runtime of each forward pass."""

    def counted(runtime, pixels, **options):
        seen.append(runtime)
        return logits(runtime, pixels, **options)

    seen, logits = [], TorchRuntime.logits
    monkeypatch.setattr(TorchRuntime, "logits", counted)
    return seen


def test_confidence_runs_on_across_a_tiles_edge(scene, in_float32, request):
    segmenter = load_segmenter(shipped("landcover"), "cpu", Progress())
    whole = confidence(scene, segmenter)
    request.getfixturevalue("small_tiles")
    difference = np.abs(confidence(scene, segmenter) - whole)
    assert difference[:, 254:258].mean() < 2


def test_devices_take_turns_and_threads_change_nothing(pixels, small_tiles, passes, tmp_path, monkeypatch):
    image, threads = save(tmp_path / "in.tif", np.tile(pixels[:, :64], 4)), torch.get_num_threads()
    for count, device in ((1, "cpu"), (3, "cpu,cpu")):
        passes.clear()
        monkeypatch.setattr("engine.parallel.cores", lambda count=count: count)
        run("predict", "landcover", image, "--model", TINY, "--device", device, "--out", tmp_path / f"{count}.tif")
        assert torch.get_num_threads() == threads
    assert [passes.count(each) for each in set(passes)] == [3, 3]
    assert (read(tmp_path / "1.tif") == read(tmp_path / "3.tif")).all()


def test_tiles_outside_the_area_never_reach_the_network(pixels, small_tiles, passes, tmp_path):
    image = save(tmp_path / "in.tif", np.tile(pixels[:, :64], 4))
    area = save_features(tmp_path / "area.gpkg", [shapely.box(0, 0, 50, 50), shapely.box(1480, 0, 1530, 50)])
    run("predict", "landcover", image, "--model", TINY, "--area", area, "--device", "cpu", "--out", tmp_path / "a.tif")
    assert len(passes) == 2


@pytest.mark.parametrize(
    ("mirror", "transform"),
    [(np.s_[..., ::-1, :], Affine(1, 0, WEST, 0, 1, NORTH)), (np.s_[..., ::-1], Affine(-1, 0, WEST, 0, -1, NORTH))],
)
def test_a_mirrored_grid_gets_the_same_map(mirror, transform, pixels, in_float32, tmp_path):
    segmenter, part = load_segmenter(TINY, "cpu", Progress()), pixels[:, :128, :128]
    upright = confidence(save(tmp_path / "a.tif", part), segmenter)
    mirrored = confidence(save(tmp_path / "b.tif", part[mirror], transform=transform), segmenter)
    assert np.abs(mirrored[mirror] - upright).max() <= 1


@pytest.mark.parametrize("flips", [True, False])
def test_flips_make_a_map_symmetric(flips, pixels, in_float32, tmp_path):
    segmenter, part = load_segmenter(TINY, "cpu", Progress(), flips=flips), pixels[:, :128, :128]
    one, other = (confidence(save(tmp_path / "in.tif", each), segmenter) for each in (part, part[:, ::-1]))
    assert (np.abs(one - other[::-1]).max() <= 1) == flips


@pytest.mark.parametrize("precision", [torch.float32, torch.bfloat16])
def test_the_network_runs_in_the_devices_precision(precision, in_float32):
    runtime = load_segmenter(TINY, "cpu", Progress()).runtime
    runtime.device.precision = precision
    assert runtime.output(torch.zeros(1, 3, 32, 32)).logits.dtype == precision


def test_work_stays_just_ahead_of_its_consumer():
    items = iter(range(100))
    results = ordered_map(str, items, 3)
    assert [next(results), next(results)] == ["0", "1"] and next(items) == 5


def test_a_result_that_reads_back_wrong_is_not_kept(tmp_path):
    grid = Grid(64, 64, None, TRANSFORM)
    writer = ResultWriter(tmp_path / "a.tif", tmp_path / "a.tif", grid, Legend("confidence"), {})
    writer.write(grid.window, np.ones((64, 64), np.uint8))
    writer.dataset.write(np.zeros((64, 64), np.uint8), 1)  # as if the disk had lost it
    with pytest.raises(OutputError, match="Cannot write"):
        writer.finish()


def test_label_images_have_the_datasets_own_values(pixels, clean_roads, tmp_path):
    data = make_dataset(tmp_path / "data")
    save(data / "test/images/a.tif", pixels)
    run("evaluate", "--model", "roads", "--data", data, "--split", "test", "--predictions", tmp_path / "labels")
    assert (np.asarray(Image.open(tmp_path / "labels/a.png")) == 255 * clean_roads).all()
