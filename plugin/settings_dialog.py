"""The settings page: the engine's state, its device, repair, and a report for a bug."""

from __future__ import annotations

import os
import platform
from collections.abc import Callable
from pathlib import Path

from qgis.core import Qgis, QgsApplication, QgsProcessingException, QgsProcessingFeedback, QgsTask
from qgis.gui import QgsFileWidget
from qgis.PyQt.QtCore import QT_VERSION_STR, QUrl
from qgis.PyQt.QtGui import QDesktopServices
from qgis.PyQt.QtWidgets import QApplication, QComboBox, QDialog, QDialogButtonBox, QFormLayout, QPlainTextEdit, QWidget

from . import client, models, settings
from .install import environment
from .resources import tr


class _TaskFeedback(QgsProcessingFeedback):
    """The test may download DINOv2, so the task bar shows its progress and can cancel it."""

    def __init__(self, task: QgsTask | None) -> None:
        super().__init__()
        self.task = task
        self.warnings: set[str] = set()
        if task:
            self.progressChanged.connect(task.setProgress)

    def isCanceled(self) -> bool:
        return bool(self.task and self.task.isCanceled())

    def pushWarning(self, warning: str) -> None:
        self.warnings.add(warning)


def report(task: QgsTask | None = None) -> str:
    """The engine's self-test and the versions in use, without the user's name in any path."""
    feedback = _TaskFeedback(task)
    try:
        found = client.run("check", {"device": settings.device()}, feedback)
        lines = [tr("The engine works, on {device}.").format(device=found["device"]), *feedback.warnings, ""]
        lines += [environment.engine_python(), ", ".join(found["models"])]
        lines += [f"{name} {version}" for name, version in found["versions"].items()]
    except client.Cancelled:
        lines = [tr("The test was cancelled."), ""]
    except QgsProcessingException as error:
        lines = [str(error), ""]
    lines.append(f"QGIS {Qgis.version()}, Qt {QT_VERSION_STR}, {platform.platform()}")
    return "\n".join(lines).replace(str(Path.home()), "~")


class SettingsDialog(QDialog):
    def __init__(self, run_setup: Callable[[], None], parent: QWidget | None = None) -> None:
        super().__init__(parent)
        self.setWindowTitle(tr("LandGraph settings"))
        self.resize(640, 460)
        self.run_setup = run_setup
        self.tasks: list[QgsTask] = []

        self.python = QgsFileWidget()
        self.python.setFilePath(settings.chosen_python())
        self.python.lineEdit().setPlaceholderText(tr("LandGraph's own, in your profile"))
        self.python.setEnabled(not os.environ.get("LANDGRAPH_PYTHON"))
        self.device = QComboBox()
        titles = (tr("A GPU if there is one"), tr("CPU"), tr("NVIDIA GPU"), tr("Apple GPU"))
        for title, name in zip(titles, settings.DEVICES):
            self.device.addItem(title, name)
        self.device.setCurrentIndex(self.device.findData(settings.device()))
        self.state = QPlainTextEdit(readOnly=True)

        buttons = QDialogButtonBox(QDialogButtonBox.StandardButton.Close)
        buttons.rejected.connect(self.accept)
        for title, act in (
            (tr("Test"), self.test),
            (tr("Set up or repair"), self.repair),
            (tr("Copy report"), lambda: QApplication.clipboard().setText(self.state.toPlainText())),
            (tr("Models folder"), self.open_models),
        ):
            buttons.addButton(title, QDialogButtonBox.ButtonRole.ActionRole).clicked.connect(act)
        layout = QFormLayout(self)
        layout.addRow(tr("Device"), self.device)
        layout.addRow(tr("Engine's Python"), self.python)
        layout.addRow(self.state)
        layout.addRow(buttons)
        self.finished.connect(self.save)
        self.test()

    def save(self) -> None:
        settings.put("device", self.device.currentData())
        if self.python.isEnabled():
            settings.put("python", self.python.filePath())
        # Models may have been copied into their folder.
        if provider := QgsApplication.processingRegistry().providerById("landgraph"):
            provider.refreshAlgorithms()

    def test(self) -> None:
        self.save()
        self.state.setPlainText(tr("Testing the engine…"))
        task = QgsTask.fromFunction(
            tr("Testing LandGraph's engine"),
            report,
            on_finished=lambda error, text=None: self.state.setPlainText(text or str(error)),
        )
        self.tasks.append(task)  # Python must keep it alive while it runs
        QgsApplication.taskManager().addTask(task)

    def repair(self) -> None:
        self.accept()
        self.run_setup()

    def open_models(self) -> None:
        models.folder().mkdir(parents=True, exist_ok=True)
        QDesktopServices.openUrl(QUrl.fromLocalFile(str(models.folder())))
