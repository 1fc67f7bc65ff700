from contextlib import closing

import numpy as np
import pytest
import rasterio
import shapely
from rasterio import Affine
from scenes import TRANSFORM, draw_roads, read_layer, run, save
from scipy.ndimage import gaussian_filter
from skimage.morphology import skeletonize

from engine.errors import Refusal
from engine.metrics.networks import score_network
from engine.rasters.road_map import RoadMap
from engine.vectors.roads import skeleton

SHAPE = (200, 200)
ACROSS = [(-10, 100.5), (210, 100.5)]


@pytest.fixture
def network(tmp_path):
    def build(values, *options, **profile):
        run("network", save(tmp_path / "roads.tif", values, **profile), "--out", tmp_path / "out.gpkg", *options)
        lines, fields = read_layer(tmp_path / "out.gpkg", "centrelines")
        points, nodes = read_layer(tmp_path / "out.gpkg", "junctions")
        assert nodes["id"].tolist() == list(range(1, len(points) + 1))
        for name, index in (("from_node", 0), ("to_node", -1)):
            assert shapely.equals_exact(shapely.get_point(lines, index), points[fields[name] - 1]).all()
        assert (np.bincount([*fields["from_node"], *fields["to_node"]], minlength=1)[1:] == nodes["degree"]).all()
        assert shapely.is_valid(lines).all() and shapely.is_valid(read_layer(tmp_path / "out.gpkg", "surface")[0]).all()
        return lines, fields, sorted(nodes["degree"])

    return build


@pytest.mark.parametrize("width", [5, 7, 14])
@pytest.mark.parametrize(("turn", "angle"), [(0, 90), (45, 90), (20, 60), (70, 45)])
def test_a_crossroads_is_one_node(width, turn, angle, network):
    arms = [np.array([np.cos(each), np.sin(each)]) * 85 for each in np.radians([turn, turn + angle])]
    _, fields, degrees = network(draw_roads([[100 - arm, 100 + arm] for arm in arms], SHAPE, width))
    assert degrees == [1, 1, 1, 1, 4]
    assert fields["width_m"] == pytest.approx([width] * 4, abs=1.3)
    assert fields["length_m"].sum() == pytest.approx(340, rel=0.06)


def test_rings_survive_and_noise_does_not(network):
    ring = shapely.Point(100, 40).buffer(20).exterior.coords
    spur, speck = [(50, 100), (50, 106)], [(150, 160), (160, 160)]
    mask = draw_roads([ring, ACROSS, spur, speck], SHAPE)
    mask[100, 120] = 0
    lines, fields, degrees = network(mask)
    assert degrees == [1, 1, 2] and shapely.is_closed(lines).sum() == 1
    assert sorted(fields["length_m"]) == pytest.approx([2 * np.pi * 20, 200], rel=0.04)


def test_gaps_are_bridged_where_direction_and_confidence_agree(network):
    def bridges(gap, support, offset=0):
        halves = [[(-10, 100), (100 - gap / 2, 100)], [(100 + gap / 2, 100 + offset), (210, 100 + offset)]]
        percent = np.maximum(draw_roads(halves, SHAPE) * 90, draw_roads([ACROSS], SHAPE) * support)
        return network(percent)[1]["bridged"].sum()

    assert (bridges(16, 0), bridges(50, 0), bridges(50, 25), bridges(80, 25), bridges(16, 0, 30)) == (1, 0, 1, 0, 0)


def test_a_bridge_follows_the_probability_round_a_bend(network):
    turn = np.radians(np.linspace(0, 90, 30))
    bend = np.column_stack([80 + 25 * np.sin(turn), 125 - 25 * np.cos(turn)])
    arms = draw_roads([[(-10, 100), (80, 100)], [(105, 125), (105, 210)]], SHAPE)
    lines, fields, _ = network(np.maximum(arms * 95, draw_roads([bend], SHAPE, 5) * 30))
    (bridge,) = lines[fields["bridged"]]
    on_map = shapely.affinity.affine_transform(shapely.LineString(bend), TRANSFORM.to_shapely())
    assert shapely.distance(shapely.points(bridge.coords), on_map).max() < 2
    assert shapely.distance(shapely.LineString(np.array(bridge.coords)[[0, -1]]).centroid, on_map) > 5


def test_no_bridge_where_the_probability_shows_no_trace_of_a_road(network):
    halves = draw_roads([[(-10, 100), (88, 100)], [(112, 100), (210, 100)]], SHAPE)
    percent = np.maximum(halves * 98, draw_roads([ACROSS], SHAPE) * 40)
    assert network(percent)[1]["bridged"].sum() == 1
    percent[:, 97:103] = 1
    assert network(percent)[1]["bridged"].sum() == 0


@pytest.mark.parametrize(("name", "bridges"), [("tree", 1), ("building", 0), ("Water", 0)])
def test_land_cover_shows_what_may_not_be_crossed(name, bridges, network, tmp_path):
    cover = draw_roads([[(-10, 100), (92, 100)], [(108, 100), (210, 100)]], SHAPE) * 2
    cover[90:110, 97:103] = 1
    with rasterio.open(save(tmp_path / "cover.tif", cover), "r+") as file:
        file.update_tags(1, CLASS_0="bare", CLASS_1=name, CLASS_2="road")
    run("network", tmp_path / "cover.tif", "--out", tmp_path / "out.gpkg")
    assert read_layer(tmp_path / "out.gpkg", "centrelines")[1]["bridged"].sum() == bridges


def test_a_side_road_is_joined_to_the_road_ahead(network):
    mask = draw_roads([ACROSS, [(100, 109), (100, 210)]], SHAPE)
    _, fields, degrees = network(mask)
    assert degrees == [1, 1, 1, 2, 3] and fields["bridged"].sum() == 1
    assert network(mask, "--max-gap", 0)[2] == [1, 1, 1, 1]


def test_no_data_is_not_bridged(network):
    mask = draw_roads([ACROSS], SHAPE)
    mask[:, 95:103] = 255
    assert network(mask, nodata=255)[2] == [1, 1, 1, 1]


@pytest.mark.parametrize(
    ("road", "dtype", "nodata"), [(1, "uint8", 255), (255, "uint8", None), (255, "uint8", 0), (0.8, "float32", None)]
)
def test_masks_of_all_kinds(road, dtype, nodata, network):
    mask = (draw_roads([ACROSS], SHAPE) * np.float32(road)).astype(dtype)
    assert network(mask, nodata=nodata)[1]["length_m"] == pytest.approx([199], abs=1)


@pytest.mark.parametrize(
    ("crs", "transform"),
    [
        ("EPSG:3857", Affine(0.5, 0, 0, 0, -0.5, 8_399_838)),
        ("EPSG:2249", Affine(0.8202, 0, 700_000, 0, -0.8202, 2_900_000)),
        ("EPSG:4326", Affine(4.48e-6, 0, 0, 0, -2.244e-6, 60)),
    ],
)
def test_sizes_are_in_metres_whatever_the_crs(crs, transform, network):
    mask = draw_roads([[(-10, 400), (810, 400)], [(200, 400), (200, 425)]], (800, 800), 28)
    _, fields, _ = network(mask, crs=crs, transform=transform)
    assert fields["length_m"] == pytest.approx([199], abs=2) and fields["width_m"] == pytest.approx([7], abs=1)


@pytest.mark.parametrize("seed", range(6))
def test_tiles_do_not_change_the_network(seed, network, monkeypatch):
    field = gaussian_filter(np.random.default_rng(seed).standard_normal(SHAPE), 1 + seed)
    mask = (np.abs(field) < 0.4 * field.std()).astype(np.uint8)
    whole = network(mask)
    monkeypatch.setattr(skeleton, "TILE", 64)
    monkeypatch.setattr(skeleton, "BATCH", 300)
    tiled = network(mask)
    assert abs(len(whole[0]) - len(tiled[0])) <= 0.02 * len(whole[0])
    assert tiled[1]["length_m"].sum() == pytest.approx(whole[1]["length_m"].sum(), rel=0.01)


def test_borders_follow_the_verge_and_lean_to_the_border_map(network, tmp_path):
    bends = [(-10, 60), (70, 60), (130, 140), (210, 140)]
    mask, centre = (
        draw_roads([bends], SHAPE, 8),
        shapely.affinity.affine_transform(shapely.LineString(bends), TRANSFORM.to_shapely()),
    )
    border_map = save(tmp_path / "borders.tif", draw_roads([bends], SHAPE, 12) - mask)
    offsets = []
    for options in ((), ("--borders", border_map)):
        network(mask, *options)
        lines = read_layer(tmp_path / "out.gpkg", "borders")[0]
        assert len(lines) == 2
        offsets.append(shapely.distance(shapely.line_interpolate_point(lines, 0.5, normalized=True), centre).mean())
    assert offsets[0] == pytest.approx(4, abs=0.4) and offsets[0] < offsets[1] < 5


def test_other_rasters_are_refused(scene, tmp_path):
    classes = save(tmp_path / "classes.tif", np.uint8([[1, 2, 3, 4]]))
    for source, cause in ((scene, "colour picture"), (classes, "1, 2, 3, 4")):
        with pytest.raises(Refusal, match=cause):
            run("network", source, "--out", tmp_path / "out.gpkg")
    assert not (tmp_path / "out.gpkg").exists()


@pytest.mark.parametrize("turns", range(4))
def test_a_road_along_the_edge_has_its_line(turns, network):
    mask = draw_roads([[(-10, 3.5), (210, 3.5)], [(100.5, 3), (100.5, 210)]], SHAPE)
    _, fields, degrees = network(np.rot90(mask, turns))
    assert degrees == [1, 1, 1, 3] and fields["length_m"].sum() == pytest.approx(395, abs=4)
    assert fields["width_m"] == pytest.approx([7] * 3, abs=1)


def test_a_road_round_the_edge_and_a_strip_of_road(network):
    assert network(np.pad(np.zeros((186, 186), "uint8"), 7, constant_values=1))[1]["length_m"] == pytest.approx(
        [4 * 193], rel=0.02
    )
    assert network(np.ones((7, 200), "uint8"))[1]["length_m"] == pytest.approx([199], abs=1)


@pytest.mark.parametrize("dtype", ["uint8", "float32"])
@pytest.mark.parametrize(
    "codes", [(10, 30, 50, 80), (11, 21, 41, 95), (10, 80), (0, 0, 0, 0, 0, 20, 60, 90), (0, 100, 200)]
)
def test_class_codes_are_not_probabilities(codes, dtype, network):
    stripes = np.array(codes, dtype)[np.arange(200) * len(codes) // 200]
    with pytest.raises(Refusal, match="look like classes"):
        network(np.tile(stripes, (200, 1)))


def test_probabilities_that_resampling_took_past_0_and_1_are_read(network):
    probability = gaussian_filter(draw_roads([ACROSS], SHAPE).astype("float32"), 1) * 1.1 - 0.04
    assert network(probability)[1]["length_m"] == pytest.approx([199], abs=2)


@pytest.mark.parametrize(("low", "high"), [(60, 95), (110, 240), (0.3, 0.9)])
def test_heights_or_a_vegetation_index_are_not_probabilities(low, high, network):
    with pytest.raises(Refusal, match="high almost everywhere"):
        network(np.tile(np.linspace(low, high, 200, dtype="float32"), (200, 1)))


def test_a_long_legend_is_told_from_a_colour_ramp(tmp_path):
    values = np.tile(np.arange(100, dtype="uint8"), (20, 1))
    legend = np.random.default_rng(0).integers(0, 256, (100, 3))

    def read_with(colours):
        with rasterio.open(save(tmp_path / "map.tif", values), "r+") as file:
            file.write_colormap(1, dict(enumerate(map(tuple, colours.tolist()))))
        with closing(RoadMap(tmp_path / "map.tif")) as roads:
            return roads.read(roads.grid.window)

    assert (read_with(np.sort(legend, axis=0)) == values).all()
    with pytest.raises(Refusal, match="look like classes"):
        read_with(legend)


@pytest.mark.parametrize(
    ("share", "blur", "metres"), [(0.5, 0, 1), (0.3, 0, 1), (0.9, 0, 1), (0.5, 1, 1), (0.5, 0, 10)]
)
def test_noise_is_refused(share, blur, metres, network, tmp_path):
    field = gaussian_filter(np.random.default_rng(0).random((400, 400)), blur)
    with pytest.raises(Refusal, match="noise"):
        network((field < np.quantile(field, share)).astype("uint8"), transform=TRANSFORM @ Affine.scale(metres))
    assert not (tmp_path / "out.gpkg").exists()


def test_apls_and_lengths_by_hand():
    truth = shapely.linestrings([[(0, 0), (100, 0)]])
    assert score_network(truth, truth).apls == 1
    broken = score_network(truth, shapely.linestrings([[(0, 1), (60, 1)], [(80, 1), (100, 1)]]))
    # Of the three pairs among 0, 50 and 100 m, one is still joined. Every path of the pieces is true.
    assert broken.apls == pytest.approx(2 * (1 / 3) / (1 + 1 / 3))
    assert (broken.completeness, broken.correctness) == pytest.approx((0.88, 1))


def test_bridges_are_right_where_they_follow_a_true_line():
    truth = shapely.linestrings([[(0, 0), (100, 0)]])
    found = shapely.linestrings([[(0, 1), (60, 1)], [(60, 1), (80, 3)], [(80, 3), (80, 20)]])
    scores = score_network(truth, found, np.array([False, True, True]))
    assert (scores.bridges, scores.right_bridges) == (2, 1)


def test_lines_from_the_true_masks(shared_data, network):
    totals = np.zeros(8)
    for path in sorted((shared_data / "massachusetts-roads/val/labels").glob("*.tif")):
        with rasterio.open(path) as label:
            road = label.read(1) > 0
        lines, fields, _ = network(road.astype(np.uint8) * 255)
        lines = shapely.transform(lines, lambda points: np.column_stack(~TRANSFORM @ tuple(points.T)))
        centres = shapely.points(np.argwhere(skeletonize(road))[:, ::-1] + 0.5)
        near = np.unique(shapely.STRtree(lines).query(centres, "dwithin", 3)[0])
        columns, rows = shapely.get_coordinates(shapely.segmentize(lines, 1)).astype(int).T
        degree = np.bincount([*fields["from_node"], *fields["to_node"]])
        dead = np.minimum(degree[fields["from_node"]], degree[fields["to_node"]]) == 1
        stubs = dead & (fields["length_m"] < 6) & shapely.within(lines, shapely.box(3, 3, 1497, 1497))
        vertices = shapely.get_num_coordinates(lines).sum()
        totals += (
            len(near),
            len(centres),
            road[rows, columns].sum(),
            len(rows),
            stubs.sum(),
            len(lines),
            fields["length_m"].sum(),
            vertices,
        )
    found, on_road, stubs, spacing = totals[::2] / totals[1::2]
    print(f"skeleton found {found:.4f}, on road {on_road:.4f}, stubs {stubs:.4f}, metres to a vertex {spacing:.1f}")
    assert found >= 0.97 and on_road >= 0.97 and stubs < 0.01 and spacing >= 8
