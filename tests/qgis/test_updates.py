"""The roads that a layer lacks, and what changed."""

import numpy as np
import pytest
from osgeo import gdal
from qgis.core import (
    QgsCoordinateReferenceSystem,
    QgsFeature,
    QgsGeometry,
    QgsProcessingException,
    QgsProject,
    QgsRasterLayer,
    QgsVectorLayer,
)
from running import CRS, NORTH, WEST, Feedback, box, loaded, read, run


def save(path, values, names=()):
    file = gdal.GetDriverByName("GTiff").Create(str(path), *values.shape[::-1], 1)
    file.SetGeoTransform((WEST, 1, 0, NORTH, 0, -1))
    file.SetProjection(CRS)
    file.GetRasterBand(1).WriteArray(values)
    file.GetRasterBand(1).SetMetadata({f"CLASS_{value}": name for value, name in enumerate(names, 1)})
    return str(path)


def my_roads(*lines):
    """With unsaved edits, from (name, start, end) in the scene's pixels."""
    layer = QgsVectorLayer(f"LineString?crs={CRS}&field=name:string", "mine", "memory")
    layer.startEditing()
    for name, *points in lines:
        feature = QgsFeature(layer.fields())
        text = ", ".join(f"{WEST + x} {NORTH - y}" for x, y in points)
        feature.setGeometry(QgsGeometry.fromWkt(f"LineString({text})"))
        feature["name"] = name
        layer.addFeature(feature)
    return QgsProject.instance().addMapLayer(layer)


def shown():
    return {each.name() for each in QgsProject.instance().layerTreeRoot().checkedLayers()}


def test_missing_roads_load_over_the_users_lines(tmp_path):
    mask = np.zeros((200, 200), np.uint8)
    mask[47:54] = mask[50:, 97:104] = 1
    mine = my_roads(("High Street", (0, 53), (200, 53)), ("Old Lane", (30, 53), (30, 150)))
    run("roadnetwork", None, True, INPUT=save(tmp_path / "mask.tif", mask), EXISTING=mine)
    assert shown() == {"mine", "mask missing roads", "mask unseen roads"} and "mask centrelines" in loaded()
    (missing,), (unseen,) = (loaded()[f"mask {name} roads"].getFeatures() for name in ("missing", "unseen"))
    assert missing.geometry().boundingBox().yMaximum() == pytest.approx(NORTH - 53, abs=1e-6)
    snapped = run(
        "native:snapgeometries", INPUT=mine, REFERENCE_LAYER=loaded()["mask missing roads"], TOLERANCE=0.01, BEHAVIOR=0
    )
    assert sorted(each.geometry().constGet().numPoints() for each in snapped["OUTPUT"].getFeatures()) == [2, 3]
    assert unseen["name"] == "Old Lane" and loaded()["mask missing roads"].renderer().type() == "categorizedSymbol"


def test_mapping_roads_needs_only_the_users_lines(scene):
    mine = my_roads(("Lane", (5, 5), (5, 90)))
    run("roads", None, True, INPUT=scene, EXISTING=mine)
    assert loaded()["village missing roads"].featureCount() > 0
    assert shown() == {"mine", "village missing roads", "village unseen roads"}
    before = set(loaded())
    outputs = run("roads", INPUT=scene, EXISTING=mine, EXTENT=box(0, 0, 200, 200))
    assert QgsVectorLayer(outputs["MISSING_ROADS_LAYER"]).isValid() and set(loaded()) == before


def test_lines_in_degrees_are_found_unless_qgis_cannot_place_them(tmp_path):
    mask = np.zeros((200, 200), np.uint8)
    mask[47:54] = 1
    degrees = QgsCoordinateReferenceSystem("EPSG:4326")
    mine = run("native:reprojectlayer", INPUT=my_roads(("High Street", (0, 53), (200, 53))), TARGET_CRS=degrees)[
        "OUTPUT"
    ]
    outputs = run("roadnetwork", INPUT=save(tmp_path / "mask.tif", mask), EXISTING=mine)
    assert QgsVectorLayer(outputs["MISSING_ROADS_LAYER"]).featureCount() == 0
    mine.setCrs(QgsCoordinateReferenceSystem("PROJ:+proj=ortho +lat_0=-45 +lon_0=-177 +datum=WGS84"))
    with pytest.raises(QgsProcessingException, match="cannot place"):
        run("roadnetwork", INPUT=str(tmp_path / "mask.tif"), EXISTING=mine)


def test_the_users_file_is_never_the_output(tmp_path):
    path = run("native:savefeatures", INPUT=my_roads(("Lane", (5, 5), (5, 90))), OUTPUT=str(tmp_path / "mine.gpkg"))[
        "OUTPUT"
    ]
    with pytest.raises(QgsProcessingException, match="file of your road lines"):
        run("roadnetwork", INPUT=save(tmp_path / "mask.tif", np.zeros((99, 99), np.uint8)), EXISTING=path, OUTPUT=path)


def test_change_between_maps_loads_styled_and_heeds_each_layers_crs(tmp_path):
    before = np.full((100, 100), 2, np.uint8)
    after = before.copy()
    after[20:40, 30:60] = 1
    paths = [
        save(tmp_path / f"{year}.tif", each, ("building", "tree")) for year, each in ((2020, before), (2024, after))
    ]
    outputs = run("change", None, True, INPUT=paths[0], AFTER=paths[1], VECTORS="TEMPORARY_OUTPUT")
    assert (read(outputs["OUTPUT"]) == (after == 1)).all()
    assert [each.label for each in loaded()["2024 change"].renderer().classes()] == ["building", "tree"]
    assert loaded()["2024 changes"].renderer().categories()[0].label() == "now building"
    (row,) = loaded()["2024 from-to table"].getFeatures()
    assert (row["from_name"], row["to_name"], row["hectares"]) == ("tree", "building", pytest.approx(0.06))
    moved = QgsRasterLayer(paths[1])
    moved.setCrs(QgsCoordinateReferenceSystem("EPSG:32633"))
    with pytest.raises(QgsProcessingException, match="do not overlap"):
        run("change", INPUT=paths[0], AFTER=moved)


def test_an_image_against_itself_through_an_export(scene):
    feedback, in_qgis_only = Feedback(), "/vsimem/earlier.tif"
    gdal.Translate(in_qgis_only, scene)
    before = QgsRasterLayer(in_qgis_only)
    outputs = run("change", feedback, INPUT=before, AFTER=scene, MODEL="fast", EXTENT=box(0, 0, 200, 150))
    gdal.Unlink(in_qgis_only)
    values = read(outputs["OUTPUT"])
    assert values.shape == (150, 200) and not values.any() and "Nothing changed." in feedback.lines
