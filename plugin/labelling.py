"""A panel that steps through sample points, with a key for each class."""

from __future__ import annotations

import os
import sqlite3
from contextlib import closing
from typing import Any

from qgis.core import (
    QgsCoordinateTransform,
    QgsMapLayer,
    QgsPalettedRasterRenderer,
    QgsProcessingUtils,
    QgsProject,
    QgsRasterLayer,
    QgsVectorLayer,
)
from qgis.gui import QgsVertexMarker
from qgis.PyQt.QtCore import Qt
from qgis.PyQt.QtGui import QColor, QKeySequence
from qgis.PyQt.QtWidgets import (
    QDockWidget,
    QFileDialog,
    QHBoxLayout,
    QLabel,
    QPushButton,
    QScrollArea,
    QVBoxLayout,
    QWidget,
)

from .algorithms.sample import FIELD, LAYER, SAMPLED_MAP, is_sample
from .resources import tr

SCALE = 400


def class_names(layer: QgsMapLayer | None) -> list[str]:
    """The pick list of a layer of sample points. Empty for any other layer."""
    if not isinstance(layer, QgsVectorLayer) or not is_sample(layer.fields()):
        return []
    choices = layer.editorWidgetSetup(layer.fields().lookupField(FIELD)).config().get("map", [])
    return [name for choice in choices for name in choice.values()] if isinstance(choices, list) else []


class Labelling:
    """Opens the panel from the menu, and offers it when points that need labels are added to the project."""

    def __init__(self, iface: Any) -> None:
        self.iface = iface
        self.panel: LabelPanel | None = None
        QgsProject.instance().layersAdded.connect(self.offer)

    def unload(self) -> None:
        QgsProject.instance().layersAdded.disconnect(self.offer)
        self.close()

    def offer(self, layers: list[QgsMapLayer]) -> None:
        # A result of Processing gets its pick list only after this.
        samples = [each for each in layers if isinstance(each, QgsVectorLayer) and is_sample(each.fields())]
        if any(not feature[FIELD] for layer in samples for feature in layer.getFeatures()):
            self.message = self.iface.messageBar().createMessage("LandGraph", tr("The sample points need labels."))
            self.button = _button(tr("Label them"), "", self.accept_offer)
            self.message.layout().addWidget(self.button)
            self.iface.messageBar().pushWidget(self.message, duration=0)

    def accept_offer(self) -> None:
        self.iface.messageBar().popWidget()
        self.open()

    def open(self) -> None:
        """For the active layer, or else the top one that is a sample."""
        self.close()
        layers = [self.iface.activeLayer(), *QgsProject.instance().layerTreeRoot().layerOrder()]
        layer = next((each for each in layers if class_names(each) and each.featureCount() > 0), None)
        if layer is None:
            text = tr("This project has no sample points. Run Draw sample points, or add the file that it made.")
            self.iface.messageBar().pushInfo("LandGraph", text)
        else:
            self.panel = LabelPanel(self.iface, layer)

    def close(self) -> None:
        if self.panel:
            self.panel.close()
            self.panel.deleteLater()
        self.panel = None


class LabelPanel(QDockWidget):
    """Each answer is saved at once. While it is open, only the photos and the points are shown."""

    def __init__(self, iface: Any, layer: QgsVectorLayer) -> None:
        super().__init__(tr("Label sample points"), iface.mainWindow())
        self.setObjectName("LandGraphLabelling")
        self.iface, self.canvas, self.layer = iface, iface.mapCanvas(), layer
        self.labels = {each.id(): each[FIELD] or "" for each in layer.getFeatures() if each.hasGeometry()}
        self.ids = list(self.labels)
        self.position = self.next_unlabelled(-1)
        self.marker: QgsVertexMarker | None = _crosshair(self.canvas)
        self.hidden = _hide_answers(layer)
        self.lay_out(class_names(layer))
        layer.willBeDeleted.connect(self.close)
        iface.addDockWidget(Qt.DockWidgetArea.RightDockWidgetArea, self)
        if layer.crs().isValid():
            self.canvas.zoomScale(SCALE)
        self.show_point()

    def lay_out(self, names: list[str]) -> None:
        self.status, self.keep = QLabel(), QPushButton(tr("Save the points, to begin…"))
        self.status.setWordWrap(True)
        self.status.setTextFormat(Qt.TextFormat.PlainText)
        self.keep.clicked.connect(self.ask_where_to_save)
        column = QVBoxLayout()
        column.addWidget(self.status)
        column.addWidget(self.keep)
        self.answers = {}
        for number, name in enumerate(names, 1):
            key = str(number % 10) if number <= 10 else ""
            button = _button(f"{key}   {name}".replace("&", "&&"), key, self.answer)
            button.setStyleSheet("text-align: left; padding: 6px")
            button.setCheckable(True)
            column.addWidget(button)
            self.answers[button] = name
        row = QHBoxLayout()
        row.addWidget(_button(tr("Back (Z)"), "Z", self.back))
        row.addWidget(_button(tr("Skip (X)"), "X", self.skip))
        column.addLayout(row)
        column.addStretch()
        column.addWidget(_button(tr("Estimate areas…"), "", self.assess))
        content, scrolled = QWidget(), QScrollArea()
        content.setLayout(column)
        scrolled.setWidgetResizable(True)
        scrolled.setWidget(content)
        self.setWidget(scrolled)

    def next_unlabelled(self, after: int) -> int:
        """Going round to those that were skipped. With none left, the next one."""
        order = [(after + step) % len(self.ids) for step in range(1, len(self.ids) + 1)]
        return next((each for each in order if not self.labels[self.ids[each]]), order[0])

    def show_point(self) -> None:
        feature, left = self.layer.getFeature(self.ids[self.position]), list(self.labels.values()).count("")
        is_temporary = _file_of(self.layer).startswith(os.path.abspath(QgsProcessingUtils.tempFolder()))
        if is_temporary:
            text = tr("These points are in a temporary file, so their labels would be lost when QGIS closes.")
        elif left:
            text = tr("Point {number} of {total}, with {left} to label. What is under the cross?")
        else:
            text = tr("Point {number} of {total}. All are labelled and saved.")
        self.status.setText(text.format(number=self.position + 1, total=len(self.ids), left=left))
        self.keep.setVisible(is_temporary)
        for button, name in self.answers.items():
            button.setEnabled(not is_temporary)
            button.setChecked(name == self.labels[self.ids[self.position]])
        if feature.hasGeometry() and self.marker:
            crs = self.canvas.mapSettings().destinationCrs()
            point = QgsCoordinateTransform(self.layer.crs(), crs, QgsProject.instance()).transform(
                feature.geometry().asPoint()
            )
            self.marker.setCenter(point)
            self.canvas.setCenter(point)
            self.canvas.refresh()

    def answer(self) -> None:
        point, name = self.ids[self.position], self.answers[self.sender()]
        field, provider = self.layer.fields().lookupField(FIELD), self.layer.dataProvider()
        if self.layer.isEditable():
            saved = self.layer.changeAttributeValue(point, field, name) and self.layer.commitChanges(False)
        else:
            saved = provider.changeAttributeValues({point: {field: name}})
        if saved:
            self.labels[point] = name
            self.position = self.next_unlabelled(self.position)
            self.layer.triggerRepaint()
        else:
            self.warn(tr("The label could not be saved. Check that you can write to {path}."), _file_of(self.layer))
        self.show_point()

    def back(self) -> None:
        self.position = (self.position - 1) % len(self.ids)
        self.show_point()

    def skip(self) -> None:
        self.position = (self.position + 1) % len(self.ids)
        self.show_point()

    def ask_where_to_save(self) -> None:
        suggested = os.path.join(QgsProject.instance().homePath() or os.path.expanduser("~"), "sample.gpkg")
        path, _ = QFileDialog.getSaveFileName(
            self, tr("Save the points"), suggested, "GeoPackage (*.gpkg)", "", QFileDialog.Option.DontConfirmOverwrite
        )
        if path:
            self.save_as(path if path.lower().endswith(".gpkg") else f"{path}.gpkg")

    def save_as(self, path: str) -> None:
        if os.path.lexists(path):
            self.warn(tr("{path} is there already. Choose a new name."), path)
            return
        try:
            with closing(sqlite3.connect(_file_of(self.layer))) as source, closing(sqlite3.connect(path)) as copy:
                source.backup(copy)
        except sqlite3.Error:
            self.warn(tr("Cannot write {path}. Choose a folder that you can write to."), path)
            return
        self.layer.setDataSource(f"{path}|layername={LAYER}", self.layer.name(), "ogr")
        self.show_point()

    def warn(self, text: str, path: str) -> None:
        self.iface.messageBar().pushWarning("LandGraph", text.format(path=path))

    def assess(self) -> None:
        import processing

        given = {"INPUT": self.layer.customProperty(SAMPLED_MAP), "REFERENCE": self.layer.id(), "FIELD": FIELD}
        self.close()
        processing.execAlgorithmDialog("landgraph:accuracy", {name: each for name, each in given.items() if each})

    def closeEvent(self, event: Any) -> None:
        if self.marker:
            self.canvas.scene().removeItem(self.marker)
            self.marker = None
            for layer_id in self.hidden:
                if node := QgsProject.instance().layerTreeRoot().findLayer(layer_id):
                    node.setItemVisibilityChecked(True)
            self.iface.removeDockWidget(self)
        super().closeEvent(event)


def _file_of(layer: QgsVectorLayer) -> str:
    return os.path.abspath(layer.source().partition("|")[0])


def _button(text: str, key: str, slot: Any) -> QPushButton:
    button = QPushButton(text)
    button.setShortcut(QKeySequence(key))
    button.clicked.connect(slot)
    return button


def _crosshair(canvas: Any) -> QgsVertexMarker:
    marker = QgsVertexMarker(canvas)
    marker.setIconType(QgsVertexMarker.IconType.ICON_CROSS)
    marker.setColor(QColor("#ff00ff"))
    marker.setIconSize(70)
    marker.setPenWidth(2)
    return marker


def _hide_answers(points: QgsVectorLayer) -> list[str]:
    """Someone who sees the map's answer tends to agree with it. Returns the ids of the layers that were hidden."""
    hidden = []
    for node in QgsProject.instance().layerTreeRoot().findLayers():
        layer = node.layer()
        is_classes = isinstance(layer, QgsRasterLayer) and isinstance(layer.renderer(), QgsPalettedRasterRenderer)
        if layer is not points and node.itemVisibilityChecked() and (is_classes or isinstance(layer, QgsVectorLayer)):
            node.setItemVisibilityChecked(False)
            hidden.append(layer.id())
    return hidden
