"""landgraph:train"""

from __future__ import annotations

import tempfile
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from qgis.core import (
    QgsApplication,
    QgsProcessing,
    QgsProcessingContext,
    QgsProcessingException,
    QgsProcessingFeedback,
    QgsProcessingOutputString,
    QgsProcessingParameterFeatureSource,
    QgsProcessingParameterField,
    QgsProcessingParameterFileDestination,
    QgsProcessingParameterMultipleLayers,
    QgsProcessingParameterString,
    QgsProcessingUtils,
    QgsWkbTypes,
)
from qgis.PyQt.QtCore import QMetaObject, Qt

from .. import client, models, settings
from ..raster_source import RasterSource
from ..resources import DEFAULTS, tr
from ..vector_source import features_in, save_source
from .base import Algorithm, Parameters, absolute, number

SAVING_SECONDS = 15
"""After Cancel, the time that the engine has to score and save its model."""


class Train(Algorithm):
    NAME = "train"
    TAKES_IMAGERY = True

    def displayName(self) -> str:
        return tr("Train your own model")

    def shortHelpString(self) -> str:
        return tr(
            "<p>Teaches the shipped model your own classes or landscape.</p>"
            "<p><b>Land cover:</b> draw polygons, with a field that names each one's class. Fifteen small ones for "
            "each class, spread over the image, are a good start. What you leave unlabelled is ignored.</p>"
            "<p><b>Roads:</b> give road lines, their width, and polygons in which every road is drawn.</p>"
            "<p>Some of the labels are held back to score the model. It then appears under <b>Model</b> in the mapping "
            "algorithms, and its file is all that a colleague needs. Cancel keeps the best model so far.</p>"
        )

    def initAlgorithm(self, config: Any = None) -> None:
        add, kinds = self.addParameter, QgsProcessing.SourceType
        add(QgsProcessingParameterMultipleLayers("INPUT", tr("Aerial images"), kinds.TypeRaster))
        labels = [kinds.TypeVectorPolygon, kinds.TypeVectorLine]
        add(QgsProcessingParameterFeatureSource("LABELS", tr("Class polygons, or road lines"), labels))
        add(QgsProcessingParameterField("FIELD", tr("Class field (land cover)"), None, "LABELS", optional=True))
        add(
            QgsProcessingParameterFeatureSource(
                "AREA", tr("Where every road is drawn (roads)"), labels[:1], optional=True
            )
        )
        add(number("WIDTH", tr("Road width, in metres (roads)"), DEFAULTS.ROAD_WIDTH, 0.1))
        add(number("MINUTES", tr("Minutes to train"), DEFAULTS.FINE_TUNING_MINUTES, 0.05))
        self.add_advanced(
            QgsProcessingParameterString("EXTRA_BANDS", tr("Other bands to use, such as 4"), optional=True)
        )
        add(QgsProcessingParameterString("NAME", tr("Name of the model"), tr("my model")))
        add(QgsProcessingParameterFileDestination("OUTPUT", tr("Model file"), "LandGraph model (*.safetensors)"))
        add(QgsProcessingParameterFileDestination("REPORT", tr("Report"), "HTML files (*.html)", optional=True))
        self.addOutput(QgsProcessingOutputString("MODEL", tr("Name in the list of models")))

    def prepareAlgorithm(self, parameters: Parameters, context: QgsProcessingContext, feedback: Any) -> bool:
        self.sources = [RasterSource(layer) for layer in self.parameterAsLayerList(parameters, "INPUT", context)]
        self.labels = self.parameterAsSource(parameters, "LABELS", context)
        self.area = self.parameterAsSource(parameters, "AREA", context)
        if not self.sources or self.labels is None:
            raise QgsProcessingException(tr("Choose at least one image, and a layer of labels."))
        return True

    def work(
        self, parameters: Parameters, context: QgsProcessingContext, feedback: QgsProcessingFeedback
    ) -> Parameters:
        # The run's copy of the imagery and its checkpoint can take hundreds of megabytes.
        with tempfile.TemporaryDirectory(dir=QgsProcessingUtils.tempFolder()) as run:
            return self._work_in(Path(run), parameters, context, feedback)

    def _work_in(
        self, run: Path, parameters: Parameters, context: QgsProcessingContext, feedback: QgsProcessingFeedback
    ) -> Parameters:
        roads = QgsWkbTypes.geometryType(self.labels.wkbType()) == QgsWkbTypes.GeometryType.LineGeometry
        field = None if roads else self.parameterAsString(parameters, "FIELD", context) or self._only_text_field()
        if not roads and not field:
            raise QgsProcessingException(tr("Choose the field that holds each polygon's class."))
        outputs = {name: self.parameterAsFileOutput(parameters, name, context) for name in ("OUTPUT", "REPORT")}
        made = (run / "model.safetensors", run / "report.html")
        copies = {"copies": [(str(file), absolute(path)) for file, path in zip(made, outputs.values()) if path]}
        client.run("copy", copies, feedback)  # which, with nothing to copy yet, checks the outputs
        crs = self.sources[0].crs
        request = {
            "model": "hns-gnn" if roads else "gib-rss",
            "out": str(run),
            "device": settings.device(),
            "labels": save_source(self.labels, field, crs, context),
            "field": field,
            "area": None if self.area is None else save_source(self.area, None, crs, context),
            "extra_bands": self._extra_bands(parameters, context),
            **self.numbers(("MINUTES", "WIDTH"), parameters, context),
        }
        try:
            try:
                self._train(request, context, feedback, export=False)
            except client.Unopenable:
                self._train(request, context, feedback, export=True)
        except (client.Cancelled, QgsProcessingException) as ending:
            if not (run / "model.safetensors").exists():
                raise
            if not isinstance(ending, client.Cancelled):
                feedback.reportError(f"{ending} " + tr("The best model so far is kept."))

        # The list comes first, so that a bad output path cannot cost the training.
        name = models.add(run / "model.safetensors", self.parameterAsString(parameters, "NAME", context))
        feedback.pushInfo(tr("The model is in the list as '{name}'.").format(name=name))
        _refresh_lists()
        client.run("copy", copies, QgsProcessingFeedback())  # also after Cancel
        return {**outputs, "MODEL": name}

    def _only_text_field(self) -> str | None:
        names = [field.name() for field in self.labels.fields() if not field.isNumeric()]
        return names[0] if len(names) == 1 else None

    def _extra_bands(self, parameters: Parameters, context: QgsProcessingContext) -> list[str]:
        return self.parameterAsString(parameters, "EXTRA_BANDS", context).replace(",", " ").split()

    def _train(
        self, request: Parameters, context: QgsProcessingContext, feedback: QgsProcessingFeedback, export: bool
    ) -> None:
        with ExitStack() as exports:
            images = []
            for source in self.sources:
                paths = [source.path]
                if export or not source.path:
                    features = features_in(self.labels if self.area is None else self.area, source.crs, context)
                    boxes = source.places_of(features)
                    paths = [exports.enter_context(source.exported(box, 0.5, feedback)) for box in boxes]
                images += [{"source": path, **source.options()} for path in paths]
            if not images:
                raise QgsProcessingException(tr("None of the labels lies on the imagery. Check both."))
            client.run("train", {**request, "image": images}, feedback, grace=SAVING_SECONDS)


def _refresh_lists() -> None:
    if provider := QgsApplication.processingRegistry().providerById("landgraph"):
        # On the provider's own thread: at once if that is this one, and otherwise queued.
        QMetaObject.invokeMethod(provider, "refresh", Qt.ConnectionType.AutoConnection)
