import json
import os
import shutil
import subprocess
import threading
from pathlib import Path

import numpy as np
import pytest
from osgeo import gdal
from qgis.core import (
    QgsApplication,
    QgsFeature,
    QgsGeometry,
    QgsProcessingAlgRunnerTask,
    QgsProcessingContext,
    QgsProcessingException,
    QgsProcessingFeatureSourceDefinition,
    QgsProcessingModelAlgorithm,
    QgsProcessingModelChildAlgorithm,
    QgsProcessingModelChildParameterSource,
    QgsProcessingModelOutput,
    QgsProcessingOutputLayerDefinition,
    QgsProcessingUtils,
    QgsProject,
    QgsRasterLayer,
    QgsVectorLayer,
)
from running import CRS, NORTH, WEST, Feedback, box, loaded, polygons, read, run


def algorithm(name):
    return QgsApplication.processingRegistry().createAlgorithmById(f"landgraph:{name}")


@pytest.fixture(scope="module")
def large(scene, tmp_path_factory):
    path = str(tmp_path_factory.mktemp("large") / "large.tif")
    tiled = np.tile(read(scene), (1, 2, 40))
    file = gdal.GetDriverByName("GTiff").Create(path, tiled.shape[2], tiled.shape[1], 3)
    for band, values in enumerate(tiled, 1):
        file.GetRasterBand(band).WriteArray(values)
    return path


def test_the_provider_and_its_help():
    found = QgsApplication.processingRegistry().providerById("landgraph").algorithms()
    names = "landcover roads change roadnetwork footprints zones sample accuracy train setup"
    assert {each.name() for each in found} == set(names.split())
    for each in found:
        assert len(each.shortHelpString()) > 200 and each.outputDefinition("OUTPUT") and not each.icon().isNull()


def test_land_cover_loads_named_and_styled(scene):
    from landgraph.plugin import models

    feedback, progress = Feedback(), []
    feedback.progressChanged.connect(progress.append)
    run("landcover", feedback, True, INPUT=scene, CONFIDENCE="TEMPORARY_OUTPUT", VECTORS="TEMPORARY_OUTPUT")
    layers, names = loaded(), [name for _, name, _ in models.cards("landcover", "fast")[0].classes]
    assert names[:2] == ["building", "road"]
    assert [each.label for each in layers["village land cover"].renderer().classes()] == names
    assert [each.label() for each in layers["village land-cover polygons"].renderer().categories()] == names
    assert layers["village confidence"].renderer().type() == "singlebandpseudocolor"
    assert layers["village land-cover summary"].featureCount() == len(names)
    own = progress[: progress.index(100)]  # loading the results counts up again
    assert len(own) > 1 and own == sorted(own)


def test_a_skipped_output_is_not_loaded_as_the_batch_dialog_asks(scene, tmp_path):
    context, out = QgsProcessingContext(), str(tmp_path / "out.tif")
    wanted = {
        name: QgsProcessingOutputLayerDefinition(path, QgsProject.instance())
        for name, path in (("OUTPUT", out), ("BORDERS", ""))
    }
    assert algorithm("roads").run({"INPUT": scene, "MODEL": "fast", **wanted}, context, Feedback())[1]
    assert list(context.layersToLoadOnCompletion()) == [out]


def test_a_result_opened_by_hand_has_its_names(scene):
    layer = QgsRasterLayer(run("roads", INPUT=scene)["OUTPUT"])
    assert [(each.label, each.color.alpha()) for each in layer.renderer().classes()] == [
        ("background", 0),
        ("road", 255),
    ]


def test_qgis_finds_a_route_on_the_network(scene):
    confidence = run("roads", INPUT=scene, CONFIDENCE="TEMPORARY_OUTPUT")["CONFIDENCE"]
    lines = run("roadnetwork", load=True, INPUT=confidence)["CENTRELINES_LAYER"]
    styles = sorted(layer.renderer().type() for layer in loaded().values())
    assert styles == ["categorizedSymbol"] * 2 + ["singleSymbol"] * 2
    ends = {"START_POINT": f"{WEST + 2},{NORTH - 70} [{CRS}]", "END_POINT": f"{WEST + 380},{NORTH - 220} [{CRS}]"}
    (route,) = run("native:shortestpathpointtopoint", INPUT=lines, STRATEGY=0, **ends)["OUTPUT"].getFeatures()
    assert 450 < route.geometry().length() < 620


def test_in_a_model(scene):
    model, source = QgsProcessingModelAlgorithm(), QgsProcessingModelChildParameterSource
    for name, inputs in (
        ("landgraph:roads", {"INPUT": source.fromStaticValue(scene)}),
        ("landgraph:roadnetwork", {"INPUT": source.fromChildOutput("landgraph:roads", "OUTPUT")}),
        ("native:buffer", {"INPUT": source.fromChildOutput("landgraph:roadnetwork", "CENTRELINES_LAYER")}),
    ):
        child = QgsProcessingModelChildAlgorithm(name)
        child.setChildId(name)
        for key, value in inputs.items():
            child.addParameterSources(key, [value])
        if name == "native:buffer":
            output = QgsProcessingModelOutput("verges")
            output.setChildOutputName("OUTPUT")
            child.setModelOutputs({"verges": output})
        model.addChildAlgorithm(child)
    model.updateDestinationParameters()
    import processing

    name = model.destinationParameterDefinitions()[0].name()
    assert processing.run(model, {name: "TEMPORARY_OUTPUT"})[name].featureCount() >= 8


def test_qgis_process_in_a_clean_profile(scene, profile, tmp_path):
    variables = {**os.environ, "QGIS_CUSTOM_CONFIG_PATH": str(profile.parents[1])}
    # The wheel's package has the plugin's name, and must not take its place.
    variables["PYTHONPATH"] = os.pathsep.join(
        [str(Path(__file__).parents[2] / "api"), os.environ.get("PYTHONPATH", "")]
    )
    (profile / "QGIS").mkdir(exist_ok=True)
    (profile / "QGIS" / "QGIS3.ini").write_text("[PythonPlugins]\nlandgraph=true\n")
    shutil.copy(scene, tmp_path / "in.tif")
    # Debian's wrapper script passes an option that its own program rejects.
    program = shutil.which("qgis_process.bin", path=os.path.dirname(shutil.which("qgis_process"))) or "qgis_process"
    command = [program, "--json", "run", "landgraph:roads", "--", "INPUT=in.tif", "MODEL=fast", "OUTPUT=out.tif"]
    done = subprocess.run(command, cwd=tmp_path, env=variables, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout)["results"]["OUTPUT"] and read(tmp_path / "out.tif").mean() > 0.03


def test_a_bad_file_in_a_batch_stops_nothing_and_the_worker_stays_warm(scene, tmp_path):
    from landgraph.plugin import client

    cut = tmp_path / "cut.tif"
    cut.write_bytes(Path(scene).read_bytes()[:50_000])
    run("roads", INPUT=scene)
    worker = client._idle[0].process.pid
    with pytest.raises(QgsProcessingException, match="cut short"):
        run("roads", INPUT=str(cut), OUTPUT=str(tmp_path / "out.tif"))
    assert not (tmp_path / "out.tif").exists()
    assert read(run("roads", INPUT=scene)["OUTPUT"]).any() and client._idle[0].process.pid == worker


@pytest.mark.parametrize("how", ["cancel", "kill"])
def test_an_interrupted_run_leaves_the_earlier_result(how, large, scene, tmp_path):
    from landgraph.plugin import client

    out, feedback = tmp_path / "out.tif", Feedback()
    earlier = Path(shutil.copyfile(run("roads", INPUT=scene)["OUTPUT"], out)).read_bytes()
    if how == "cancel":
        feedback.progressChanged.connect(feedback.cancel)
        assert run("roads", feedback, INPUT=large, OUTPUT=str(out)) == {}
    else:
        feedback.progressChanged.connect(lambda: [each.process.kill() for each in client._busy])
        with pytest.raises(QgsProcessingException, match="stopped unexpectedly"):
            run("roads", feedback, INPUT=large, OUTPUT=str(out))
    assert out.read_bytes() == earlier and os.listdir(tmp_path) == ["out.tif"] and not client._busy
    assert read(run("roads", INPUT=scene, OUTPUT=str(out))["OUTPUT"]).any()


def test_two_algorithms_at_once_into_one_geopackage(scene, tmp_path):
    jobs = []
    for name in ("landcover", "roads"):
        parameters = {"INPUT": scene, "OUTPUT": str(tmp_path / f"{name}.tif"), "VECTORS": str(tmp_path / "both.gpkg")}
        parameters["MODEL"] = "fast"
        context, feedback = QgsProcessingContext(), Feedback()
        jobs.append((QgsProcessingAlgRunnerTask(algorithm(name), parameters, context, feedback), context, feedback))
    threads = [threading.Thread(target=task.run) for task, _, _ in jobs]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    for layer in ("landcover", "centrelines"):
        assert QgsVectorLayer(f"{tmp_path / 'both.gpkg'}|layername={layer}").featureCount() > 5, [
            job[2].lines for job in jobs
        ]


def test_accuracy_uses_unsaved_and_selected_features(scene):
    cover = run("landcover", INPUT=scene)["OUTPUT"]
    labels = polygons([(box(320, 320, 340, 340), "water"), (box(345, 320, 365, 340), "building")])
    assert run("accuracy", INPUT=cover, REFERENCE=labels, FIELD="kind")["OVERALL_ACCURACY"] == 0.5
    labels.selectByExpression("kind = 'water'")
    selected = QgsProcessingFeatureSourceDefinition(labels.id(), True)
    results = run("accuracy", load=True, INPUT=cover, REFERENCE=selected, FIELD="kind", DISAGREEMENT="TEMPORARY_OUTPUT")
    assert results["OVERALL_ACCURACY"] == 1 and "Confusion matrix" in Path(results["OUTPUT"]).read_text(
        encoding="utf-8"
    )
    (shown,) = (layer for name, layer in loaded().items() if name.endswith("disagreement"))
    assert [each.label for each in shown.renderer().classes()] == ["disagrees"]


def test_a_cancelled_training_keeps_its_model_and_lists_it(scene, tmp_path):
    notes = tmp_path / "notes.html"
    notes.write_text("mine")
    bow_tie = QgsGeometry.fromWkt(
        f"POLYGON(({WEST} {NORTH}, {WEST + 30} {NORTH - 30}, {WEST + 30} {NORTH}, {WEST} {NORTH - 30}, {WEST} {NORTH}))"
    )
    rows = [
        (box(310, 310, 360, 360), "вода"),
        (box(90, 100, 140, 150), "суша"),
        (bow_tie, "суша"),
        (box(0, 200, 9, 209), None),
    ]
    feedback = Feedback()
    rows += [(box(x, 365, x + 8, 373), "вода") for x in range(280, 360, 15)]
    feedback.progressChanged.connect(
        lambda: any("Fine-tuning" in line for line in feedback.lines) and feedback.cancel()
    )
    given = {"INPUT": [scene], "LABELS": polygons(rows), "FIELD": "kind", "ONLY_DRAWN": True, "MINUTES": 5}
    results = run("train", feedback, **given, NAME="my/lake", REPORT="TEMPORARY_OUTPUT")
    assert feedback.isCanceled()
    assert not list(Path(QgsProcessingUtils.tempFolder()).rglob("checkpoint.safetensors"))
    with pytest.raises(QgsProcessingException, match="OVERWRITE"):
        run("train", INPUT=[scene], LABELS=polygons(rows), FIELD="kind", REPORT=str(notes))
    assert results["MODEL"] == "my_lake" and Path(results["REPORT"]).exists(), feedback.lines
    listed = QgsApplication.processingRegistry().algorithmById("landgraph:landcover").parameterDefinition("MODEL")
    assert listed.options()[:3] == ["shipped", "accurate", "fast"] and "my_lake" in listed.options()
    with pytest.raises(QgsProcessingException, match=r"renamed|MODEL"):
        run("landcover", INPUT=scene, MODEL="renamed")
    for choice in ({"MODEL": "my_lake"}, {"MODEL_FILE": results["OUTPUT"]}):
        QgsProject.instance().clear()
        run("landcover", load=True, INPUT=scene, **choice)
        assert [each.label for each in loaded()["village land cover"].renderer().classes()] == ["вода", "суша"]


def test_training_takes_the_bands_that_are_named(scene, tmp_path):
    path = str(tmp_path / "satellite.tif")
    gdal.Translate(path, scene, options="-b 3 -b 3 -b 2 -b 1 -b 2 -ot UInt16 -colorinterp " + ",".join(["gray"] * 5))
    given = {"INPUT": [path], "LABELS": polygons([(box(310, 310, 360, 360), "pond")]), "NAME": "bands"}
    with pytest.raises(QgsProcessingException, match="does not say which are red"):
        run("train", **given)
    with pytest.raises(QgsProcessingException, match="no band 9"):
        run("train", **given, BANDS=[9, 3, 2])
    assert Path(run("train", **given, BANDS="4, 3, 2")["OUTPUT"]).exists()


def test_training_heeds_the_class_of_each_line(scene):
    lines = QgsVectorLayer(f"LineString?crs={CRS}&field=kind:string", "ways", "memory")
    for kind, row in (("road", 70), ("river", 200)):
        feature = QgsFeature(lines.fields())
        feature.setGeometry(QgsGeometry.fromWkt(f"LINESTRING({WEST} {NORTH - row}, {WEST + 380} {NORTH - row})"))
        feature["kind"] = kind
        lines.dataProvider().addFeature(feature)
    with pytest.raises(QgsProcessingException, match="may not be roads: river"):
        run("train", INPUT=[scene], LABELS=lines, FIELD="kind")


def test_no_engine_and_a_wrong_python_are_explained(scene, monkeypatch):
    for python, message in (
        ("", "landgraph:setup"),
        ("/no/such/python", "Cannot start"),
        (shutil.which("python3"), "repair"),
    ):
        monkeypatch.setenv("LANDGRAPH_PYTHON", python)
        with pytest.raises(QgsProcessingException, match=message):
            run("roads", INPUT=scene)
