"""Results neither replace, hide nor stand in for the user's own layers."""

import os
import shutil
import time
from pathlib import Path

import pytest
from qgis.core import (
    QgsApplication,
    QgsProcessingContext,
    QgsProcessingException,
    QgsProcessingModelAlgorithm,
    QgsProcessingModelChildAlgorithm,
    QgsProcessingModelChildParameterSource,
    QgsProcessingMultiStepFeedback,
    QgsProject,
    QgsRasterLayer,
    QgsVectorLayer,
)
from qgis.gui import (
    QgsGui,
    QgsProcessingAlgorithmDialogBase,
    QgsProcessingGui,
    QgsProcessingLayerOutputDestinationWidget,
)
from qgis.PyQt.QtCore import QTimer
from qgis.PyQt.QtWidgets import QApplication, QCheckBox, QDoubleSpinBox, QLineEdit, QMessageBox
from running import Feedback, loaded, read, run


class Dialog(QgsProcessingAlgorithmDialogBase):
    pass


def algorithm(name):
    return QgsApplication.processingRegistry().createAlgorithmById(f"landgraph:{name}")


def add_photo(path, name="photo"):
    return QgsProject.instance().addMapLayer(QgsRasterLayer(str(path), name))


@pytest.fixture
def answering():
    """Presses the given buttons of the questions that appear, and keeps their texts."""
    timer, buttons, texts = QTimer(), [], []

    def press():
        if isinstance(box := QApplication.activeModalWidget(), QMessageBox):
            texts.append(box.text())
            wanted = buttons.pop(0) if buttons else "Keep"
            next(each for each in box.buttons() if each.text() == wanted).click()

    timer.timeout.connect(press)
    timer.start(10)
    yield buttons, texts
    timer.stop()


def test_a_script_replaces_the_users_file_only_with_overwrite(scene, tmp_path):
    photo = Path(shutil.copyfile(scene, tmp_path / "photo.tif"))
    with pytest.raises(QgsProcessingException, match=r"photo\.tif .* kept.*OVERWRITE"):
        run("roads", INPUT=scene, OUTPUT=str(photo))
    assert photo.read_bytes() == Path(scene).read_bytes()
    run("roads", INPUT=scene, OUTPUT=str(photo), OVERWRITE=True)
    assert read(run("roads", INPUT=scene, OUTPUT=str(photo))["OUTPUT"]).ndim == 2
    for each in QgsApplication.processingRegistry().providerById("landgraph").algorithms():
        assert bool(each.parameterDefinition("OVERWRITE")) == bool(each.destinationParameterDefinitions())


def test_a_dialog_asks_about_each_file_and_a_batch_never(scene, tmp_path, answering):
    (buttons, texts), dialog = answering, Dialog()
    outputs = {name: shutil.copyfile(scene, tmp_path / f"{name}.tif") for name in ("OUTPUT", "CONFIDENCE")}
    parameters = {"INPUT": scene, "MODEL": "fast", **{name: str(path) for name, path in outputs.items()}}
    feedback = dialog.createFeedback()

    def attempt(feedback, *answers):
        buttons[:], texts[:] = answers, []
        done = algorithm("roads").run(parameters, QgsProcessingContext(), feedback)[1]
        return done, len(texts), [read(path).ndim for path in outputs.values()]

    assert attempt(QgsProcessingMultiStepFeedback(1, feedback), "Replace") == (False, 0, [3, 3])
    assert attempt(feedback, "Replace", "Keep") == (False, 2, [3, 3])
    assert attempt(feedback, "Replace", "Replace") == (True, 2, [2, 2])
    assert attempt(feedback) == (True, 0, [2, 2])


def test_edits_survive_a_second_run_whether_saved_or_not(scene, tmp_path):
    again = {"INPUT": run("roads", INPUT=scene)["OUTPUT"], "OUTPUT": str(tmp_path / "roads.gpkg")}
    run("roadnetwork", load=True, **again)
    lines = next(layer for name, layer in loaded().items() if name.endswith("centrelines"))
    lines.startEditing()
    lines.rollBack()
    count = QgsVectorLayer(run("roadnetwork", **again)["CENTRELINES_LAYER"]).featureCount()
    lines.startEditing()
    lines.deleteFeature(1)
    with pytest.raises(QgsProcessingException, match="unsaved edits"):
        run("roadnetwork", **again)
    lines.commitChanges()
    with pytest.raises(QgsProcessingException, match="edits in its layer 'centrelines'"):
        run("roadnetwork", **again)
    assert len(list(QgsVectorLayer(lines.source()).getFeatures())) == count - 1


@pytest.mark.parametrize("output", ["LANDCOVER_LAYER", "OUTPUT"])
def test_a_model_gets_the_vectors_that_it_needs_and_loads_none(output, scene):
    model, source = QgsProcessingModelAlgorithm(), QgsProcessingModelChildParameterSource
    following = "native:centroids" if output == "LANDCOVER_LAYER" else "native:rasterlayerstatistics"
    for name, inputs in (
        ("landgraph:landcover", {"INPUT": source.fromStaticValue(scene), "MODEL": source.fromStaticValue("fast")}),
        (following, {"INPUT": source.fromChildOutput("landgraph:landcover", output)}),
    ):
        child = QgsProcessingModelChildAlgorithm(name)
        child.setChildId(name)
        for key, value in inputs.items():
            child.addParameterSources(key, [value])
        model.addChildAlgorithm(child)
    context, feedback = QgsProcessingContext(), Feedback()
    context.setProject(QgsProject.instance())
    results, done = model.run({}, context, feedback)
    assert done and not context.layersToLoadOnCompletion(), feedback.lines
    assert ("LANDCOVER_LAYER" in results["CHILD_RESULTS"]["landgraph:landcover"]) == (output == "LANDCOVER_LAYER")


def test_results_leave_the_photo_in_sight_and_on_offer(scene, qgis_iface, monkeypatch):
    photo = add_photo(scene)
    add_photo(scene, "another")
    run("landcover", load=True, INPUT=photo, CONFIDENCE="TEMPORARY_OUTPUT", VECTORS="TEMPORARY_OUTPUT")
    cover = loaded()["photo land cover"]
    shown = {layer.name() for layer in QgsProject.instance().layerTreeRoot().checkedLayers() if layer.isSpatial()}
    assert not shown & {"photo confidence", "photo land-cover polygons"}
    assert cover.name() in shown and cover.opacity() < 0.6

    def offered(name, active):
        monkeypatch.setattr("qgis.utils.iface.activeLayer", lambda: active)
        opened = algorithm(name)
        opened.createCustomParametersWidget(None)
        return opened.parameterDefinition("INPUT").defaultValueForGui()

    assert offered("roads", cover) == photo.id() and offered("train", cover) == [photo.id()]
    assert offered("roads", loaded()["another"]) == loaded()["another"].id()
    assert offered("accuracy", photo) == cover.id()
    with pytest.raises(QgsProcessingException, match="Choose the aerial image"):
        run("roads", INPUT=cover)


def test_typing_an_optional_outputs_name_asks_for_it_to_be_loaded():
    dialog, roads = Dialog(), algorithm("roads")
    roads.createCustomParametersWidget(None)
    dialog.setAlgorithm(roads)
    output = QgsProcessingLayerOutputDestinationWidget(roads.parameterDefinition("VECTORS"), False, dialog)
    output.addOpenAfterRunningOption()
    QApplication.processEvents()
    assert not output.openAfterRunning()
    output.findChild(QLineEdit).insert("roads")
    assert output.openAfterRunning()
    output.findChild(QCheckBox).click()
    output.findChild(QLineEdit).insert(".gpkg")
    assert not output.openAfterRunning()


def test_a_drones_pixel_size_can_be_typed():
    roads, context = algorithm("roads"), QgsProcessingContext()
    wrapper = QgsGui.processingGuiRegistry().createParameterWidgetWrapper(
        roads.parameterDefinition("PIXEL_SIZE"), QgsProcessingGui.WidgetType.Standard
    )
    widget = wrapper.createWrappedWidget(context)
    (widget if isinstance(widget, QDoubleSpinBox) else widget.findChild(QDoubleSpinBox)).setValue(0.0075)
    assert wrapper.parameterValue() == 0.0075


def test_cancel_ends_a_stuck_engine_behind_a_launcher_and_clears_up(scene, tmp_path, monkeypatch):
    """A Windows environment's python.exe starts the real one, as this script does."""
    launcher, stuck = tmp_path / "launcher", tmp_path / "stuck.py"
    stuck.write_text(
        "import os, sys, time\n"
        "sys.path[0] = sys.argv[-1]\n"
        "from engine import files, jobs, worker\n"
        "def load(command):\n"
        f"    with files.staged(worker.Path({str(tmp_path / 'out/map.tif')!r})):\n"
        f"        open({str(tmp_path / 'pid')!r}, 'w').write(str(os.getpid()))\n"
        "        time.sleep(60)\n"
        "jobs.load = load\n"
        "worker.main()\n"
    )
    launcher.write_text(f'#!/bin/sh\n"{os.environ["LANDGRAPH_PYTHON"]}" "{stuck}" "$@"\nexit $?\n')
    launcher.chmod(0o700)
    monkeypatch.setenv("LANDGRAPH_PYTHON", str(launcher))

    class CancelOnceStuck(Feedback):
        def isCanceled(self):
            return (tmp_path / "pid").exists()

    assert run("roads", CancelOnceStuck(), INPUT=scene, OUTPUT=str(tmp_path / "out/map.tif")) == {}
    assert os.listdir(tmp_path / "out") == []
    time.sleep(0.1)
    with pytest.raises(ProcessLookupError):
        os.kill(int((tmp_path / "pid").read_text()), 0)
