"""Painting and erasing in an ordinary polygon layer, with undo. Each change is written to the layer at once."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from qgis.core import (
    QgsCoordinateReferenceSystem,
    QgsCoordinateTransform,
    QgsFeature,
    QgsFeatureRequest,
    QgsGeometry,
    QgsProject,
    QgsVectorLayer,
    QgsVectorLayerUtils,
    QgsWkbTypes,
)

from ..resources import tr
from .classes import MapClass, key

SLIVER = 1e-3
"""Shapes that differ by less than this share of their area are the same, after a file has rounded them."""


class StrokeError(Exception):
    pass


@dataclass(frozen=True)
class Change:
    removed: list[QgsFeature]
    added: list[QgsFeature]

    def reversed(self) -> Change:
        return Change(self.added, self.removed)


class Strokes:
    def __init__(self, layer: QgsVectorLayer, field: str) -> None:
        self.layer, self.field = layer, field
        self.done: list[Change] = []
        self.undone: list[Change] = []

    def paint(self, shape: QgsGeometry, crs: QgsCoordinateReferenceSystem, painted: MapClass) -> None:
        shape, label = self._placed(shape, crs), self._label(painted)
        # The engine puts a smaller polygon on top of a larger, so only those could hide the new one.
        under = [each for each in self._touching(shape) if each.geometry().area() <= shape.area() * (1 + SLIVER)]
        cut = self._cut([each for each in under if not self._has(each, label)], shape)
        stroke = QgsVectorLayerUtils.createFeature(self.layer, shape)
        stroke[self.field] = label
        self._record(Change(cut.removed, cut.added + self._parts(stroke, shape)))

    def erase(self, shape: QgsGeometry, crs: QgsCoordinateReferenceSystem) -> None:
        shape = self._placed(shape, crs)
        self._record(self._cut(self._touching(shape), shape))

    def remove_class(self, removed: MapClass) -> None:
        self._record(Change([each for each in self.layer.getFeatures() if self._has(each, self._label(removed))], []))

    def rename_class(self, old: str, new: str) -> None:
        """It is no step of the history, whose strokes take the new name too."""
        if stored := [each.id() for each in self.layer.getFeatures() if self._has(each, old)]:
            was_editing = self._begin()
            for each in stored:
                self.layer.changeAttributeValue(each, self.layer.fields().lookupField(self.field), new)
            self._end(was_editing)
        for change in self.done + self.undone:
            for feature in change.removed + change.added:
                if self._has(feature, old):
                    feature[self.field] = new

    def undo(self) -> None:
        if self.done:
            self._apply(self.done[-1].reversed())
            self.undone.append(self.done.pop())

    def redo(self) -> None:
        if self.undone:
            self._apply(self.undone[-1])
            self.done.append(self.undone.pop())

    def _record(self, change: Change) -> None:
        if change.removed or change.added:
            self._apply(change)
            self.done.append(change)
            self.undone.clear()

    def _apply(self, change: Change) -> None:
        was_editing = self._begin()
        for feature in change.removed:
            if (stored := self._find(feature)) is not None:
                self.layer.deleteFeature(stored.id())
        self.layer.addFeatures([QgsFeature(each) for each in change.added])
        self._end(was_editing)

    def _begin(self) -> bool:
        was_editing = self.layer.isEditable()
        if not was_editing and not self.layer.startEditing():
            message = tr("'{layer}' cannot be edited. Export it as a GeoPackage, and choose that.")
            raise StrokeError(message.format(layer=self.layer.name()))
        self.layer.beginEditCommand(tr("Teach"))
        return was_editing

    def _end(self, was_editing: bool) -> None:
        """Edits that the user has under way stay theirs to save."""
        self.layer.endEditCommand()
        self.layer.triggerRepaint()
        if not was_editing and not self.layer.commitChanges():
            message = tr("'{layer}' could not be saved, and holds the stroke as an unsaved edit: {cause}")
            raise StrokeError(message.format(layer=self.layer.name(), cause=self.layer.commitErrors()[-1].strip()))

    def _find(self, wanted: QgsFeature) -> QgsFeature | None:
        """By shape and class, because saving renumbers features."""
        shape = wanted.geometry().makeValid()
        for feature in self.layer.getFeatures(QgsFeatureRequest(shape.boundingBox())):
            if not self._has(feature, wanted[self.field]):
                continue
            if feature.geometry().makeValid().symDifference(shape).area() <= SLIVER * shape.area():
                return feature
        return None

    def _label(self, painted: MapClass) -> str | int:
        return painted.value if self.layer.fields().field(self.field).isNumeric() else painted.name

    def _has(self, feature: QgsFeature, label: object) -> bool:
        return key(str(feature[self.field])).removesuffix(".0") == key(str(label)).removesuffix(".0")

    def _touching(self, shape: QgsGeometry) -> list[QgsFeature]:
        near = self.layer.getFeatures(QgsFeatureRequest(shape.boundingBox()))
        return [each for each in near if each.geometry().makeValid().intersection(shape).area() > 0]

    def _cut(self, features: Sequence[QgsFeature], shape: QgsGeometry) -> Change:
        rests = [self._parts(each, each.geometry().makeValid().difference(shape)) for each in features]
        return Change(list(features), [part for rest in rests for part in rest])

    def _parts(self, feature: QgsFeature, shape: QgsGeometry) -> list[QgsFeature]:
        """Copies of the feature that make up the shape, in the layer's own geometry type."""
        polygons = [each for each in shape.asGeometryCollection() if each.area() > 0]
        if polygons and QgsWkbTypes.isMultiType(self.layer.wkbType()):
            polygons = [QgsGeometry.collectGeometry(polygons)]
        parts = []
        for polygon in polygons:
            parts.append(QgsFeature(feature))
            parts[-1].setGeometry(polygon.coerceToType(self.layer.wkbType())[0])
            for index in self.layer.primaryKeyAttributes() if len(parts) > 1 else ():
                parts[-1].setAttribute(index, None)
        return parts

    def _placed(self, shape: QgsGeometry, crs: QgsCoordinateReferenceSystem) -> QgsGeometry:
        shape = shape.makeValid()
        shape.transform(QgsCoordinateTransform(crs, self.layer.crs(), QgsProject.instance()))
        return shape
