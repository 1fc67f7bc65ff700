"""The map tools. Each emits the shape that was drawn, in the canvas's coordinate system."""

from __future__ import annotations

from qgis.core import QgsGeometry, QgsPointXY, QgsWkbTypes
from qgis.gui import QgsMapCanvas, QgsMapMouseEvent, QgsMapTool, QgsRubberBand
from qgis.PyQt.QtCore import QPointF, Qt, pyqtSignal
from qgis.PyQt.QtGui import QColor, QCursor, QKeyEvent, QPainter, QPen, QPixmap

LEFT, RIGHT = Qt.MouseButton.LeftButton, Qt.MouseButton.RightButton


class Drawing(QgsMapTool):
    drawn = pyqtSignal(QgsGeometry)

    def __init__(self, canvas: QgsMapCanvas) -> None:
        super().__init__(canvas)
        self.points: list[QgsPointXY] = []
        self.band = QgsRubberBand(canvas, QgsWkbTypes.GeometryType.PolygonGeometry)
        self.band.setStrokeColor(QColor("white"))
        self.set_colour(QColor("white"))

    def set_colour(self, colour: QColor) -> None:
        colour.setAlpha(150)
        self.band.setFillColor(colour)

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.key() == Qt.Key.Key_Escape:
            self.abandon()

    def deactivate(self) -> None:
        self.abandon()
        super().deactivate()

    def abandon(self) -> None:
        self.points = []
        self.band.reset(QgsWkbTypes.GeometryType.PolygonGeometry)

    def finish(self, shape: QgsGeometry) -> None:
        self.abandon()
        if shape.makeValid().area() > 0:
            self.drawn.emit(shape)


class Brush(Drawing):
    def set_size(self, pixels: int) -> None:
        """Its width on the screen."""
        self.size = pixels
        picture = QPixmap(pixels + 5, pixels + 5)
        picture.fill(Qt.GlobalColor.transparent)
        painter, middle = QPainter(picture), picture.width() / 2
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        for colour, width in (("black", 3), ("white", 1)):
            painter.setPen(QPen(QColor(colour), width))
            painter.drawEllipse(QPointF(middle, middle), pixels / 2, pixels / 2)
        painter.end()
        self.setCursor(QCursor(picture))

    def canvasPressEvent(self, event: QgsMapMouseEvent) -> None:
        if event.button() == LEFT:
            self._extend(event)

    canvasDoubleClickEvent = canvasPressEvent  # the second of two quick dabs

    def canvasMoveEvent(self, event: QgsMapMouseEvent) -> None:
        if self.points:
            self._extend(event)

    def canvasReleaseEvent(self, event: QgsMapMouseEvent) -> None:
        if event.button() == LEFT and self.points:
            self._extend(event)
            self.finish(self._swept())

    def _extend(self, event: QgsMapMouseEvent) -> None:
        self.points.append(event.mapPoint())
        self.band.setToGeometry(self._swept(), None)

    def _swept(self) -> QgsGeometry:
        pixel = self.canvas().mapUnitsPerPixel()
        path = QgsGeometry.fromPolylineXY([self.points[0], *self.points])
        path = path.simplify(pixel) if path.length() else QgsGeometry.fromPointXY(self.points[0])
        return path.buffer(self.size / 2 * pixel, 4)


class Polygon(Drawing):
    """A click adds a corner. A right click, a double click or Enter closes the polygon."""

    def canvasMoveEvent(self, event: QgsMapMouseEvent) -> None:
        if self.points:
            self.band.setToGeometry(QgsGeometry.fromPolygonXY([[*self.points, event.mapPoint()]]), None)

    def canvasPressEvent(self, event: QgsMapMouseEvent) -> None:
        if event.button() == LEFT:
            self.points.append(event.mapPoint())
        elif event.button() == RIGHT:
            self._close()

    def canvasDoubleClickEvent(self, event: QgsMapMouseEvent) -> None:
        self._close()

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.key() in (Qt.Key.Key_Return, Qt.Key.Key_Enter):
            self._close()
        elif event.key() == Qt.Key.Key_Backspace:
            self.points = self.points[:-1]
            self.band.setToGeometry(QgsGeometry.fromPolygonXY([self.points]), None)
            event.ignore()  # or QGIS deletes the selected features
        else:
            super().keyPressEvent(event)

    def _close(self) -> None:
        self.finish(QgsGeometry.fromPolygonXY([self.points]))
