"""Running the engine's `preview` job off the main thread, one at a time. Only the newest view is mapped."""

from __future__ import annotations

import shutil
from collections.abc import Callable
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from qgis.core import (
    QgsCsException,
    QgsFeatureRequest,
    QgsProcessingContext,
    QgsProcessingException,
    QgsProcessingFeedback,
    QgsProject,
    QgsRectangle,
    QgsVectorLayer,
    QgsVectorLayerFeatureSource,
)
from qgis.PyQt.QtCore import QObject, QThread, pyqtSignal

from .. import client, settings
from ..vector_source import save_shapes
from .classes import ROAD_CLASSES, MapClass, key
from .imagery import Imagery
from .stroke_layer import FIELD
from .strokes import Strokes

PATIENCE_SECONDS = 60
"""After a cancel. Killing the engine would lose the features that it keeps."""

Reply = dict[str, Any]


@dataclass(frozen=True)
class Job:
    imagery: Imagery
    task: str
    model: str
    classes: list[MapClass]
    on_reply: Callable[[Job, Reply], None]
    view: QgsRectangle | None = None
    """In the image's coordinate system."""
    score: bool = False
    out: Path | None = None


class Feedback(QgsProcessingFeedback):
    noted = pyqtSignal(str)
    warned = pyqtSignal(str)

    def pushInfo(self, text: str) -> None:
        self.noted.emit(text)

    def pushWarning(self, text: str) -> None:
        self.warned.emit(text)


class Run(QThread):
    def __init__(self, job: Job, strokes: Strokes | None) -> None:
        """It takes the strokes as they are now."""
        super().__init__()
        self.job, self.feedback, self.device = job, Feedback(), settings.device()
        self.reply: Reply | None = None
        self.problem = ""
        self.features = QgsVectorLayerFeatureSource(strokes.layer) if strokes else None
        self.field = strokes.field if strokes else ""
        self.fields = QgsVectorLayer(f"None?field={FIELD}:string", "", "memory").fields()
        self.reprojection = QgsProject.instance().transformContext()

    def run(self) -> None:
        labels = None
        try:
            labels, places = self._save_strokes()
            try:
                self.reply = self._ask(labels, places)
            except client.Unopenable:
                self.job.imagery.path = None  # QGIS's GDAL knows more formats
                self.reply = self._ask(labels, places)
            self.job.imagery.tidy()
        except client.Cancelled:
            pass
        except (QgsProcessingException, QgsCsException, OSError) as error:
            self.problem = str(error)
        finally:
            if labels:
                shutil.rmtree(Path(labels).parent, ignore_errors=True)

    def _save_strokes(self) -> tuple[str | None, list[QgsRectangle]]:
        if self.features is None:
            return None, []
        crs, field, request = self.job.imagery.source.crs, self.field, QgsFeatureRequest()
        if crs.isValid():
            request.setDestinationCrs(crs, self.reprojection)
        strokes = [each for each in self.features.getFeatures(request) if each.hasGeometry()]
        shapes = [(each.geometry(), [each[field]]) for each in strokes]
        if self.job.task == "roads":  # the engine would take any other polygon for a road
            names = {str(each): known.name for known in ROAD_CLASSES for each in (known.name, known.value)}
            shapes = [(shape, [names[said]]) for shape, (label,) in shapes if (said := key(str(label))) in names]
        if not shapes:
            return None, []
        return save_shapes(shapes, self.fields, crs, QgsProcessingContext()), [each.boundingBox() for each, _ in shapes]

    def _ask(self, labels: str | None, places: list[QgsRectangle]) -> Reply:
        job, view = self.job, self.job.view
        request = {
            "task": job.task,
            "model": job.model,
            "device": self.device,
            "classes": [asdict(each) for each in job.classes if job.task != "roads"],
            "shown": None if view is None else job.imagery.showing(view, self.feedback),
            "view": None if view is None else (view.xMinimum(), view.yMinimum(), view.xMaximum(), view.yMaximum()),
            "images": job.imagery.under(places, self.feedback) if labels else None,
            "labels": labels,
            "field": FIELD,
            "score": job.score,
            "out": job.out and str(job.out),
        }
        return client.run("preview", request, self.feedback, grace=PATIENCE_SECONDS)


class Previewer(QObject):
    started = pyqtSignal(object)
    failed = pyqtSignal(object, str)
    noted = pyqtSignal(str)
    warned = pyqtSignal(str)
    idle = pyqtSignal()

    def __init__(self, strokes: Callable[[], Strokes | None]) -> None:
        super().__init__()
        self.strokes = strokes
        self.running: Run | None = None
        self.waiting: list[Job] = []

    def submit(self, job: Job) -> None:
        """Saving is never dropped. While strokes keep coming, a picture of the same view is let finish."""
        self.waiting = [each for each in self.waiting if each.out or (job.out and not each.score)] + [job]
        if self.running is None:
            self._next()
        elif self.running.job.score or (job.view is not None and self.running.job.view not in (None, job.view)):
            self.running.feedback.cancel()

    def drop_pictures(self) -> None:
        self.waiting = [each for each in self.waiting if each.out]
        if self.running and not self.running.job.out:
            self.running.feedback.cancel()

    def stop(self) -> None:
        self.waiting = []
        if run := self.running:
            run.finished.disconnect(self._finish)
            run.feedback.cancel()
            while not run.wait(100):
                client.shut_down()
            self.running = None

    def _next(self) -> None:
        if not self.waiting:
            self.idle.emit()
            return
        self.running = Run(self.waiting.pop(0), self.strokes())
        self.running.finished.connect(self._finish)
        self.running.feedback.noted.connect(self.noted)
        self.running.feedback.warned.connect(self.warned)
        self.running.start()
        self.started.emit(self.running.job)

    def _finish(self) -> None:
        if (run := self.running) is None:
            return
        run.wait()
        if run.feedback.isCanceled():
            pass
        elif run.reply is not None:
            run.job.on_reply(run.job, run.reply)
        else:
            self.failed.emit(run.job, run.problem)
        self.running = None
        self._next()
