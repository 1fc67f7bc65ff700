"""landgraph:setup"""

from __future__ import annotations

from pathlib import Path
from typing import Any

from qgis.core import (
    QgsProcessingContext,
    QgsProcessingFeedback,
    QgsProcessingOutputString,
    QgsProcessingParameterBoolean,
    QgsProcessingParameterFile,
)

from .. import settings
from ..install import environment
from ..install.installer import install
from ..resources import tr
from .base import Algorithm, Parameters


class Setup(Algorithm):
    NAME = "setup"

    def displayName(self) -> str:
        return tr("Set up the engine")

    def shortHelpString(self) -> str:
        return tr(
            "<p>Installs what LandGraph needs, once, in your QGIS profile. It takes about 1.5 GB, or 7 GB with an "
            "NVIDIA GPU. It needs no administrator, and does not change QGIS.</p>"
            "<p>Run it again to repair the engine. The one that you have keeps working until the new one has passed "
            "its test. With no internet, choose a <b>folder of wheels</b> made on another computer.</p>"
        )

    def createCustomParametersWidget(self, parent: Any = None) -> None:
        """There is no engine to warm up."""

    def initAlgorithm(self, config: Any = None) -> None:
        folder = QgsProcessingParameterFile.Behavior.Folder
        self.addParameter(QgsProcessingParameterBoolean("GPU", tr("Use the GPU, if there is one"), True))
        self.addParameter(QgsProcessingParameterFile("WHEELS", tr("Folder of wheels"), folder, optional=True))
        self.addOutput(QgsProcessingOutputString("OUTPUT", tr("The engine's Python")))
        self.addOutput(QgsProcessingOutputString("DEVICE", tr("Device")))

    def work(
        self, parameters: Parameters, context: QgsProcessingContext, feedback: QgsProcessingFeedback
    ) -> Parameters:
        wheels = self.parameterAsFile(parameters, "WHEELS", context)
        python, device = install(
            Path(wheels).resolve() if wheels else None, self.parameterAsBoolean(parameters, "GPU", context), feedback
        )
        if settings.chosen_python():
            feedback.pushWarning(
                tr("LandGraph still uses the Python that you chose, {python}.").format(
                    python=environment.engine_python()
                )
            )
        return {"OUTPUT": python, "DEVICE": device}
