"""The dock: it turns the form, the tools and the keys into strokes, and the strokes into pictures."""

from __future__ import annotations

import html
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

from qgis.core import QgsCoordinateTransform, QgsCsException, QgsGeometry, QgsPointXY, QgsProject, QgsRectangle
from qgis.gui import QgsDockWidget
from qgis.PyQt.QtCore import QTimer
from qgis.PyQt.QtGui import QColor
from qgis.PyQt.QtWidgets import QScrollArea

from .. import models, photos
from ..resources import tr
from . import stroke_layer
from .classes import MapClass
from .finishing import Finishing
from .form import Form
from .imagery import Imagery
from .keys import Keys
from .overlay import RING, Overlay, Picture, Show
from .previewer import Job, Previewer, Reply
from .session import Session
from .strokes import StrokeError, Strokes
from .tools import Brush, Drawing, Polygon

SETTLE_MS = 200
"""A pan or a zoom is over once the view has been still this long."""


class Panel(QgsDockWidget):
    def __init__(self, iface: Any) -> None:
        super().__init__(tr("Teach"), iface.mainWindow())
        self.setObjectName("LandGraphTeach")
        self.iface, self.canvas, self.is_open = iface, iface.mapCanvas(), False
        form = self.form = Form()
        scroll = QScrollArea()
        scroll.setWidgetResizable(True)
        scroll.setFrameShape(QScrollArea.Shape.NoFrame)
        scroll.setWidget(form)
        self.setWidget(scroll)

        self.session, self.overlay = Session(form), Overlay(self.canvas)
        self.previewer = Previewer(self._strokes)
        self.finishing = Finishing(iface, form, self.session, self.submit)
        self.brush, self.eraser, self.polygon = Brush(self.canvas), Brush(self.canvas), Polygon(self.canvas)
        self.tools = {form.brush: self.brush, form.polygon: self.polygon, form.eraser: self.eraser}
        self.imagery: Imagery | None = None
        self.retired: list[Imagery] = []
        self.visited: list[QgsPointXY] = []
        self.warned: set[str] = set()
        self.is_scored = False
        self.timer = QTimer(self)
        self.timer.setSingleShot(True)
        self.keys = Keys(self._key_actions(), self._is_drawing)
        self._connect()

    def _connect(self) -> None:
        form, classes = self.form, self.form.classes
        for signal, slot in (
            (self.timer.timeout, self.refresh),
            (self.closed, self._closed),
            (self.opened, self.begin),
            (self.session.changed, self._start_afresh),
            (self.session.edited, self._edited),
            (self.session.refused, self._warn),
            (self.previewer.started, self._started),
            (self.previewer.failed, self._failed),
            (self.previewer.noted, form.status.setText),
            (self.previewer.warned, self._warn_once),
            (self.previewer.idle, self._rest),
            (self.brush.drawn, self._paint),
            (self.polygon.drawn, self._paint),
            (self.eraser.drawn, self._erase),
            (classes.currentRowChanged, self._show_state),
            (classes.itemClicked, self._take_brush),
            (classes.changed, self._show_classes),
            (classes.renamed, self._rename),
            (classes.refused, self._warn),
            (form.add_class.clicked, self._add_class),
            (form.rename_class.clicked, classes.rename),
            (form.recolour_class.clicked, classes.choose_colour),
            (form.remove_class.clicked, self._remove_class),
            (form.undo.clicked, self.undo),
            (form.redo.clicked, self.redo),
            (form.brush_size.valueChanged, self._show_state),
            (form.strength.valueChanged, self._redraw),
            (form.views.buttonToggled, self._redraw),
            (form.next_place.clicked, self.go_to_next_place),
            *((button.clicked, self._tool_clicked) for button in self.tools),
            *((box.activated, self._take_keys) for box in (form.image, form.model, form.strokes, form.field)),
            *self._outside_signals(),
        ):
            signal.connect(slot)
        for widget in (self.canvas, self, classes, *self.tools):
            widget.installEventFilter(self.keys)

    def _outside_signals(self) -> list[tuple[Any, Callable[..., None]]]:
        return [
            (self.canvas.extentsChanged, self._view_moved),
            (self.canvas.mapToolSet, self._show_state),
            (QgsProject.instance().readProject, self._project_read),
        ]

    def _key_actions(self) -> dict[str, Callable[[], object]]:
        size = self.form.brush_size
        return {
            **{name: partial(self.use, tool) for name, tool in zip("BPE", (self.brush, self.polygon, self.eraser))},
            **{str(row + 1): partial(self._choose_class, row) for row in range(9)},
            **{"Ctrl+Z": self.undo, "Ctrl+Y": self.redo, "Ctrl+Shift+Z": self.redo},
            **{"A": self.form.add_class.click, "V": self._next_view, "N": self.go_to_next_place},
            "[": lambda: size.setValue(int(size.value() / 1.3)),
            "]": lambda: size.setValue(round(size.value() * 1.3)),
        }

    def begin(self) -> None:
        if not self.is_open:
            self.is_open = True
            self.session.list_models()
            self.session.take_up(self.iface.activeLayer())
            self.use(self.brush)

    def unload(self) -> None:
        self._closed()
        for signal, slot in self._outside_signals():
            signal.disconnect(slot)
        self.canvas.removeEventFilter(self.keys)
        self.session.close()
        self.previewer.stop()
        self._retire_imagery()
        self._rest()
        for item in (self.overlay, *(tool.band for tool in self.tools.values())):
            self.canvas.scene().removeItem(item)

    def use(self, tool: Drawing) -> None:
        self.canvas.setMapTool(tool)
        self.canvas.setFocus()
        self._show_state()

    def undo(self) -> None:
        self._edit(Strokes.undo)

    def redo(self) -> None:
        self._edit(Strokes.redo)

    def go_to_next_place(self) -> None:
        overlay, near = self.overlay, 2 * RING * self.canvas.mapUnitsPerPixel()
        for place in overlay.picture.unsure if overlay.picture else ():
            if all(overlay.on_canvas(place).distance(overlay.on_canvas(each)) > near for each in self.visited):
                self.visited.append(place)
                overlay.marked = place
                self.canvas.setCenter(overlay.on_canvas(place))
                self.canvas.refresh()
                self.canvas.setFocus()
                return
        self.form.status.setText(tr("No unsure place is left near here. Pan to another part of the image."))

    def refresh(self) -> None:
        image = self.session.image
        if not self.is_open:
            return
        if image is None or not image.isValid() or photos.is_result(image):
            self.form.status.setText(tr("Add an aerial image to the project, and choose it above."))
            return
        to_image = QgsCoordinateTransform(
            self.canvas.mapSettings().destinationCrs(), image.crs(), QgsProject.instance()
        )
        try:
            view = to_image.transformBoundingBox(self.canvas.extent())
        except QgsCsException:
            view = image.extent()
        self.submit(self._show_picture, view=view)

    def submit(self, on_reply: Callable[[Job, Reply], None], view: QgsRectangle | None = None, **more: Any) -> None:
        start, image = self.session.start, self.session.image
        if image is None:
            return
        imagery = Imagery(image, models.finest_pixel_m(start.task, start.model))
        if self.imagery is None or self.imagery.source.options() != imagery.source.options():
            self._retire_imagery()  # the user has changed the layer's bands or no-data
            self.imagery = imagery
        job = Job(self.imagery, start.task, start.model, self.form.classes.classes, on_reply)
        self.previewer.submit(replace(job, view=view, **more))

    def _show_picture(self, job: Job, reply: Reply) -> None:
        classes = self.form.classes
        # Names that only the layer has become classes. The user may have added one since the job began.
        asked = {each.value for each in (*job.classes, *classes.classes)}
        if found := [MapClass(**each) for each in reply["classes"] if each["value"] not in asked]:
            classes.show_classes([*classes.classes, *found])
            self.session.note()
        self.overlay.picture = Picture.of(reply["view"], job.imagery.source.crs)
        self._show_classes()
        painted = self.session.strokes and self.session.strokes.layer.featureCount()
        keys = tr("Keys: 1 to 9 for a class, V to see the photo, E to erase, Space to pan.")
        self.form.status.setText(keys if painted else tr("Choose a class, and paint where the map is wrong."))
        if not self.is_scored and not self.previewer.waiting and not self.timer.isActive():
            self.submit(self._show_score, score=True)

    def _show_score(self, _job: Job, reply: Reply) -> None:
        self.is_scored = True
        self.form.score.setText(reply["score"] or "")

    def _started(self, job: Job) -> None:
        self.form.busy.setRange(0, int(job.score))
        if job.view is not None and self.overlay.picture is None:
            self.form.status.setText(tr("Mapping this view…"))

    def _failed(self, job: Job, problem: str) -> None:
        self.form.status.setText(problem)
        if job.out:
            self._warn(problem)
        elif job.view is not None and not self.is_scored:
            self.overlay.picture = None  # it does not show the last strokes
            self._redraw()

    def _rest(self) -> None:
        self.form.busy.setRange(0, 1)
        while self.retired:
            self.retired.pop().close()

    def _start_afresh(self) -> None:
        self.previewer.drop_pictures()
        self._retire_imagery()
        self.overlay.picture, self.visited = None, []
        self.form.score.clear()
        self._show_classes()
        self._edited()

    def _retire_imagery(self) -> None:
        """A job may still be reading it."""
        self.retired += [self.imagery] if self.imagery else []
        self.imagery = None

    def _closed(self) -> None:
        self.is_open = False
        for tool in self.tools.values():
            self.canvas.unsetMapTool(tool)
        self._start_afresh()

    def _project_read(self) -> None:
        if self.is_open:
            self.session.take_up(None)

    def _view_moved(self) -> None:
        self.timer.start(SETTLE_MS)

    def _edited(self) -> None:
        self.is_scored, self.overlay.marked = False, None
        self.timer.start(0)

    def _paint(self, shape: QgsGeometry) -> None:
        crs, painted = self.canvas.mapSettings().destinationCrs(), self.form.classes.current
        self._edit(lambda strokes: strokes.paint(shape, crs, painted), begins=True)

    def _erase(self, shape: QgsGeometry) -> None:
        crs = self.canvas.mapSettings().destinationCrs()
        self._edit(lambda strokes: strokes.erase(shape, crs))

    def _rename(self, old: str, new: str) -> None:
        self._edit(lambda strokes: strokes.rename_class(old, new))

    def _add_class(self) -> None:
        self._take_brush()
        self.form.classes.add()

    def _remove_class(self) -> None:
        self._edit(lambda strokes: strokes.remove_class(self.form.classes.current))
        self.form.classes.remove()

    def _edit(self, change: Callable[[Strokes], None], begins: bool = False) -> None:
        try:
            if begins:
                self.session.begin_strokes()
            if self.session.strokes:
                change(self.session.strokes)
        except (StrokeError, QgsCsException, OSError) as error:
            self._warn(str(error))
        self._show_classes()

    def _strokes(self) -> Strokes | None:
        return self.session.strokes

    def _is_drawing(self) -> bool:
        return self.canvas.mapTool() in self.tools.values()

    def _tool_clicked(self) -> None:
        self.use(self.tools[self.sender()])

    def _take_keys(self) -> None:
        """Or the next key would choose from the list that was just used."""
        self.canvas.setFocus()

    def _take_brush(self) -> None:
        if self.canvas.mapTool() not in (self.brush, self.polygon):
            self.use(self.brush)

    def _choose_class(self, row: int) -> None:
        if row < self.form.classes.count():
            self.form.classes.setCurrentRow(row)
            self._take_brush()

    def _next_view(self) -> None:
        self.form.views.button((self.form.views.checkedId() + 1) % len(Show)).setChecked(True)

    def _show_classes(self) -> None:
        if self.session.strokes:
            stroke_layer.restyle(self.session.strokes.layer, self.form.classes.classes)
        self._show_state()
        self._redraw()

    def _show_state(self) -> None:
        form, strokes, start = self.form, self.session.strokes, self.session.start
        for button, tool in self.tools.items():
            button.setChecked(self.canvas.mapTool() == tool)
        for tool in (self.brush, self.eraser):
            tool.set_size(form.brush_size.value())
        for tool in (self.brush, self.polygon):
            tool.set_colour(QColor(form.classes.current.colour))
        form.undo.setEnabled(bool(strokes and strokes.done))
        form.redo.setEnabled(bool(strokes and strokes.undone))
        for button in (form.add_class, form.rename_class, form.recolour_class):
            button.setEnabled(start.task != "roads")
        form.remove_class.setEnabled(form.classes.currentRow() >= len(start.classes))

    def _redraw(self) -> None:
        self.overlay.showing, self.overlay.classes = Show(self.form.views.checkedId()), self.form.classes.classes
        boost = 1.6 if self.session.start.task == "roads" else 1  # thin lines hide little of the photo
        self.overlay.strength = min(1, boost * self.form.strength.value() / 100)
        self.overlay.redraw()

    def _warn_once(self, text: str) -> None:
        if text not in self.warned:
            self.warned.add(text)
            self._warn(text)

    def _warn(self, text: str) -> None:
        self.iface.messageBar().pushWarning("LandGraph", html.escape(text))
