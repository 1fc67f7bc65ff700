"""landgraph:change"""

from __future__ import annotations

from contextlib import ExitStack
from typing import Any

from qgis.core import (
    Qgis,
    QgsCoordinateTransform,
    QgsGeometry,
    QgsProcessingContext,
    QgsProcessingFeedback,
    QgsProcessingMultiStepFeedback,
    QgsProcessingParameterRasterLayer,
    QgsProject,
    QgsRectangle,
)

from .. import client, models, photos
from ..raster_source import RasterSource
from ..resources import DEFAULTS, tr
from .base import Parameters
from .mapping import Mapping, shared_help


class Change(Mapping):
    """`source` is the later date, whose grid the result has."""

    NAME = "change"
    TAKES_IMAGERY = False  # maps will do too
    VECTORS_BY_DEFAULT = True
    SOURCE = "AFTER"

    def displayName(self) -> str:
        return tr("Find what changed")

    def tags(self) -> list[str]:
        return tr("change detection,before,after,new buildings,demolished,cleared,difference,transition").split(",")

    def shortHelpString(self) -> str:
        about = tr(
            "<p>What was built, pulled down, cleared or flooded between two dates? Choose the earlier and the later "
            "aerial image. They may differ in light, season, pixel size and coordinate system, and be a few metres "
            "apart.</p>"
            "<p>You get each change as a polygon, with what it was, what it is now, its area and a confidence, and a "
            "table of hectares. The raster is 0 where nothing changed, and otherwise the new class. To check a "
            "change, untick the upper photo and tick it again.</p>"
            "<p>If too much is marked, raise <b>Least confidence</b> or <b>Smallest change</b>. Two land-cover maps "
            "will also do, but then every mistake in either map counts as a change.</p>"
        )
        return about + shared_help()

    def createCustomParametersWidget(self, parent: Any = None) -> None:
        """Offers two different photos, with the upper one as the later."""
        client.warm_up()
        for name, layer in zip(("AFTER", "INPUT"), photos.all_of(QgsProject.instance())):
            self.parameterDefinition(name).setGuiDefaultValueOverride(layer.id())

    def task(self) -> str:
        return "landcover"

    def add_inputs(self) -> None:
        self.addParameter(QgsProcessingParameterRasterLayer("INPUT", tr("Before: the earlier image or map")))
        self.addParameter(QgsProcessingParameterRasterLayer("AFTER", tr("After: the later image or map")))

    def raster_outputs(self) -> dict[str, str]:
        return {"OUTPUT": tr("Change")}

    def vector_layers(self) -> dict[str, str]:
        return {"changes": tr("changes"), "changes_summary": tr("from-to table")}

    def vector_sizes(self) -> dict[str, tuple[str, float]]:
        return {
            "MIN_CONFIDENCE": (tr("Least confidence, in percent"), DEFAULTS.MIN_CHANGE_CONFIDENCE),
            "MIN_AREA": (tr("Smallest change, in square metres"), DEFAULTS.MIN_AREA),
        }

    def prepareAlgorithm(self, parameters: Parameters, context: QgsProcessingContext, feedback: Any) -> bool:
        earlier, later = (self.raster(name, parameters, context) for name in ("INPUT", "AFTER"))
        if earlier.source() == later.source():
            feedback.pushWarning(tr("Before and After are the same raster, so nothing can have changed."))
        self.before = RasterSource(earlier)
        self.to_before = QgsCoordinateTransform(later.crs(), earlier.crs(), context.transformContext())
        return super().prepareAlgorithm(parameters, context, feedback)

    def own_fields(self, bands: list[int], vectors: str, context: QgsProcessingContext) -> Parameters:
        dates = {"before": self.before, "after": self.source}
        return {f"{date}_{name}": value for date, each in dates.items() for name, value in each.options(bands).items()}

    def run_job(self, request: Parameters, area: QgsGeometry | None, feedback: QgsProcessingFeedback) -> None:
        dates = {"before": self.before, "after": self.source}
        paths = {name: each.path for name, each in dates.items()}
        if all(paths.values()):
            try:
                client.run("change", {**request, **paths}, feedback)
                return
            except client.Unopenable as refusal:
                named = {name: None for name, path in paths.items() if path and path in str(refusal)}
                paths.update(named or dict.fromkeys(paths))
        self.refuse_output_over(dates.values(), request)
        steps, boxes = QgsProcessingMultiStepFeedback(3, feedback), self._boxes(area)
        with ExitStack() as exports:
            for step, (name, source) in enumerate(dates.items(), 1):
                pixel_m = models.finest_pixel_m(self.task(), request["model"])
                paths[name] = paths[name] or exports.enter_context(source.exported(boxes[name], pixel_m, steps))
                steps.setCurrentStep(step)
            client.run("change", {**request, **paths}, steps)

    def _boxes(self, area: QgsGeometry | None) -> dict[str, QgsRectangle]:
        """What to export of each date. A web layer is cut to the other date."""
        later = self.source.extent if area is None else area.boundingBox()
        if area is None and self.source.is_web and not self.before.is_web:
            later = self.to_before.transformBoundingBox(self.before.extent, Qgis.TransformDirection.Reverse)
        return {"before": self.to_before.transformBoundingBox(later), "after": later}
