"""landgraph:sample"""

from __future__ import annotations

from functools import partial
from typing import Any

from qgis.core import (
    QgsFields,
    QgsMapLayer,
    QgsProcessingContext,
    QgsProcessingFeedback,
    QgsProcessingParameterNumber,
    QgsProcessingParameterRasterLayer,
)

from .. import client, styling
from ..raster_source import RasterSource
from ..resources import DEFAULTS, tr
from .base import Algorithm, Parameters, absolute, geopackage, load_vectors, output_name, style_on_load

LAYER, FIELD = "sample", "class"
SAMPLED_MAP = "landgraph/sampled_map"
"""A property of the loaded layer: the source of the map that its points were drawn from."""


def is_sample(fields: QgsFields) -> bool:
    return {"point", FIELD} <= set(fields.names())


class Sample(Algorithm):
    NAME = "sample"

    def displayName(self) -> str:
        return tr("Draw sample points")

    def tags(self) -> list[str]:
        return tr("stratified,random,validation,area estimate,confidence interval,olofsson").split(",")

    def shortHelpString(self) -> str:
        return tr(
            "<p>Counting a map's pixels gives a biased area, with no margin of error. For a figure that you can "
            "defend:</p>"
            "<ol><li>Draw random points here, and save them to a file.</li>"
            "<li>Click <b>Label them</b> above the map. For each point, press the key of what the photo shows.</li>"
            "<li>Click <b>Estimate areas</b>. The report gives each class's hectares, with a 95% margin.</li></ol>"
            "<p>Rare classes get more than their share of points, and the estimate allows for that. Four times as "
            "many points halve the margins. The points do not show the map's answer, so that it cannot sway you.</p>"
        )

    def initAlgorithm(self, config: Any = None) -> None:
        whole = QgsProcessingParameterNumber.Type.Integer
        self.addParameter(QgsProcessingParameterRasterLayer("INPUT", tr("Map to check")))
        points = DEFAULTS.SAMPLE_POINTS, False, 1, DEFAULTS.MAX_SAMPLE_POINTS
        self.addParameter(QgsProcessingParameterNumber("POINTS", tr("Number of points"), whole, *points))
        title, least = tr("Fewest points for a rare class"), DEFAULTS.MIN_POINTS_PER_CLASS
        self.add_advanced(QgsProcessingParameterNumber("MIN_PER_CLASS", title, whole, least, False, 1))
        title = tr("Seed (the same one gives the same points)")
        self.add_advanced(QgsProcessingParameterNumber("SEED", title, whole, 0, False, 0))
        self.addParameter(geopackage("OUTPUT", tr("Sample points")))
        self.add_vector_outputs({LAYER: tr("sample points")})

    def prepareAlgorithm(self, parameters: Parameters, context: QgsProcessingContext, feedback: Any) -> bool:
        layer = self.raster("INPUT", parameters, context)
        self.source, self.sampled = RasterSource(layer), layer.source()
        return True

    def work(
        self, parameters: Parameters, context: QgsProcessingContext, feedback: QgsProcessingFeedback
    ) -> Parameters:
        out = self.output_vectors("OUTPUT", parameters, context)
        counts = {
            each.lower(): self.parameterAsInt(parameters, each, context) for each in ("POINTS", "MIN_PER_CLASS", "SEED")
        }
        request = {"map": self.source.file(feedback), "out": absolute(out), **counts, **self.source.map_options()}
        client.run("sample", request, feedback)
        layers = load_vectors(context, out, {LAYER: tr("sample points")}, self.source.name)
        name = f"{self.source.name} {tr('sample points')}"
        style_on_load(context, layers[output_name(LAYER)], name, partial(_style, self.sampled))
        return {"OUTPUT": out, **layers}


def _style(sampled: str, layer: QgsMapLayer) -> None:
    styling.stored(layer)
    layer.setCustomProperty(SAMPLED_MAP, sampled)
