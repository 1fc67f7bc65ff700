"""Footprints, shares and area estimates, from a map in the project to the finished layer."""

import csv
import sqlite3
from pathlib import Path

import pytest
from qgis.core import (
    QgsApplication,
    QgsFeature,
    QgsProcessingContext,
    QgsProcessingModelAlgorithm,
    QgsProcessingModelChildAlgorithm,
    QgsProcessingModelChildParameterSource,
    QgsProject,
    QgsRasterLayer,
    QgsRenderContext,
    QgsVectorLayer,
)
from running import Feedback, box, loaded, polygons, read, run


@pytest.fixture(scope="module")
def mapped(scene, tmp_path_factory):
    folder = tmp_path_factory.mktemp("mapped")
    outputs = {"OUTPUT": "cover.tif", "CONFIDENCE": "sure.tif", "VECTORS": "all.gpkg"}
    return run("landcover", INPUT=scene, **{name: str(folder / file) for name, file in outputs.items()})


def all_are_drawn(layer):
    context, renderer = QgsRenderContext(), layer.renderer().clone()
    renderer.startRender(context, layer.fields())
    drawn = []
    for feature in layer.getFeatures():
        context.expressionContext().setFeature(feature)
        drawn.append(renderer.willRenderFeature(feature, context))
    renderer.stopRender(context)
    return bool(drawn) and all(drawn)


def test_the_toolbox_is_grouped_and_every_algorithm_has_help():
    algorithms = QgsApplication.processingRegistry().providerById("landgraph").algorithms()
    assert {each.name() for each in algorithms if each.groupId() == "measure"} == {"zones", "sample", "accuracy"}
    assert all(each.group() and each.shortHelpString() and not each.icon().isNull() for each in algorithms)


def test_footprints_load_styled_and_equal_those_of_the_mapping(mapped):
    count = run("footprints", load=True, INPUT=mapped["OUTPUT"], CONFIDENCE=mapped["CONFIDENCE"])["COUNT"]
    (layer,) = loaded().values()
    assert layer.featureCount() == count == QgsVectorLayer(mapped["BUILDINGS_LAYER"]).featureCount() > 0
    assert layer.renderer().symbol().color().name() == "#c4281b"
    feedback = Feedback()
    run("accuracy", feedback, INPUT=mapped["OUTPUT"], REFERENCE=layer, BUILDINGS=True, CONFIDENCE=mapped["CONFIDENCE"])
    assert "recall 1.000, F1 1.000" in "".join(feedback.lines)


def test_unsaved_parcels_get_their_shares_as_a_styled_layer_or_a_table(mapped, tmp_path):
    parcels = polygons([(box(0, 0, 200, 384), "=west"), (box(200, 0, 568, 384), "east")])
    run("zones", load=True, INPUT=mapped["OUTPUT"], POLYGONS=parcels, COLOUR_BY="Road")
    layer = loaded()["drawn shares"]
    rows = {each["kind"]: each for each in layer.getFeatures()}
    assert rows["=west"]["road_ha"] == pytest.approx((read(mapped["OUTPUT"])[:, :200] == 2).sum() / 1e4)
    assert rows["east"]["unmapped_percent"] == pytest.approx(50)
    assert layer.renderer().classAttribute() == "road_percent"
    assert all_are_drawn(layer)

    parcels.addFeature(QgsFeature(parcels.fields()))
    table, algorithm = (
        str(tmp_path / "shares.csv"),
        QgsApplication.processingRegistry().algorithmById("landgraph:zones"),
    )
    output = algorithm.parameterDefinition("OUTPUT")
    assert algorithm.provider().isSupportedOutputValue(table, output, QgsProcessingContext())[0]
    assert "*.xlsx" in output.createFileFilter()
    run("zones", INPUT=mapped["OUTPUT"], POLYGONS=parcels, OUTPUT=table)
    with open(table, encoding="utf-8-sig") as file:
        assert [row["kind"] for row in csv.DictReader(file)] == [
            {"=west": "'=west", "east": "east"}.get(each["kind"] or None, "") for each in parcels.getFeatures()
        ]


def test_sample_points_are_labelled_with_the_map_hidden_and_give_areas(mapped, qgis_iface, monkeypatch, tmp_path):
    from landgraph.plugin.labelling import LabelPanel

    for missing in ("addDockWidget", "removeDockWidget"):  # from pytest-qgis's stand-in window
        monkeypatch.setattr(qgis_iface, missing, lambda *_: None, raising=False)
    monkeypatch.setattr(qgis_iface.messageBar(), "pushWarning", lambda *_: None, raising=False)
    cover = QgsProject.instance().addMapLayer(QgsRasterLayer(mapped["OUTPUT"], "cover"))
    node = QgsProject.instance().layerTreeRoot().findLayer(cover)
    run("sample", load=True, INPUT=cover, POINTS=30)
    points = loaded()["cover sample points"]
    assert all_are_drawn(points)
    panel = LabelPanel(qgis_iface, points)
    building, road, *_ = panel.answers
    assert (panel.answers[building], node.isVisible(), building.isEnabled()) == ("building", False, False)

    (tmp_path / "mine.gpkg").write_text("mine")
    for name in ("mine.gpkg", "kept.gpkg"):
        panel.save_as(str(tmp_path / name))
    assert (tmp_path / "mine.gpkg").read_text() == "mine"
    building.click()
    panel.back()
    road.click()
    panel.skip()
    for _ in range(29):
        building.click()
    assert "All are labelled" in panel.status.text()
    panel.close()
    assert node.isVisible()
    saved = sqlite3.connect(tmp_path / "kept.gpkg")
    assert saved.execute("SELECT class FROM sample").fetchall() == [("road",)] + [("building",)] * 29
    saved.close()
    report = run("accuracy", INPUT=cover, REFERENCE=points)["OUTPUT"]
    assert "Estimated areas" in Path(report).read_text(encoding="utf-8")


def test_a_model_chains_them(mapped):
    model, source = QgsProcessingModelAlgorithm(), QgsProcessingModelChildParameterSource
    cover = source.fromStaticValue(mapped["OUTPUT"])
    for name, inputs in {
        "footprints": {"INPUT": cover},
        "zones": {"INPUT": cover, "POLYGONS": source.fromChildOutput("footprints", "OUTPUT")},
    }.items():
        child = QgsProcessingModelChildAlgorithm(f"landgraph:{name}")
        child.setChildId(name)
        for parameter, value in inputs.items():
            child.addParameterSources(parameter, [value])
        model.addChildAlgorithm(child)
    context = QgsProcessingContext()
    results, finished = model.run({}, context, Feedback())
    assert finished
    roofs = QgsVectorLayer(results["CHILD_RESULTS"]["zones"]["ZONES_LAYER"])
    shares = [each["building_percent"] for each in roofs.getFeatures() if each["area_m2"] > 50]
    assert sum(shares) / len(shares) > 80
