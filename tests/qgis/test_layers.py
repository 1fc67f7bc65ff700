"""Layers as QGIS has them: with the user's overrides, limited to an area, or on a server."""

import re
import uuid
from urllib.parse import parse_qsl, urlsplit

import numpy as np
import pytest
from osgeo import gdal
from qgis.core import (
    QgsCoordinateReferenceSystem,
    QgsDataSourceUri,
    QgsProcessingException,
    QgsRasterLayer,
    QgsRasterRange,
)
from running import CRS, NORTH, WEST, Feedback, box, iou, polygons, read, run, serving

HALF_WORLD = 20037508.342789244
EXTENT = f"{WEST},{WEST + 384},{NORTH - 384},{NORTH} [{CRS}]"


@pytest.fixture(scope="module")
def clean(scene):
    return read(run("roads", INPUT=scene)["OUTPUT"])


def on_scene(path):
    bounds = (WEST, NORTH - 384, WEST + 384, NORTH)
    return gdal.Warp("", path, format="MEM", dstSRS=CRS, outputBounds=bounds, width=384, height=384).ReadAsArray()


def test_the_users_bands_crs_and_no_data_are_honoured(scene, clean, tmp_path):
    path = str(tmp_path / "muddled.tif")
    file = gdal.Translate(path, scene, options="-b 3 -b 1 -b 2 -a_srs EPSG:4326 -colorinterp red,green,blue")
    for band in (1, 2, 3):
        file.GetRasterBand(band).WriteArray(np.full((384, 64), 7, np.uint8))
    file = None
    layer = QgsRasterLayer(path)
    layer.setCrs(QgsCoordinateReferenceSystem(CRS))
    layer.renderer().setRedBand(2), layer.renderer().setGreenBand(3), layer.renderer().setBlueBand(1)
    for band in (1, 2, 3):
        layer.dataProvider().setUserNoDataValue(band, [QgsRasterRange(7, 7)])
    feedback = Feedback()
    result = run("roads", feedback, INPUT=layer)["OUTPUT"]
    assert "bands 2, 3, 1" in "".join(feedback.lines) and QgsRasterLayer(result).crs().authid() == CRS
    assert (read(result)[:, :64] == 255).all() and iou(read(result)[:, 64:], clean[:, 64:]) > 0.9


def test_a_datum_that_has_grids_online_needs_no_network(scene, tmp_path, monkeypatch):
    from landgraph.plugin import client

    client.shut_down()
    monkeypatch.setenv("PROJ_NETWORK", "ON")
    boston = str(tmp_path / "boston.tif")
    gdal.Translate(boston, scene, outputSRS="EPSG:26986", outputBounds=(230_000, 900_384, 230_384, 900_000))
    requests = []
    with serving(requests.append) as host:
        monkeypatch.setenv("PROJ_NETWORK_ENDPOINT", f"http://{host}")
        assert read(run("roads", INPUT=boston)["OUTPUT"]).any() and not requests


def test_an_extent_and_polygons_limit_the_work(scene):
    area = polygons([(box(20, 20, 120, 120), None), (box(150, 20, 300, 120), None)])
    result = run("roads", INPUT=scene, AREA=area, EXTENT=box(0, 0, 200, 384))["OUTPUT"]
    assert QgsRasterLayer(result).extent() == box(20, 20, 200, 120)
    assert (read(result) == 255).sum() == 30 * 100


def test_a_raster_that_only_qgis_can_read(scene, clean):
    gdal.Translate("/vsimem/only-here.tif", scene)
    result = run("roads", INPUT=QgsRasterLayer("/vsimem/only-here.tif"))["OUTPUT"]
    assert (read(result) == clean).all() and QgsRasterLayer(result).extent() == box(0, 0, 384, 384)


@pytest.mark.parametrize("metres", [1, 0.2])
def test_an_extent_of_an_exported_layer_maps_as_the_whole_does(metres, scene):
    bounds, side = box(0, 0, 1920 * metres, 384 * metres), "/vsimem/wide.tif"
    wide = gdal.Translate(
        side,
        scene,
        width=1920,
        height=384,
        outputBounds=(bounds.xMinimum(), bounds.yMaximum(), bounds.xMaximum(), bounds.yMinimum()),
    )
    for band, values in enumerate(np.tile(gdal.Open(scene).ReadAsArray(), 5), 1):
        wide.GetRasterBand(band).WriteArray(values)
    wide = None
    whole = read(run("landcover", INPUT=QgsRasterLayer(side))["OUTPUT"])
    part = read(
        run("landcover", INPUT=QgsRasterLayer(side), EXTENT=box(1205 * metres, 0, 1505 * metres, 384 * metres))[
            "OUTPUT"
        ]
    )
    assert (part == whole[:, 1205:1505]).mean() > 0.99


def picture(scene, crs, bounds, width=256, height=256):
    name = f"/vsimem/{uuid.uuid4()}.png"
    warped = gdal.Warp(
        "", scene, format="MEM", dstSRS=crs, outputBounds=bounds, width=width, height=height, resampleAlg="cubic"
    )
    gdal.Translate(name, warped, format="PNG")
    file = gdal.VSIFOpenL(name, "rb")
    content = bytes(gdal.VSIFReadL(1, gdal.VSIStatL(name).size, file))
    gdal.VSIFCloseL(file)
    return content


def tiles(scene, lost=lambda column, row: False):
    def answer(path):
        if "Capabilities" in path:
            return WMTS.replace("HOST", answer.host).encode()
        zoom, column, row = map(int, re.findall(r"\d+", urlsplit(path).path))
        side = 2 * HALF_WORLD / 2**zoom
        left, top = column * side - HALF_WORLD, HALF_WORLD - row * side
        return None if lost(column, row) else picture(scene, "EPSG:3857", (left, top - side, left + side, top))

    return answer


def xyz(host):
    address = QgsDataSourceUri()
    for name, value in {"type": "xyz", "zmax": "19", "url": f"http://{host}/{{z}}/{{x}}/{{y}}.png?key=hunter2"}.items():
        address.setParam(name, value)
    address.setUsername("me")
    address.setPassword("hunter2")
    return QgsRasterLayer(bytes(address.encodedUri()).decode(), "tiles", "wms")


WMS = f"""<WMT_MS_Capabilities version="1.1.1"><Capability><Request><GetMap><Format>image/png</Format><DCPType><HTTP>
<Get><OnlineResource xmlns:xlink="http://www.w3.org/1999/xlink" xlink:href="http://HOST/?"/></Get></HTTP></DCPType>
</GetMap></Request><Layer><Name>photo</Name><SRS>{CRS}</SRS><LatLonBoundingBox minx="2" miny="44" maxx="4" maxy="46"/>
</Layer></Capability></WMT_MS_Capabilities>"""
WMTS = f"""<Capabilities xmlns="http://www.opengis.net/wmts/1.0" xmlns:ows="http://www.opengis.net/ows/1.1"
version="1.0.0"><Contents><Layer><ows:Identifier>photo</ows:Identifier><ows:WGS84BoundingBox>
<ows:LowerCorner>2 44</ows:LowerCorner><ows:UpperCorner>4 46</ows:UpperCorner></ows:WGS84BoundingBox>
<Style><ows:Identifier>default</ows:Identifier></Style><Format>image/png</Format>
<TileMatrixSetLink><TileMatrixSet>web</TileMatrixSet></TileMatrixSetLink><ResourceURL format="image/png"
resourceType="tile" template="http://HOST/{{TileMatrix}}/{{TileCol}}/{{TileRow}}.png"/></Layer><TileMatrixSet>
<ows:Identifier>web</ows:Identifier><ows:SupportedCRS>EPSG:3857</ows:SupportedCRS><TileMatrix>
<ows:Identifier>17</ows:Identifier><ScaleDenominator>4265.459167699568</ScaleDenominator>
<TopLeftCorner>-{HALF_WORLD} {HALF_WORLD}</TopLeftCorner><TileWidth>256</TileWidth><TileHeight>256</TileHeight>
<MatrixWidth>131072</MatrixWidth><MatrixHeight>131072</MatrixHeight></TileMatrix></TileMatrixSet></Contents>
</Capabilities>"""


def maps(scene):
    def answer(path):
        query = {name.upper(): value for name, value in parse_qsl(urlsplit(path).query)}
        if query["REQUEST"] != "GetMap":
            return WMS.replace("HOST", answer.host).encode()
        return picture(
            scene, CRS, [float(each) for each in query["BBOX"].split(",")], int(query["WIDTH"]), int(query["HEIGHT"])
        )

    return answer


@pytest.mark.parametrize("kind", ["xyz", "wms", "wmts"])
def test_web_layers(kind, scene, clean):
    answer, feedback = (maps if kind == "wms" else tiles)(scene), Feedback()
    with serving(answer) as answer.host:
        common = "layers=photo&format=image/png&password=hunter2&username=me"
        address = {
            "wms": f"{common}&styles=&crs={CRS}&url=http://{answer.host}/",
            "wmts": f"{common}&styles=default&crs=EPSG:3857&tileMatrixSet=web&url=http://{answer.host}/WMTSCapabilities.xml",
        }
        layer = xyz(answer.host) if kind == "xyz" else QgsRasterLayer(address[kind], kind, "wms")
        result = run("roads", feedback, INPUT=layer, EXTENT=EXTENT)["OUTPUT"]
    assert iou(on_scene(result), clean) > 0.8
    assert "hunter2" not in "".join(feedback.lines) + gdal.Info(result)


def test_change_between_a_file_and_a_web_layer_fetches_only_their_place(scene):
    with serving(tiles(scene)) as host:
        result = on_scene(run("change", INPUT=scene, AFTER=xyz(host), MODEL="fast")["OUTPUT"])
    assert (result == 0).mean() > 0.98


def test_a_missing_tile_is_no_data(scene):
    feedback = Feedback()
    with serving(tiles(scene, lambda column, row: (column + row) % 2)) as host:
        result = on_scene(run("landcover", feedback, INPUT=xyz(host), EXTENT=EXTENT)["OUTPUT"])
    assert 0.3 < (result == 255).mean() < 0.7 and "No imagery came" in "".join(feedback.lines)
    with serving(lambda path: None) as host, pytest.raises(QgsProcessingException, match="sent no imagery"):
        run("roads", feedback, INPUT=xyz(host), EXTENT=EXTENT)
    assert "hunter2" not in "".join(feedback.lines)


def test_a_web_layer_with_no_area_is_refused_before_any_request():
    requests = []
    with serving(requests.append) as host, pytest.raises(QgsProcessingException, match=r"[\d,]{10} x [\d,]{10} pixels"):
        run("roads", INPUT=xyz(host))
    assert not requests


@pytest.mark.parametrize("folder", ["on disk", "/vsimem"])
def test_bands_tagged_blue_green_red_and_palettes(folder, scene, clean, tmp_path):
    folder = tmp_path if folder == "on disk" else folder
    gdal.Translate(f"{folder}/bgr.tif", scene, options="-b 3 -b 2 -b 1 -colorinterp blue,green,red")
    assert (read(run("roads", INPUT=QgsRasterLayer(f"{folder}/bgr.tif"))["OUTPUT"]) == clean).all()
    file, table = gdal.Translate(f"{folder}/palette.tif", scene, options="-b 2 -colorinterp gray"), gdal.ColorTable()
    table.CreateColorRamp(0, (0, 0, 0), 255, (230, 255, 220))
    file.GetRasterBand(1).SetColorTable(table)
    file, feedback = None, Feedback()
    run("roads", feedback, INPUT=QgsRasterLayer(f"{folder}/palette.tif"))
    assert "colours from its palette" in "".join(feedback.lines)


def test_a_finished_maps_overrides_are_honoured(scene):
    cover = QgsRasterLayer(run("landcover", INPUT=scene)["OUTPUT"])
    field = str(np.bincount(read(cover.source())[100:120, 100:120].ravel()).argmax())
    labels = polygons([(box(320, 320, 340, 340), "building"), (box(100, 100, 120, 120), field)])
    before = run("accuracy", INPUT=cover, REFERENCE=labels, FIELD="kind")["OVERALL_ACCURACY"]
    assert before > 0.2
    cover.dataProvider().setUserNoDataValue(1, [QgsRasterRange(4, 4)])
    assert run("accuracy", INPUT=cover, REFERENCE=labels, FIELD="kind")["OVERALL_ACCURACY"] == pytest.approx(2 * before)


def test_training_on_a_web_layer_fetches_only_near_the_labels(scene):
    labels = polygons(
        [(box(310, 310, 360, 360), "wet"), (box(90, 100, 140, 150), "dry"), (box(9e4, 9e4, 90050, 90050), "dry")]
    )
    with serving(tiles(scene)) as host:
        results = run("train", INPUT=[xyz(host)], LABELS=labels, FIELD="kind", MINUTES=0.05, NAME="from the web")
    assert results["MODEL"] == "from the web"
