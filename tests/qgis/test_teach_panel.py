"""The Teach panel, worked with the mouse and the keys."""

import time
from pathlib import Path

import numpy as np
import pytest
from qgis.core import (
    QgsCoordinateReferenceSystem,
    QgsCoordinateTransform,
    QgsPointXY,
    QgsProject,
    QgsRasterLayer,
    QgsVectorFileWriter,
    QgsVectorLayer,
)
from qgis.gui import QgsLayerTreeMapCanvasBridge, QgsMapCanvas, QgsMessageBar
from qgis.PyQt.QtCore import QEvent, QPoint, QPointF, Qt, QTimer
from qgis.PyQt.QtGui import QColor, QMouseEvent
from qgis.PyQt.QtTest import QTest
from qgis.PyQt.QtWidgets import QApplication, QDialog, QMainWindow
from running import CRS, NORTH, WEST, box, loaded, polygons, read, run, serving
from test_layers import tiles, xyz

LEFT, PLAIN, CONTROL = Qt.MouseButton.LeftButton, Qt.KeyboardModifier.NoModifier, Qt.KeyboardModifier.ControlModifier
LAKE = np.s_[300:360, 320:370]


class Desk(QMainWindow):
    """A window with a real canvas, in place of QGIS's own, and a user at it."""

    def __init__(self):
        super().__init__()
        self.canvas, self.bar = QgsMapCanvas(), QgsMessageBar()
        self.bridge = QgsLayerTreeMapCanvasBridge(QgsProject.instance().layerTreeRoot(), self.canvas)
        self.bridge.setAutoSetupOnFirstLayer(False)
        self.setCentralWidget(self.canvas)
        self.canvas.setFixedSize(500, 500)
        self.canvas.setDestinationCrs(QgsCoordinateReferenceSystem(CRS))
        self.show()

    def mainWindow(self):
        return self

    def mapCanvas(self):
        return self.canvas

    def messageBar(self):
        return self.bar

    def activeLayer(self):
        return None

    def open(self, layer=None, model="Land cover: fast"):
        from landgraph.plugin.main import LandGraphPlugin

        if layer is not None:
            QgsProject.instance().addMapLayer(layer)
        self.canvas.setExtent(self.on_canvas().transformBoundingBox(box(0, 0, 384, 384)))
        self.plugin = LandGraphPlugin(self)
        self.plugin.open_teach_panel()
        self.panel, self.form = self.plugin.teach_panel, self.plugin.teach_panel.form
        if model:
            self.form.model.setCurrentText(model)
        return self.settle()

    def settle(self):
        """The map that is shown once the panel is at rest."""
        deadline = time.monotonic() + 120
        QTest.qWait(20)
        while self.panel.previewer.running or self.panel.timer.isActive() or self.panel.finishing.mapping:
            assert time.monotonic() < deadline
            QTest.qWait(10)
        if self.panel.overlay.picture is None:
            return None
        image = self.panel.overlay.picture.classes
        values = np.frombuffer(image.constBits().asstring(image.sizeInBytes()), np.uint8)
        return values.reshape(image.height(), -1)[:, : image.width()]

    def on_canvas(self):
        crs = self.canvas.mapSettings().destinationCrs()
        return QgsCoordinateTransform(QgsCoordinateReferenceSystem(CRS), crs, QgsProject.instance())

    def at(self, x, y):
        """From the scene's pixels to the screen's."""
        point = self.canvas.getCoordinateTransform().transform(self.on_canvas().transform(WEST + x, NORTH - y))
        return QPoint(round(point.x()), round(point.y()))

    def drag(self, *path):
        viewport = self.canvas.viewport()
        QTest.mousePress(viewport, LEFT, PLAIN, self.at(*path[0]))
        for point in path[1:]:
            move = QMouseEvent(QEvent.Type.MouseMove, QPointF(self.at(*point)), Qt.MouseButton.NoButton, LEFT, PLAIN)
            QApplication.sendEvent(viewport, move)
        QTest.mouseRelease(viewport, LEFT, PLAIN, self.at(*path[-1]))

    def press(self, key, modifier=PLAIN):
        QTest.keyClick(self.canvas, key, modifier)

    def name_class(self, name):
        """Into the editor that is open."""
        editor = self.form.classes.viewport().focusWidget()
        QTest.keyClicks(editor, name)
        QTest.keyClick(editor, Qt.Key.Key_Return)
        QTest.qWait(10)

    def paint_the_lake(self, name="algae"):
        self.press("a")
        self.name_class(name)
        self.drag((320, 310), (345, 330), (365, 315))
        self.drag((290, 360), (340, 365))
        return self.settle(), self.form.classes.current.value

    def colour_at(self, x, y):
        self.canvas.waitWhileRendering()
        return self.canvas.grab().toImage().pixelColor(self.at(x, y))

    def strokes(self):
        layer = self.form.strokes.currentLayer()
        fresh = QgsVectorLayer(layer.source(), "as saved", "ogr")
        return sorted(
            (each[self.form.field.currentField()], round(each.geometry().area())) for each in fresh.getFeatures()
        )


@pytest.fixture
def desk():
    desk = Desk()
    yield desk
    desk.plugin.close_teach_panel()
    desk.close()


@pytest.fixture
def village(scene):
    return QgsRasterLayer(scene, "village")


def test_a_new_class_is_painted_saved_and_mapped(desk, village, scene):
    before = desk.open(village)
    assert (before == read(run("landcover", INPUT=scene)["OUTPUT"])).mean() > 0.995
    pauses, ticker = [time.monotonic()], QTimer()
    ticker.timeout.connect(lambda: pauses.append(desk.panel.previewer.running is not None))
    ticker.start(1)
    after, algae = desk.paint_the_lake()
    ticker.stop()
    assert pauses.count(True) > 3, "the window must go on while the engine works"
    assert algae not in before and (after[LAKE] == algae).mean() > 0.9 and (after == before)[:250].mean() > 0.95
    assert [name for name, _ in desk.strokes()] == ["algae"] * 2 and "Too few" in desk.form.score.text()

    desk.form.classes.recolour(QColor("#ff0000"))
    desk.form.strength.setValue(100)
    assert desk.colour_at(350, 348).name() == "#ff0000"
    for shown in ("DOUBT", "PHOTO"):
        desk.press("v")
        assert desk.panel.overlay.showing.name == shown
    assert desk.colour_at(350, 348).red() < 60

    desk.form.name.setText("ponds")
    QTest.mouseClick(desk.form.save, LEFT)
    QTest.mouseClick(desk.form.map_whole, LEFT)
    desk.settle()
    assert (read(run("landcover", INPUT=scene, MODEL="ponds")["OUTPUT"]) == after).mean() > 0.995
    result = loaded()["village land cover"]
    assert (read(result.source()) == after).mean() > 0.995
    assert [(each.value, each.label, each.color.name()) for each in result.renderer().classes()][-1] == (
        algae,
        "algae",
        "#ff0000",
    )
    node = QgsProject.instance().layerTreeRoot().findLayer(result)
    assert node.isVisible() and desk.panel.overlay.showing.name == "PHOTO"
    desk.drag((20, 20))
    assert not node.isVisible() and desk.panel.overlay.showing.name == "MAP"


def test_polygons_the_eraser_undo_and_redo(desk, village):
    before = desk.open(village)
    desk.press("1")
    desk.press("p")
    for corner in ((310, 300), (370, 300), (370, 360), (310, 360)):
        QTest.mouseClick(desk.canvas.viewport(), LEFT, PLAIN, desk.at(*corner))
    QTest.mouseClick(desk.canvas.viewport(), Qt.MouseButton.RightButton, PLAIN, desk.at(310, 360))
    whole, painted = desk.strokes(), desk.settle()
    assert whole == [("building", pytest.approx(3600, rel=0.04))] and (painted[LAKE] == 1).mean() > 0.9

    desk.press("e")
    desk.press("]")
    desk.drag((340, 280), (340, 380))
    cut = desk.strokes()
    width = desk.form.brush_size.value() * desk.canvas.mapUnitsPerPixel()
    assert desk.form.brush_size.value() > 16 and cut == [("building", pytest.approx(60 * (60 - width), rel=0.04))]
    desk.press("z", CONTROL)
    assert desk.strokes() == whole
    QTest.mouseClick(desk.form.undo, LEFT)
    assert desk.strokes() == [] and (desk.settle() == before).all() and not desk.form.undo.isEnabled()
    desk.press("y", CONTROL)
    assert desk.strokes() == whole and (desk.settle() == painted).all()
    desk.press("y", CONTROL)
    assert desk.strokes() == cut

    desk.press("2")
    desk.drag((100, 100))
    desk.press("4")
    desk.drag((100, 100))
    assert [name for name, _ in desk.strokes()] == ["building", "water"], "the later stroke wins"


def test_nothing_is_lost_with_the_panel_the_engine_or_the_project(desk, village, tmp_path):
    from landgraph.plugin import client

    desk.open(village)
    shown, _ = desk.paint_the_lake()
    QTest.mouseClick(desk.form.rename_class, LEFT)
    desk.name_class("duckweed")
    strokes, classes = desk.strokes(), desk.form.classes.classes
    assert [name for name, _ in strokes] == ["duckweed"] * 2
    desk.settle()

    desk.panel.close()
    assert desk.canvas.mapTool() is None and desk.settle() is None
    for worker in client._idle:
        worker.process.kill()
        worker.process.wait()
    desk.plugin.open_teach_panel()
    assert (desk.settle() == shown).all()

    QgsProject.instance().write(str(tmp_path / "project.qgz"))
    QgsProject.instance().clear()
    assert desk.settle() is None and "Add an aerial image" in desk.form.status.text()
    desk.plugin.close_teach_panel()
    QgsProject.instance().read(str(tmp_path / "project.qgz"))
    assert (desk.open(model=None) == shown).all()
    assert (desk.strokes(), desk.form.classes.classes) == (strokes, classes)
    assert desk.form.model.currentText() == "Land cover: fast"


@pytest.mark.parametrize("scratch", [False, True])
def test_a_layer_of_the_users_own(desk, village, tmp_path, scratch):
    layer = polygons([(box(310, 310, 360, 360), "Étang"), (box(20, 20, 40, 40), "Buildings")])
    if not scratch:
        options = QgsVectorFileWriter.SaveVectorOptions()
        options.driverName, options.fileEncoding = "ESRI Shapefile", "UTF-8"
        path = str(tmp_path / "mine.shp")
        QgsVectorFileWriter.writeAsVectorFormatV3(layer, path, QgsProject.instance().transformContext(), options)
        layer = QgsProject.instance().addMapLayer(QgsVectorLayer(path, "mine"))
    desk.open(village)
    known = len(desk.form.classes.classes)
    desk.form.strokes.setLayer(layer)
    shown, (pond,) = desk.settle(), desk.form.classes.classes[known:]
    assert pond.name == "Étang" and (shown[LAKE] == pond.value).mean() > 0.9
    mine = desk.strokes()
    desk.press("e")
    desk.drag((335, 290), (335, 380))
    desk.drag((10, 30), (50, 30))
    assert sum(area for _, area in desk.strokes()) < 0.8 * sum(area for _, area in mine)
    desk.press("z", CONTROL)
    desk.press("z", CONTROL)
    assert desk.strokes() == mine == [("Buildings", 400), ("Étang", 2500)]
    assert Path(layer.source().partition("|")[0]).is_file() and layer.renderer().type() == "singleSymbol"


def test_a_layer_of_class_numbers(desk, village):
    layer = QgsProject.instance().addMapLayer(
        QgsVectorLayer(f"Polygon?crs={CRS}&field=code:integer", "codes", "memory")
    )
    desk.open(village)
    desk.form.strokes.setLayer(layer)
    desk.form.field.setField("code")
    shown, algae = desk.paint_the_lake()
    assert [code for code, _ in desk.strokes()] == [algae] * 2 and (shown[LAKE] == algae).mean() > 0.9
    QTest.mouseClick(desk.form.remove_class, LEFT)
    assert desk.strokes() == [] and algae not in desk.settle() and desk.form.classes.classes[-1].value < algae


def test_roads_and_not_roads(desk, village, scene):
    before = desk.open(village, "Roads: fast")
    desk.form.brush_size.setValue(8)
    desk.press("1")
    desk.drag((320, 330), (370, 330))
    row = int(before[40:120, 120].argmax()) + 43
    desk.press("2")
    desk.drag((110, row), (130, row))
    after = desk.settle()
    assert before[330, 325:365].mean() < 0.1 and after[330, 325:365].mean() > 0.9
    assert before[row, 115:125].mean() > 0.9 and after[row, 115:125].mean() < 0.3
    taught = run("train", INPUT=[scene], LABELS=desk.form.strokes.currentLayer())["OUTPUT"]
    assert (read(run("roads", INPUT=scene, MODEL_FILE=taught)["OUTPUT"]) == after).mean() > 0.995


def test_the_next_unsure_place(desk, village):
    desk.open(village)
    picture, seen = desk.panel.overlay.picture, []
    doubt = np.array([[picture.doubt.pixelIndex(x, y) for x in range(96)] for y in range(96)])
    for _ in range(2):
        desk.press("n")
        seen.append(QgsPointXY(desk.canvas.center()))
        x, y = int(seen[-1].x() - WEST) // 4, int(NORTH - seen[-1].y()) // 4
        assert doubt[max(y - 4, 0) : y + 4, max(x - 4, 0) : x + 4].mean() > 2 * doubt.mean()
        desk.settle()
    assert seen[0].distance(seen[1]) > 40


def test_a_web_layer_in_another_coordinate_system(desk, scene, monkeypatch):
    import processing

    asked = []
    monkeypatch.setattr(processing, "createAlgorithmDialog", lambda *given: asked.append(given) or QDialog())
    desk.canvas.setDestinationCrs(QgsCoordinateReferenceSystem("EPSG:3857"))
    with serving(tiles(scene)) as host:
        layer = xyz(host)
        QgsProject.instance().addMapLayer(layer, False)  # not drawn, as that would fetch the wide view's tiles
        QgsProject.instance().layerTreeRoot().addLayer(layer).setItemVisibilityChecked(False)
        desk.open(model="Land cover: fast")
        desk.paint_the_lake()
        desk.form.strength.setValue(100)
        colour = desk.form.classes.current.colour
        assert desk.colour_at(350, 348).name() == colour and desk.colour_at(150, 150).name() != colour
        desk.form.name.setText("web algae")
        QTest.mouseClick(desk.form.map_whole, LEFT)
        desk.settle()
        ((algorithm, given),) = asked
        assert (read(run(algorithm, **given)["OUTPUT"]) == desk.form.classes.current.value).mean() > 0.02
        desk.canvas.zoomByFactor(40)
        desk.settle()
        assert "Zoom in" in desk.form.status.text()
