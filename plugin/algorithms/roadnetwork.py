"""landgraph:roadnetwork"""

from __future__ import annotations

from typing import Any

from qgis.core import (
    QgsProcessingContext,
    QgsProcessingFeedback,
    QgsProcessingParameterRasterLayer,
)

from .. import client
from ..raster_source import RasterSource
from ..resources import tr
from .base import Algorithm, Parameters, absolute, geopackage, load_vectors, number
from .roads import network_help, road_layers, road_sizes


class RoadNetwork(Algorithm):
    NAME = "roadnetwork"

    def displayName(self) -> str:
        return tr("Build a road network")

    def shortHelpString(self) -> str:
        about = tr(
            "<p>Turns a saved road mask or road confidence raster into a network, in seconds, so that you can try "
            "other settings. Confidence is the better input: it shows which gaps are worth bridging.</p>"
        )
        return about + network_help()

    def initAlgorithm(self, config: Any = None) -> None:
        self.addParameter(QgsProcessingParameterRasterLayer("INPUT", tr("Road mask or road confidence")))
        self.add_advanced(
            QgsProcessingParameterRasterLayer("BORDERS", tr("Road borders of the same run"), optional=True)
        )
        for name, (title, default) in road_sizes().items():
            self.addParameter(number(name, title, default))
        self.addParameter(geopackage("OUTPUT", tr("Road network")))
        self.add_vector_outputs(road_layers())

    def prepareAlgorithm(self, parameters: Parameters, context: QgsProcessingContext, feedback: Any) -> bool:
        self.source = RasterSource(self.raster("INPUT", parameters, context))
        borders = self.parameterAsRasterLayer(parameters, "BORDERS", context)
        self.borders = RasterSource(borders) if borders else None
        return True

    def work(
        self, parameters: Parameters, context: QgsProcessingContext, feedback: QgsProcessingFeedback
    ) -> Parameters:
        out = self.output_vectors("OUTPUT", parameters, context)
        request = {
            "roads": self.source.file(feedback),
            "out": absolute(out),
            "borders": self.borders and self.borders.file(feedback),
            **self.numbers(road_sizes(), parameters, context),
            **self.source.map_options(),
        }
        client.run("network", request, feedback)
        return {"OUTPUT": out, **load_vectors(context, out, road_layers(), self.source.name)}
