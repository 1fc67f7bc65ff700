"""What is being taught: the image, the starting model, the classes and the strokes."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from qgis.core import QgsMapLayer, QgsProject, QgsRasterLayer, QgsVectorLayer
from qgis.PyQt.QtCore import QObject, pyqtSignal

from .. import models, photos
from ..resources import DEFAULTS, tr
from . import stroke_layer
from .classes import ROAD_CLASSES, MapClass, carried_over
from .form import Form
from .stroke_layer import Notes
from .strokes import StrokeError, Strokes


@dataclass(frozen=True)
class Start:
    task: str
    name: str
    """In the list of models."""

    @property
    def model(self) -> str:
        return models.available(self.task).get(self.name, self.name)

    @property
    def classes(self) -> list[MapClass]:
        if self.task == "roads":
            return ROAD_CLASSES
        return [MapClass(*each) for card in models.cards(self.task, self.model)[:1] for each in card.classes]


class Session(QObject):
    changed = pyqtSignal()
    """The image, the model or the layer of strokes is another."""
    edited = pyqtSignal()
    """Strokes have changed, in the panel or with QGIS's own tools."""
    refused = pyqtSignal(str)

    def __init__(self, form: Form) -> None:
        super().__init__()
        self.form, self.start = form, Start("landcover", DEFAULTS.SHIPPED)
        self.strokes: Strokes | None = None
        self._arranging = False
        self.list_models()
        form.classes.show_classes(self.start.classes)
        form.image.layerChanged.connect(self._image_chosen)
        form.model.currentIndexChanged.connect(self._model_chosen)
        form.strokes.layerChanged.connect(self._layer_chosen)
        form.field.fieldChanged.connect(self._field_chosen)
        form.classes.changed.connect(self.note)
        QgsProject.instance().layerWillBeRemoved[QgsMapLayer].connect(self._forget)

    @property
    def image(self) -> QgsRasterLayer | None:
        return self.form.image.currentLayer()

    def take_up(self, active: QgsMapLayer | None) -> None:
        """Go on with the project's strokes if it has any, and otherwise offer its photo."""
        project = QgsProject.instance()
        image = photos.to_offer(project, active)
        taught = [(layer, notes) for layer, notes in stroke_layer.taught_layers() if project.mapLayer(notes.image)]
        if image is not None and image == active:
            taught = [each for each in taught if each[1].image == image.id()]
        now = self.strokes.layer if self.strokes else None
        layer, notes = max(taught, key=lambda each: (each[0] == active, each[0] == now), default=(None, None))
        with self._arranged():
            self.form.image.setLayer(project.mapLayer(notes.image) if notes else image)
            self._use(layer, restore=True)

    def list_models(self) -> None:
        with self._arranged(quiet=True):
            self.form.model.clear()
            self._starts = []
            for task, title in (("landcover", tr("Land cover")), ("roads", tr("Roads"))):
                for name in models.available(task):
                    self._starts.append(Start(task, name))
                    self.form.model.addItem(title if name == DEFAULTS.SHIPPED else f"{title}: {name}")
            self._show_start(self.start)

    def begin_strokes(self) -> None:
        """The layer is made by the first stroke."""
        if self.strokes is None and self.image is not None:
            if self.form.strokes.currentLayer() is not None:
                raise StrokeError(tr("That layer has no field for the class. Add a text field, or choose a new layer."))
            with self._arranged(quiet=True):
                self._use(stroke_layer.create(self.image))
        self.note()

    def note(self) -> None:
        if self.strokes and self.image:
            classes, start = self.form.classes.classes, self.start
            Notes(self.image.id(), start.task, start.name, self.strokes.field, classes).write(self.strokes.layer)

    def close(self) -> None:
        QgsProject.instance().layerWillBeRemoved[QgsMapLayer].disconnect(self._forget)
        self._arranging = True
        self._watch(None)

    @contextmanager
    def _arranged(self, quiet: bool = False) -> Iterator[None]:
        """What the block sets on the form is not the user's choice."""
        outer, self._arranging = self._arranging, True
        try:
            yield
        except StrokeError as error:
            if quiet:
                raise
            self.refused.emit(str(error))
        finally:
            self._arranging = outer
        if not quiet:
            self.changed.emit()

    def _image_chosen(self) -> None:
        if not self._arranging:
            with self._arranged():
                self._use(self._own_layer(), restore=True)

    def _model_chosen(self) -> None:
        if self._arranging:
            return
        old, self.start, classes = self.start, self._starts[self.form.model.currentIndex()], self.form.classes
        with self._arranged():
            if old.task == self.start.task:
                classes.show_classes(carried_over(classes.classes, old.classes, self.start.classes))
            else:
                classes.show_classes(self.start.classes)
                self._use(self._own_layer(), restore=True, chosen=self.start)
            self.note()

    def _layer_chosen(self) -> None:
        if not self._arranging:
            with self._arranged():
                self._use(self.form.strokes.currentLayer(), restore=True)
                self.note()

    def _field_chosen(self, field: str) -> None:
        if not self._arranging and (layer := self.form.strokes.currentLayer()) is not None:
            with self._arranged():
                self._watch(Strokes(layer, field) if field else None)
                self.form.classes.show_classes(self.start.classes)
                self.note()

    def _own_layer(self) -> QgsVectorLayer | None:
        wanted = (self.image and self.image.id(), self.start.task)
        return next((each for each, notes in stroke_layer.taught_layers() if (notes.image, notes.task) == wanted), None)

    def _use(self, layer: QgsVectorLayer | None, restore: bool = False, chosen: Start | None = None) -> None:
        """`restore` brings back the model and the classes that the layer was last painted with."""
        form, notes = self.form, None if layer is None else Notes.of(layer)
        if layer is not None and self.strokes and self.strokes.layer == layer:
            return
        self._watch(None)
        form.strokes.setLayer(layer)
        if restore:
            noted = Start(notes.task, notes.model) if notes else self.start
            self._show_start(chosen or noted)
            known = self.start.classes
            form.classes.show_classes(carried_over(notes.classes, noted.classes or known, known) if notes else known)
        if layer is not None:
            stroke_layer.keep_in_file(layer)
        form.field.setLayer(layer)
        form.field.setEnabled(layer is not None)
        if layer is not None:
            known_field = notes and layer.fields().lookupField(notes.field) >= 0
            form.field.setField(notes.field if notes and known_field else stroke_layer.likely_field(layer))
            self._watch(Strokes(layer, form.field.currentField()) if form.field.currentField() else None)

    def _show_start(self, start: Start) -> None:
        """A model that is no longer in the list gives way to the default."""
        self.start = start if start in self._starts else Start(start.task, DEFAULTS.SHIPPED)
        self.form.model.setCurrentIndex(self._starts.index(self.start))

    def _watch(self, strokes: Strokes | None) -> None:
        for each, connect in ((self.strokes, False), (strokes, True)):
            for signal in (each.layer.layerModified, each.layer.afterRollBack, each.layer.dataChanged) if each else ():
                (signal.connect if connect else signal.disconnect)(self.edited)
        self.strokes = strokes

    def _forget(self, layer: QgsMapLayer) -> None:
        if self.strokes and self.strokes.layer == layer:
            with self._arranged():
                self._use(None)
