"""QGIS ticks "Open output file" when an optional output is picked, but leaves it greyed out when the name is typed."""

from __future__ import annotations

from qgis.gui import QgsProcessingLayerOutputDestinationWidget
from qgis.PyQt.QtCore import QObject, pyqtSlot
from qgis.PyQt.QtWidgets import QApplication, QCheckBox


class _TickOnTyping(QObject):
    @pyqtSlot()
    def update(self) -> None:
        output = self.parent()
        if not output.outputIsSkipped() and not all(each.isEnabled() for each in output.findChildren(QCheckBox)):
            output.skipOutputChanged.emit(False)


def watch() -> None:
    """Call once a dialog of LandGraph's has been built."""
    for window in QApplication.topLevelWidgets():
        algorithm = window.algorithm() if window.inherits("QgsProcessingAlgorithmDialogBase") else None
        if algorithm and algorithm.id().startswith("landgraph:"):
            for output in window.findChildren(QgsProcessingLayerOutputDestinationWidget):
                if not output.findChild(_TickOnTyping):
                    output.destinationChanged.connect(_TickOnTyping(output).update)
