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
from .base import Algorithm, Parameters, absolute, geopackage, number
from .existing_roads import ExistingRoads, update_layers
from .roads import network_help, road_layers, road_sizes


class RoadNetwork(Algorithm):
    NAME = "roadnetwork"

    def displayName(self) -> str:
        return tr("Build a road network")

    def tags(self) -> list[str]:
        return tr("centrelines,centerlines,skeleton,routing,missing roads,update,conflation").split(",")

    def shortHelpString(self) -> str:
        about = tr(
            "<p>Turns a saved road mask or road confidence raster into a network, in seconds, so that you can try "
            "other settings. Confidence is the better input: it shows which gaps are worth bridging.</p>"
        )
        return about + network_help()

    def initAlgorithm(self, config: Any = None) -> None:
        self.addParameter(QgsProcessingParameterRasterLayer("INPUT", tr("Road mask or road confidence")))
        ExistingRoads.add_to(self)
        title = tr("Land cover, so that no gap is bridged across a building or water")
        self.add_advanced(QgsProcessingParameterRasterLayer("LANDCOVER", title, optional=True))
        self.add_advanced(
            QgsProcessingParameterRasterLayer("BORDERS", tr("Road borders of the same run"), optional=True)
        )
        for name, (title, default) in road_sizes().items():
            self.addParameter(number(name, title, default))
        self.addParameter(geopackage("OUTPUT", tr("Road network")))
        self.add_vector_outputs({**update_layers(), **road_layers()})

    def prepareAlgorithm(self, parameters: Parameters, context: QgsProcessingContext, feedback: Any) -> bool:
        self.source = RasterSource(self.raster("INPUT", parameters, context))
        others = {
            name.lower(): self.parameterAsRasterLayer(parameters, name, context) for name in ("BORDERS", "LANDCOVER")
        }
        self.others = {name: RasterSource(layer) for name, layer in others.items() if layer}
        self.existing = ExistingRoads(self, parameters, context)
        return True

    def work(
        self, parameters: Parameters, context: QgsProcessingContext, feedback: QgsProcessingFeedback
    ) -> Parameters:
        out = self.output_vectors("OUTPUT", parameters, context)
        request = {
            "roads": self.source.file(feedback),
            "out": absolute(out),
            **{name: source.file(feedback) for name, source in self.others.items()},
            **self.existing.fields(self.source, self.source.extent, out, context),
            **self.numbers(road_sizes(), parameters, context),
            **self.source.map_options(),
        }
        client.run("network", request, feedback)
        return {"OUTPUT": out, **self.existing.load(context, out, road_layers(), self.source.name)}
