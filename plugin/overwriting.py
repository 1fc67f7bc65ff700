"""Who may let an output replace the user's own work: OVERWRITE, or the user's answer in an algorithm's dialog.

QGIS asks only when a file is picked with the mouse, and never tells the algorithm. So its question is turned off, and
ours is put when the engine finds something to lose, however the name was given.
"""

from __future__ import annotations

import os
import queue
from collections.abc import Iterable
from contextvars import ContextVar
from dataclasses import dataclass, field

from qgis.core import (
    QgsProcessingException,
    QgsProcessingFeedback,
    QgsProject,
    QgsProviderRegistry,
)
from qgis.PyQt.QtCore import QObject, Qt, pyqtSignal, pyqtSlot
from qgis.PyQt.QtWidgets import QApplication, QMessageBox

from .resources import tr


def title() -> str:
    return tr("Overwrite files and layers that are not LandGraph's untouched results")


@dataclass
class Consent:
    """Of one run of an algorithm."""

    to_all: bool = False
    can_ask: bool = False
    paths: list[str] = field(default_factory=list)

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


def check_saved(paths: Iterable[str], project: QgsProject) -> None:
    """The engine cannot see edits that are still in QGIS, and they would be saved onto other features."""
    outputs = [path for path in paths if os.path.exists(path)]
    for layer in project.mapLayers().values() if outputs else ():
        source = QgsProviderRegistry.instance().decodeUri(layer.providerType(), layer.source()).get("path") or ""
        if layer.isModified() and os.path.exists(source) and any(os.path.samefile(source, each) for each in outputs):
            message = tr("'{layer}' has unsaved edits, and is in the output {path}. Save or discard them first.")
            raise QgsProcessingException(message.format(layer=layer.name(), path=source))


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
        box = QMessageBox(QMessageBox.Icon.Warning, "LandGraph", text, parent=QApplication.activeWindow())
        box.setTextFormat(Qt.TextFormat.PlainText)
        box.setInformativeText(tr("Replace that with the new result? This cannot be undone."))
        replace = box.addButton(tr("Replace"), QMessageBox.ButtonRole.DestructiveRole)
        box.setDefaultButton(box.addButton(tr("Keep"), QMessageBox.ButtonRole.RejectRole))
        box.exec()
        answers.put(box.clickedButton() == replace)
        box.deleteLater()


_questioner = _Questioner()
