import json

import numpy as np
import pytest
import rasterio
import shapely
import torch
from rasterio.windows import Window
from scenes import CRS, TRANSFORM, iou, read, run, save, save_features, shipped

from engine import __version__
from engine.drawn_scene import draw_scene
from engine.inference import tiles
from engine.inference.segmenter import Segmenter
from engine.inference.stream import Stream
from engine.inference.tile_reader import read_tile
from engine.models import catalogue
from engine.models import file as model_file
from engine.rasters.imagery import Imagery
from engine.rasters.options import ReadOptions
from engine.runtimes.device import Device
from engine.runtimes.torch_runtime import TorchRuntime


def segmenter(task, device="cpu"):
    return Segmenter(TorchRuntime(model_file.load(shipped(task)), Device(device)))


def test_land_cover_is_a_finished_geotiff(scene, tmp_path):
    out, confidence = tmp_path / "new folder" / "cover.tif", tmp_path / "confidence.tif"
    log = run("predict", "landcover", scene, "--out", out, "--confidence", confidence, "--device", "cpu")
    assert any("on the CPU" in note for note in log.notes)
    assert log.done == sorted(log.done) and log.done[-1] == 1
    out.with_suffix(".tif.aux.xml").unlink()
    with rasterio.open(out) as result:
        assert (result.crs, result.transform, result.shape) == (CRS, TRANSFORM, (384, 384))
        assert (result.dtypes, result.nodata, result.block_shapes) == (("uint8",), 255, [(256, 256)])
        assert result.compression and result.overviews(1)
        assert result.colormap(1)[4] == (0x41, 0x9B, 0xDF, 255)
        assert result.tags(1)["CLASS_1"] == "building"
        assert result.tags()["LANDGRAPH_VERSION"] == __version__
        assert json.loads(result.tags()["LANDGRAPH_SETTINGS"])["task"] == "landcover"
        cover = result.read(1)
    assert cover[340, 345] == 4  # the lake
    assert np.bincount(cover.ravel()).argmax() == 3
    assert 20 <= read(confidence).min() < read(confidence).max() <= 100


def test_road_layers_agree(scene, tmp_path):
    paths = [tmp_path / f"{name}.tif" for name in ("out", "confidence", "borders")]
    run("predict", "roads", scene, *(f"--{path.stem}={path}" for path in paths))
    roads, confidence, borders = map(read, paths)
    assert (roads == (confidence >= 50)).all()
    edges = np.diff(roads, axis=0, prepend=roads[:1]) > 0
    assert borders[edges].mean() > 0.6 and borders.mean() < 0.15


UNMET = pytest.mark.xfail(reason="an unmet target: the edges of woods move with the context, and 98.9% agree")


@pytest.mark.parametrize(
    ("task", "least"), [pytest.param("landcover", 0.99, marks=UNMET), ("landcover", 0.984), ("roads", 0.99)]
)
def test_tiles_leave_no_seams(task, least, tmp_path, monkeypatch):
    draw_scene(tmp_path / "wide.tif", 700)
    with Imagery(str(tmp_path / "wide.tif")) as imagery:
        stream = Stream(imagery, segmenter(task))
        whole = stream.whole("classes")
        monkeypatch.setattr(tiles, "MAX_SOURCE_CENTRE", 256)
        assert len(stream.tiling()) == 9
        tiled, seam = stream.whole("classes"), stream.tiling().columns[1].keep.start
    assert (whole == tiled).mean() > least
    assert (whole == tiled)[:, seam - 4 : seam + 4].mean() > 0.98


@pytest.mark.parametrize("seed", range(40))
def test_a_parts_spans_cover_it_once_on_the_wholes_lattice(seed):
    rng = np.random.default_rng(seed)
    length, scale = int(10 ** rng.uniform(0, 5)), 1 if seed % 3 == 0 else 10 ** rng.uniform(-2, 0.6)
    start, stop = sorted(rng.choice(length + 1, 2, replace=False).tolist())
    how = (length, scale, bool(seed % 2), tiles.CENTRE, int(rng.choice([128, 256])))
    whole, part = tiles.spans(range(length), *how), tiles.spans(range(start, stop), *how)
    assert [pixel for span in whole for pixel in span.keep] == list(range(length))
    assert [pixel for span in part for pixel in span.keep] == list(range(start, stop))
    for span in part:
        assert 0 <= span.read.start <= span.keep.start < span.keep.stop <= span.read.stop <= length
        (owner,) = (each for each in whole if span.keep.start in each.keep)
        moved = abs(span.extent[span.flipped] - owner.extent[span.flipped]) / span.step
        assert span.size <= owner.size <= 1792 and round(moved, 6) % how[-1] == 0


@pytest.mark.parametrize(("size", "south_up"), [(1, False), (0.07, False), (1.7, True)])
def test_a_part_maps_as_the_whole_does(size, south_up, pixels, tmp_path):
    repeats = 24 if size < 1 else 4
    wide = np.tile(pixels[:, :96], (1, 1, repeats))
    image = save(tmp_path / "in.tif", wide, transform=TRANSFORM @ rasterio.Affine.scale(-size if south_up else size))
    window = Window(wide.shape[2] // 2 - 37, 11, wide.shape[2] // 11, 70)
    model = segmenter("landcover")
    with Imagery(str(image)) as imagery:
        whole, part = (Stream(imagery, model, window=each) for each in (None, window))
        assert part.tiling().columns[0].size < whole.tiling().columns[0].size
        assert (whole.whole("classes")[window.toslices()] == part.whole("classes")).mean() > 0.99


def test_reducing_in_strips_equals_reducing_at_once(scene, monkeypatch):
    (span,) = tiles.spans(range(384), 384, 0.37)
    with Imagery(str(scene)) as imagery:
        at_once = read_tile(imagery, tiles.Tile(span, span), np.zeros(3, np.uint8))
        monkeypatch.setattr("engine.inference.tile_reader.STRIP_PIXELS", 1)
        in_strips = read_tile(imagery, tiles.Tile(span, span), np.zeros(3, np.uint8))
    assert np.abs(at_once.pixels.astype(int) - in_strips.pixels).max() <= 1
    assert in_strips.valid.all()


@pytest.mark.parametrize(("shape", "size"), [((1, 1), 1), ((1, 300), 1), ((33, 2), 0.1), ((3, 5), 3)])
def test_tiny_rasters(shape, size, pixels, tmp_path):
    image = save(tmp_path / "in.tif", pixels[:, : shape[0], : shape[1]])
    run(
        "predict",
        "landcover",
        image,
        "--out",
        tmp_path / "out.tif",
        "--vectors",
        tmp_path / "a.gpkg",
        "--pixel-size",
        size,
    )
    run("predict", "roads", image, "--out", tmp_path / "r.tif", "--vectors", tmp_path / "a.gpkg", "--pixel-size", size)
    assert read(tmp_path / "out.tif").shape == shape and read(tmp_path / "out.tif").max() <= 7


def test_empty_tiles_never_reach_the_network(pixels, tmp_path):
    sparse = np.zeros((3, 64, 5000), np.uint8)
    sparse[:, :, :384] = pixels[:, :64]
    model, calls = segmenter("roads"), []
    model.runtime.network.register_forward_hook(lambda *_: calls.append(1))
    with Imagery(str(save(tmp_path / "in.tif", sparse, nodata=0))) as imagery:
        roads = Stream(imagery, model).whole("classes")
    assert len(calls) == 1 and (roads[:, 384:] == 255).all() and (roads[:, :384] <= 1).all()


@pytest.mark.parametrize("crs", [CRS, "EPSG:4326"])
def test_an_area_limits_the_work(crs, scene, clean_roads, tmp_path):
    area = save_features(tmp_path / "area.gpkg", [shapely.Polygon([(40, 30), (300, 30), (40, 290)])], crs)
    run("predict", "roads", scene, "--out", tmp_path / "out.tif", "--area", area)
    with rasterio.open(tmp_path / "out.tif") as result:
        assert result.transform == TRANSFORM @ rasterio.Affine.translation(40, 30) and result.shape == (260, 260)
        roads = result.read(1)
    assert (roads != 255).mean() == pytest.approx(0.5, abs=0.01) and roads[-5, -5] == 255
    assert iou(roads == 1, (clean_roads[30:290, 40:300] == 1) & (roads != 255)) > 0.9


def test_the_batch_shrinks_when_memory_runs_out(scene, monkeypatch):
    monkeypatch.setattr(tiles, "MAX_SOURCE_CENTRE", 256)
    model = segmenter("roads")

    def small_device(_network, inputs):
        if len(inputs[0]) > 2:
            raise torch.OutOfMemoryError

    with Imagery(str(scene), ReadOptions()) as imagery:
        tile = next(iter(Stream(imagery, model).tiling()))
        images = [read_tile(imagery, tile, model.fill) for _ in range(5)]
    model.batch_size = 4
    expected = model.segment(images, ["classes"])
    model.runtime.network.register_forward_pre_hook(small_device)
    blocks = model.segment(images, ["classes"])
    assert model.batch_size == 2 and len(blocks) == 5
    assert (blocks[2].layers["classes"] == expected[2].layers["classes"]).mean() > 0.999


@pytest.mark.parametrize("task", ["landcover", "roads"])
@pytest.mark.parametrize("device", ["cuda", "mps", "cpu"])
def test_half_precision_gives_the_same_map(task, device, tmp_path):
    if device != "cpu" and not getattr(torch, device).is_available():
        pytest.skip(f"needs a {device} device")
    draw_scene(tmp_path / "scene.tif", 128 if device == "cpu" else 1024)
    exact, quick = segmenter(task), segmenter(task, device)
    exact.runtime.device.precision = torch.float32
    if device == "cpu":
        quick.runtime.device.precision = torch.bfloat16
    with Imagery(str(tmp_path / "scene.tif")) as imagery:
        assert (Stream(imagery, exact).whole("classes") == Stream(imagery, quick).whole("classes")).mean() > 0.99


MEASURED_APLS = (0.609, 0.568)
"""Of roads:fast's cleaned network and plain skeleton, in float32."""


UNMET = pytest.mark.xfail(strict=True, reason="an unmet target: see 'On val' in docs/models.md")


@pytest.mark.parametrize(
    "name", ["roads:accurate", "roads:fast", "landcover:accurate", pytest.param("landcover:fast", marks=UNMET)]
)
def test_the_first_datasets_lose_no_more_than_their_labels_excuse(name):
    model = catalogue.CATALOGUE[name]
    scores = model_file.load(model.path).card.scores
    if model.task == "roads":
        assert scores["massachusetts-roads"]["classes"]["road"]["iou"] >= 0.639 - 0.04
    else:
        assert scores["dubai-landcover"]["mean_iou"] >= 0.737 - 0.04


@pytest.mark.parametrize(
    ("task", "data", "least"), [("roads", "massachusetts-roads", 0.609), ("landcover", "dubai-landcover", 0.61)]
)
def test_shipped_weights_on_real_imagery(task, data, least, shared_data, in_float32):
    scores = run("evaluate", "--model", task, "--data", shared_data / data, "--json").json
    found = scores["classes"]["road"]["iou"] if task == "roads" else scores["mean_iou"]
    stored = model_file.load(shipped(task)).card.scores[data]
    assert found >= least
    assert scores["mean_iou"] == pytest.approx(stored["mean_iou"], abs=0.004)
    if task == "roads":
        cleaned, skeleton = (scores["networks"][kind]["apls"] for kind in ("cleaned", "skeleton"))
        assert (cleaned, skeleton) == pytest.approx(MEASURED_APLS, abs=0.005)
