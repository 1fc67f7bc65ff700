"""Who may let an output replace the user's own work: OVERWRITE, or the user's answer in an algorithm's dialog.

QGIS asks only when a file is picked with the mouse, and never tells the algorithm. So its question is turned off, and
ours is put when the engine finds something to lose, however the name was given.
"""

from __future__ import annotations

import os
import queue
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field

from qgis.core import (
    QgsProcessingException,
    QgsProcessingFeedback,
    QgsProject,
    QgsProviderRegistry,
    QgsVectorLayer,
)
from qgis.PyQt.QtCore import QObject, Qt, pyqtSignal, pyqtSlot
from qgis.PyQt.QtWidgets import QMessageBox

from .resources import tr


def title() -> str:
    return tr("Overwrite your own files and edits, if an output names them")


@dataclass
class Consent:
    """Of one run of an algorithm."""

    to_all: bool = False
    can_ask: bool = False
    paths: list[str] = field(default_factory=list)

    @contextmanager
    def in_force(self) -> Iterator[None]:
        """For each job that this thread has the engine run."""
        token = current.set(self)
        try:
            yield
        finally:
            current.reset(token)

    def obtain(self, path: str, problem: str) -> None:
        """Adds `path`, or raises."""
        if not (self.can_ask and path not in self.paths and _questioner.ask(f"{path} {problem}.")):
            message = tr("{path} {problem}, so it was kept. Choose another name, or tick Overwrite (OVERWRITE).")
            raise QgsProcessingException(message.format(path=path, problem=problem))
        self.paths.append(path)


current: ContextVar[Consent | None] = ContextVar("consent", default=None)


def is_a_dialogs_own(feedback: QgsProcessingFeedback) -> bool:
    """A batch and a model wrap their dialog's feedback, and a script has its own. The class has no Python name."""
    return feedback.metaObject().className().startswith("QgsProcessingAlgorithm")


def unsaved_edits(project: QgsProject, outputs: Iterable[str], written: Collection[str]) -> str | None:
    """A refusal if a layer that would be replaced has edits still in QGIS, which the engine cannot see.

    `written` names the layers, and is empty if any may be.
    """
    paths = [path for path in outputs if os.path.isfile(path)]
    for layer in project.mapLayers().values():
        if paths and isinstance(layer, QgsVectorLayer) and layer.isModified():
            parts = QgsProviderRegistry.instance().decodeUri(layer.providerType(), layer.source())
            path, name = parts.get("path") or "", parts.get("layerName")
            is_written = not (written and name) or name.lower() in written
            if is_written and os.path.isfile(path) and any(os.path.samefile(path, each) for each in paths):
                message = tr("'{layer}' has unsaved edits, and is in the output {path}. Choose another output.")
                return message.format(layer=layer.name(), path=path)
    return None


class _Questioner(QObject):
    """Lives on the main thread, and asks there for an algorithm on any."""

    asked = pyqtSignal(str, object)

    def __init__(self) -> None:
        super().__init__()
        self.asked.connect(self.show)

    def ask(self, text: str) -> bool:
        answers: queue.Queue[bool] = queue.Queue()
        self.asked.emit(text, answers)
        return answers.get()

    @pyqtSlot(str, object)
    def show(self, text: str, answers: queue.Queue[bool]) -> None:
        box = QMessageBox(QMessageBox.Icon.Warning, "LandGraph", text)
        box.setTextFormat(Qt.TextFormat.PlainText)
        box.setInformativeText(tr("Replace that with the new result? This cannot be undone."))
        replace = box.addButton(tr("Replace"), QMessageBox.ButtonRole.DestructiveRole)
        box.setDefaultButton(box.addButton(tr("Keep"), QMessageBox.ButtonRole.RejectRole))
        box.exec()
        answers.put(box.clickedButton() == replace)


_questioner = _Questioner()
