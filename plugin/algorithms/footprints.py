"""landgraph:footprints"""

from __future__ import annotations

from typing import Any

from qgis.core import (
    QgsProcessingContext,
    QgsProcessingFeedback,
    QgsProcessingOutputNumber,
    QgsProcessingParameterRasterLayer,
    QgsProcessingParameterString,
)

from .. import client
from ..raster_source import RasterSource
from ..resources import DEFAULTS, tr
from .base import Algorithm, Parameters, absolute, geopackage, load_vectors, number


def building_layers() -> dict[str, str]:
    return {"buildings": tr("buildings")}


class Footprints(Algorithm):
    NAME = "footprints"

    def displayName(self) -> str:
        return tr("Outline buildings")

    def tags(self) -> list[str]:
        return tr("footprints,roofs,houses,polygons,regularise,orthogonalise").split(",")

    def shortHelpString(self) -> str:
        return tr(
            "<p>Gives one polygon for each building, with straight walls and square corners, and its area, perimeter "
            "and orientation.</p>"
            "<p><b>Starting from a photo?</b> Run <i>Map land cover</i> with <b>Vector layers</b>, which includes "
            "these. Use this tool for a map that you have saved, or for a mask from elsewhere.</p>"
            "<p><b>Confidence</b> is the raster that <i>Map land cover</i> made with the map. It parts more "
            "neighbours, and gives each building a confidence: sort by it to review the doubtful ones first.</p>"
            "<p>These are roofs as the photo shows them, so a tall building leans, and a tree hides what is under "
            "it.</p>"
        )

    def initAlgorithm(self, config: Any = None) -> None:
        add = self.addParameter
        add(QgsProcessingParameterRasterLayer("INPUT", tr("Land-cover map or building mask")))
        add(QgsProcessingParameterRasterLayer("CONFIDENCE", tr("Confidence of the same run"), optional=True))
        add(number("MIN_AREA", tr("Smallest building, in square metres"), DEFAULTS.MIN_BUILDING))
        title = tr("Class to outline, by name or value, if it is not called building")
        self.add_advanced(QgsProcessingParameterString("BUILDING_CLASS", title, optional=True))
        add(geopackage("OUTPUT", tr("Buildings")))
        self.add_vector_outputs(building_layers())
        self.addOutput(QgsProcessingOutputNumber("COUNT", tr("Number of buildings")))

    def prepareAlgorithm(self, parameters: Parameters, context: QgsProcessingContext, feedback: Any) -> bool:
        self.source = RasterSource(self.raster("INPUT", parameters, context))
        confidence = self.parameterAsRasterLayer(parameters, "CONFIDENCE", context)
        self.confidence = RasterSource(confidence) if confidence else None
        return True

    def work(
        self, parameters: Parameters, context: QgsProcessingContext, feedback: QgsProcessingFeedback
    ) -> Parameters:
        out = self.output_vectors("OUTPUT", parameters, context)
        request = {
            "map": self.source.file(feedback),
            "out": absolute(out),
            "confidence": self.confidence and self.confidence.file(feedback),
            "building_class": self.parameterAsString(parameters, "BUILDING_CLASS", context) or None,
            **self.numbers(["MIN_AREA"], parameters, context),
            **self.source.map_options(),
        }
        count = client.run("footprints", request, feedback)["buildings"]
        return {"OUTPUT": out, "COUNT": count, **load_vectors(context, out, building_layers(), self.source.name)}
