"""landgraph:accuracy"""

from __future__ import annotations

from typing import Any

from qgis.core import (
    QgsProcessingContext,
    QgsProcessingException,
    QgsProcessingFeedback,
    QgsProcessingOutputNumber,
    QgsProcessingParameterBoolean,
    QgsProcessingParameterFeatureSource,
    QgsProcessingParameterField,
    QgsProcessingParameterFileDestination,
    QgsProcessingParameterRasterDestination,
    QgsProcessingParameterRasterLayer,
)

from .. import client, styling
from ..raster_source import RasterSource
from ..resources import DEFAULTS, tr
from ..vector_source import save_source
from .base import Algorithm, Parameters, absolute, number, style_on_load
from .sample import FIELD as SAMPLE_FIELD
from .sample import is_sample


class Accuracy(Algorithm):
    NAME = "accuracy"

    def displayName(self) -> str:
        return tr("Assess accuracy")

    def shortHelpString(self) -> str:
        return tr(
            "<p>Compares a map with what you know to be true. You get a report, with each class's accuracy, and a "
            "layer that shows where the two disagree. The reference may be in any coordinate system.</p>"
            "<ul><li><b>Points</b> from <i>Draw sample points</i>, once labelled, also give each class's hectares "
            "with a 95% margin. Start there if you have no reference.</li>"
            "<li><b>Polygons</b> with a class field, or a <b>raster</b>, are scored where they cover the map. Classes "
            "are matched by name or by value.</li>"
            "<li><b>Buildings</b> are also counted one by one. If their layer has no class field, tick the box.</li>"
            "<li><b>Road lines</b>, and road polygons with no field, must show every road on the map.</li></ul>"
        )

    def initAlgorithm(self, config: Any = None) -> None:
        add = self.addParameter
        add(QgsProcessingParameterRasterLayer("INPUT", tr("Map to assess")))
        add(
            QgsProcessingParameterFeatureSource(
                "REFERENCE", tr("Reference polygons, points or road lines"), optional=True
            )
        )
        add(QgsProcessingParameterField("FIELD", tr("Class field"), None, "REFERENCE", optional=True))
        add(QgsProcessingParameterRasterLayer("REFERENCE_RASTER", tr("Or a reference raster"), optional=True))
        add(QgsProcessingParameterBoolean("BUILDINGS", tr("The reference is all the buildings, and no more"), False))
        add(QgsProcessingParameterBoolean("SKIP_UNMATCHED", tr("Skip unmatched classes"), False))
        title = tr("Confidence of the map, to count buildings with")
        self.add_advanced(QgsProcessingParameterRasterLayer("CONFIDENCE", title, optional=True))
        self.add_advanced(number("WIDTH", tr("Width of road lines, in metres"), DEFAULTS.ROAD_WIDTH, 0.1))
        add(QgsProcessingParameterFileDestination("OUTPUT", tr("Report"), "HTML files (*.html)"))
        add(QgsProcessingParameterRasterDestination("DISAGREEMENT", tr("Disagreement"), None, True))
        self.addOutput(QgsProcessingOutputNumber("OVERALL_ACCURACY", tr("Overall accuracy")))
        self.addOutput(QgsProcessingOutputNumber("MEAN_IOU", tr("Mean IoU")))

    def prepareAlgorithm(self, parameters: Parameters, context: QgsProcessingContext, feedback: Any) -> bool:
        self.source = RasterSource(self.raster("INPUT", parameters, context))
        self.features = self.parameterAsSource(parameters, "REFERENCE", context)
        raster = self.parameterAsRasterLayer(parameters, "REFERENCE_RASTER", context)
        if (raster is None) == (self.features is None):
            raise QgsProcessingException(tr("Choose one reference: a vector layer, or a raster."))
        self.reference = RasterSource(raster) if raster else None
        confidence = self.parameterAsRasterLayer(parameters, "CONFIDENCE", context)
        self.confidence = RasterSource(confidence) if confidence else None
        return True

    def work(
        self, parameters: Parameters, context: QgsProcessingContext, feedback: QgsProcessingFeedback
    ) -> Parameters:
        field = self.parameterAsString(parameters, "FIELD", context)
        if not field and self.features is not None and is_sample(self.features.fields()):
            field = SAMPLE_FIELD
        reference = (
            self.reference.file(feedback)
            if self.reference
            else save_source(self.features, field, self.source.crs, context)
        )
        report = self.parameterAsFileOutput(parameters, "OUTPUT", context)
        disagreement = self.output_raster("DISAGREEMENT", parameters, context)
        request = {
            "result": self.source.file(feedback),
            "reference": reference,
            "field": None if self.reference else field or None,
            "buildings": self.parameterAsBoolean(parameters, "BUILDINGS", context),
            "confidence": self.confidence and self.confidence.file(feedback),
            "width": self.parameterAsDouble(parameters, "WIDTH", context),
            "skip_unmatched": self.parameterAsBoolean(parameters, "SKIP_UNMATCHED", context),
            "report": absolute(report),
            "disagreement": absolute(disagreement),
            **self.source.map_options(),
            **(self.reference.map_options("reference_") if self.reference else {}),
        }
        scores = client.run("assess", request, feedback)
        style_on_load(context, disagreement, f"{self.source.name} {tr('disagreement')}", styling.own_palette)
        figures = {"OVERALL_ACCURACY": scores["overall_accuracy"], "MEAN_IOU": scores["mean_iou"]}
        return {"OUTPUT": report, "DISAGREEMENT": disagreement, **figures}
