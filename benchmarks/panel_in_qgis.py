"""Runs in QGIS's Python: the Teach panel on a canvas of one megapixel, timed from an action to its picture."""

import time
from collections.abc import Callable
from types import SimpleNamespace

from qgis.core import QgsGeometry, QgsProject, QgsRasterLayer, QgsRectangle
from qgis.gui import QgsMapCanvas, QgsMessageBar
from qgis.PyQt import sip
from qgis.PyQt.QtTest import QTest
from qgis.PyQt.QtWidgets import QMainWindow

VIEWS, SIDE = 8, 1000


def time_panel(image: str) -> list[float]:
    """Seconds for a new view and for a stroke in it, in turn, and last the longest that the event loop was held."""
    from landgraph.plugin.teach.panel import Panel  # type: ignore[import-not-found,unused-ignore]

    window, canvas, bar, layer = QMainWindow(), QgsMapCanvas(), QgsMessageBar(), QgsRasterLayer(image, "photo")
    QgsProject.instance().addMapLayer(layer)
    canvas.setDestinationCrs(layer.crs())
    canvas.resize(SIDE, SIDE)
    canvas.show()
    panel = Panel(
        SimpleNamespace(
            mainWindow=lambda: window, mapCanvas=lambda: canvas, messageBar=lambda: bar, activeLayer=lambda: layer
        )
    )
    pauses = []

    def until_picture(action: Callable[..., object], *arguments: object) -> float:
        shown, started = panel.overlay.picture, time.perf_counter()
        action(*arguments)
        last = started
        while panel.overlay.picture is shown:
            if last - started > 120:
                raise SystemExit(f"The panel showed no picture: {panel.form.status.text()}")
            QTest.qWait(2)
            pauses.append(time.perf_counter() - last)
            last += pauses[-1]
        QTest.qWait(1000)  # a user looks before the next step
        return last - started

    west, north, laps = layer.extent().xMinimum(), layer.extent().yMaximum(), []
    for number in range(VIEWS + 1):
        left, top = west + 170 + 1900 * (number % 3), north - 330 - 1900 * (number // 3)
        view = QgsRectangle(left, top - SIDE, left + SIDE, top)
        if not number:  # this one starts the engine
            canvas.setExtent(view)
            until_picture(panel.begin)
            pauses.clear()
            continue
        laps.append(until_picture(canvas.setExtent, view))
        panel.form.classes.setCurrentRow(number % 4)
        laps.append(until_picture(panel.brush.drawn.emit, QgsGeometry.fromPointXY(view.center()).buffer(20, 4)))
    panel.unload()
    for widget in (window, canvas, bar):  # QGIS must outlive them
        sip.delete(widget)
    return [*laps, max(pauses)]
