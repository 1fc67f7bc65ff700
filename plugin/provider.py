"""LandGraph's entry in the Processing Toolbox."""

from __future__ import annotations

from typing import Any

from qgis.core import QgsProcessingProvider
from qgis.PyQt.QtCore import pyqtSlot
from qgis.PyQt.QtGui import QIcon

from .algorithms.accuracy import Accuracy
from .algorithms.change import Change
from .algorithms.footprints import Footprints
from .algorithms.landcover import LandCover
from .algorithms.roadnetwork import RoadNetwork
from .algorithms.roads import Roads
from .algorithms.sample import Sample
from .algorithms.setup import Setup
from .algorithms.train import Train
from .algorithms.zones import LayerOrTable, Zones
from .resources import icon


class Provider(QgsProcessingProvider):
    def id(self) -> str:
        return "landgraph"

    def name(self) -> str:
        return "LandGraph"

    def icon(self) -> QIcon:
        return icon("landgraph")

    def loadAlgorithms(self) -> None:
        for algorithm in (LandCover, Roads, Change, RoadNetwork, Footprints, Zones, Sample, Accuracy, Train, Setup):
            self.addAlgorithm(algorithm())

    @pyqtSlot()
    def refresh(self) -> None:
        self.refreshAlgorithms()

    def supportedOutputRasterLayerExtensions(self) -> list[str]:
        return ["tif", "tiff"]

    def supportedOutputRasterLayerFormatAndExtensions(self) -> list[tuple[str, str]]:
        return [("GTiff", "tif"), ("GTiff", "tiff")]

    def supportedOutputVectorLayerExtensions(self) -> list[str]:
        return ["gpkg"]

    def isSupportedOutputValue(self, value: Any, parameter: Any, context: Any) -> tuple[bool, str]:
        """The engine checks the name of an output that may be a table."""
        return (
            (True, "")
            if isinstance(parameter, LayerOrTable)
            else super().isSupportedOutputValue(value, parameter, context)
        )

    def supportsNonFileBasedOutput(self) -> bool:
        return False
