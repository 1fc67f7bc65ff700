"""The preview, drawn over the map canvas. It is no layer, so it shows at once and is never saved with the project."""

from __future__ import annotations

import base64
import contextlib
from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum
from typing import Any

from qgis.core import QgsCoordinateReferenceSystem, QgsCoordinateTransform, QgsCsException, QgsPointXY, QgsProject
from qgis.gui import QgsMapCanvas, QgsMapCanvasItem
from qgis.PyQt.QtCore import QPointF, QRectF
from qgis.PyQt.QtGui import QColor, QImage, QPainter, QPen, QPolygonF, QTransform

from .classes import ROAD_CLASSES, MapClass

RING = 36
"""The radius, on the screen, of the mark around an unsure place."""


class Show(Enum):
    PHOTO, MAP, DOUBT = range(3)


@dataclass(frozen=True)
class Picture:
    classes: QImage
    """Its pixels are class values."""
    doubt: QImage
    """From 0, where the model is sure, to 100."""
    corners: list[QgsPointXY]
    """Clockwise from the first pixel's."""
    unsure: list[QgsPointXY]
    """The places to look at next, the least sure first."""
    crs: QgsCoordinateReferenceSystem

    @staticmethod
    def of(reply: dict[str, Any], crs: QgsCoordinateReferenceSystem) -> Picture:
        classes, doubt = (QImage.fromData(base64.b64decode(reply[name]), "PNG") for name in ("classes", "doubt"))
        corners, unsure = ([QgsPointXY(*point) for point in reply[name]] for name in ("corners", "unsure"))
        return Picture(classes, doubt, corners, unsure, crs)


class Overlay(QgsMapCanvasItem):
    def __init__(self, canvas: QgsMapCanvas) -> None:
        super().__init__(canvas)
        self.canvas, self.showing, self.strength = canvas, Show.MAP, 0.5
        self.picture: Picture | None = None
        self.classes: Sequence[MapClass] = ()
        self.marked: QgsPointXY | None = None
        self._drawn = QImage()
        self.setZValue(-1)  # over the map, and under a stroke that is being drawn

    def redraw(self) -> None:
        """After any attribute has changed."""
        self._drawn = QImage()
        if self.picture and self.showing != Show.PHOTO:
            image = QImage(self.picture.classes if self.showing == Show.MAP else self.picture.doubt)
            image.setColorTable([colour.rgba() for colour in self._palette()])
            self._drawn = image.convertToFormat(QImage.Format.Format_ARGB32_Premultiplied)
        self.update()

    def on_canvas(self, point: QgsPointXY) -> QgsPointXY:
        """From the picture's coordinate system."""
        crs = self.canvas.mapSettings().destinationCrs()
        source = self.picture.crs if self.picture else crs
        return QgsCoordinateTransform(source, crs, QgsProject.instance()).transform(point)

    def boundingRect(self) -> QRectF:
        return QRectF(self.canvas.rect())

    def updatePosition(self) -> None:
        self.prepareGeometryChange()
        self.update()

    def paint(self, painter: QPainter, *_: Any) -> None:
        with contextlib.suppress(QgsCsException):  # the picture has no place in the canvas's coordinate system
            if self.picture and not self._drawn.isNull():
                self._paint_picture(painter, self.picture)
            if self.marked:
                painter.setRenderHint(QPainter.RenderHint.Antialiasing)
                for colour, width in (("black", 4), ("white", 2)):
                    painter.setPen(QPen(QColor(colour), width))
                    painter.drawEllipse(self.toCanvasCoordinates(self.on_canvas(self.marked)), RING, RING)

    def _paint_picture(self, painter: QPainter, picture: Picture) -> None:
        width, height, place = self._drawn.width(), self._drawn.height(), QTransform()
        own = QPolygonF([QPointF(0, 0), QPointF(width, 0), QPointF(width, height), QPointF(0, height)])
        shown = QPolygonF([self.toCanvasCoordinates(self.on_canvas(each)) for each in picture.corners])
        if QTransform.quadToQuad(own, shown, place):
            painter.save()
            painter.setTransform(place, True)
            painter.setRenderHint(QPainter.RenderHint.SmoothPixmapTransform, self.showing == Show.DOUBT)
            painter.setOpacity(self.strength if self.showing == Show.MAP else 1)
            painter.drawImage(0, 0, self._drawn)
            painter.restore()

    def _palette(self) -> list[QColor]:
        colours = [QColor(0, 0, 0, 0)] * 256
        if self.showing == Show.DOUBT:
            colours[:101] = [QColor(255, 214, 0, round(220 * (percent / 100) ** 4)) for percent in range(101)]
        for each in self.classes if self.showing == Show.MAP else ():
            if each != ROAD_CLASSES[1]:
                colours[each.value] = QColor(each.colour)
        return colours
