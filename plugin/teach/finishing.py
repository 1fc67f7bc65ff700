"""The end of the job: saving the taught model, and mapping the whole image with it."""

from __future__ import annotations

import html
import shutil
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from qgis.core import (
    QgsApplication,
    QgsProcessingAlgRunnerTask,
    QgsProcessingContext,
    QgsProcessingFeedback,
    QgsProcessingOutputLayerDefinition,
    QgsProcessingUtils,
    QgsProject,
    QgsReferencedRectangle,
)
from qgis.PyQt.QtCore import QObject, QUrl

from .. import models
from ..raster_source import RasterSource
from ..resources import tr
from .form import Form
from .overlay import Show
from .session import Session


class Finishing(QObject):
    def __init__(self, iface: Any, form: Form, session: Session, submit: Callable[..., None]) -> None:
        super().__init__()
        self.iface, self.form, self.session, self.submit = iface, form, session, submit
        self.results: list[str] = []
        """The ids of the layers that the last mapping loaded, while they are shown in place of the preview."""
        self.mapping: tuple[QgsProcessingAlgRunnerTask, QgsProcessingContext, QgsProcessingFeedback] | None = None
        session.edited.connect(self._go_on)
        form.views.buttonToggled.connect(self._hide_results)
        form.save.clicked.connect(self.save)
        form.name.returnPressed.connect(self.save)
        form.map_whole.clicked.connect(self.map_whole)

    def save(self) -> None:
        path = _scratch_model()
        self.submit(partial(self._list, path, self.form.name.text()), out=path)

    def map_whole(self) -> None:
        image, start, strokes = self.session.image, self.session.start, self.session.strokes
        if image is None:
            return
        given = {"INPUT": image.id(), "MODEL": start.name}
        if not (strokes and strokes.layer.featureCount()):
            self._map(start.task, given)
            return
        path, name, is_web = _scratch_model(), self.form.name.text(), RasterSource(image).is_web

        def saved(*_: object) -> None:
            if not is_web:
                self._map(start.task, {**given, "MODEL_FILE": str(path)})
            elif listed := self._list(path, name):  # so that the dialog shows which model it will use
                self._map(start.task, {**given, "MODEL": listed})

        self.submit(saved, out=path)

    def _list(self, path: Path, name: str, *_: object) -> str | None:
        try:
            name = models.add(path, name)
        except OSError as error:
            self.iface.messageBar().pushCritical("LandGraph", html.escape(f"{error.strerror}: {error.filename}"))
            return None
        finally:
            shutil.rmtree(path.parent, ignore_errors=True)
        models.refresh_lists()
        self.session.list_models()
        text = tr(
            "'{name}' is now in the list of models. Its <a href=\"{folder}\">file</a> is all that a colleague needs."
        )
        folder = QUrl.fromLocalFile(str(models.folder())).toString()
        self.iface.messageBar().pushSuccess(
            "LandGraph", text.format(name=html.escape(name), folder=html.escape(folder))
        )
        return name

    def _map(self, task: str, parameters: dict[str, Any]) -> None:
        project, canvas = QgsProject.instance(), self.iface.mapCanvas()
        if (image := project.mapLayer(parameters["INPUT"])) is None or self.mapping:
            return
        if RasterSource(image).is_web:  # it has no whole, so the user chooses how much
            import processing

            view = QgsReferencedRectangle(canvas.extent(), canvas.mapSettings().destinationCrs())
            self.dialog = processing.createAlgorithmDialog(f"landgraph:{task}", {**parameters, "EXTENT": view})
            self.dialog.show()
            self._show(Show.PHOTO)
            return
        context, feedback = QgsProcessingContext(), QgsProcessingFeedback()
        context.setProject(project)
        parameters = {**parameters, "OUTPUT": QgsProcessingOutputLayerDefinition("TEMPORARY_OUTPUT", project)}
        algorithm = QgsApplication.processingRegistry().algorithmById(f"landgraph:{task}")
        runner = QgsProcessingAlgRunnerTask(algorithm, parameters, context, feedback)
        self.mapping = (runner, context, feedback)
        runner.executed.connect(self._load)
        self.algorithm = algorithm.id()
        self.form.map_whole.setEnabled(False)
        QgsApplication.taskManager().addTask(runner)

    def _load(self, succeeded: bool) -> None:
        from processing.gui.Postprocessing import handleAlgorithmResults

        if self.mapping is None:
            return
        (_, context, feedback), self.mapping = self.mapping, None
        self.form.map_whole.setEnabled(True)
        if succeeded:
            self._show(Show.PHOTO)
            before = set(QgsProject.instance().mapLayers())
            handleAlgorithmResults(QgsApplication.processingRegistry().algorithmById(self.algorithm), context, feedback)
            self.results = list(set(QgsProject.instance().mapLayers()) - before)
        elif not feedback.isCanceled():
            cause = feedback.textLog().strip().rpartition("\n")[2]
            self.iface.messageBar().pushCritical("LandGraph", html.escape(cause))

    def _go_on(self) -> None:
        if self.results:
            self._show(Show.MAP)

    def _hide_results(self) -> None:
        """Or the preview would lie on an older map, and not on the photo."""
        while self.results:
            if node := QgsProject.instance().layerTreeRoot().findLayer(self.results.pop()):
                node.setItemVisibilityChecked(False)

    def _show(self, show: Show) -> None:
        self.form.views.button(show.value).setChecked(True)


def _scratch_model() -> Path:
    return Path(QgsProcessingUtils.generateTempFilename("taught.safetensors"))
