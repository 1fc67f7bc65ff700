"""landgraph:train"""

from __future__ import annotations

import re
import tempfile
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from qgis.core import (
    QgsProcessing,
    QgsProcessingContext,
    QgsProcessingException,
    QgsProcessingFeedback,
    QgsProcessingOutputString,
    QgsProcessingParameterBoolean,
    QgsProcessingParameterEnum,
    QgsProcessingParameterFeatureSource,
    QgsProcessingParameterField,
    QgsProcessingParameterFile,
    QgsProcessingParameterFileDestination,
    QgsProcessingParameterMultipleLayers,
    QgsProcessingParameterString,
    QgsProcessingUtils,
    QgsWkbTypes,
)

from .. import client, models, settings
from ..raster_source import RasterSource
from ..resources import DEFAULTS, tr
from ..vector_source import features_in, save_source
from .base import Algorithm, Parameters, absolute, number
from .mapping import chosen_model

SAVING_SECONDS = 15
"""After Cancel, the time that the engine has to score and save its model."""


class Train(Algorithm):
    NAME = "train"
    TAKES_IMAGERY = True

    def displayName(self) -> str:
        return tr("Train your own model")

    def shortHelpString(self) -> str:
        return tr(
            "<p>Teaches a model from a layer of labels, in seconds. To paint and watch the map change, use "
            "<b>Teach on the map</b> instead.</p>"
            "<p><b>Land cover:</b> draw polygons, with a field that names each one's class. A name that the model has "
            "corrects that class, a new name adds one, and what you do not draw stays as it was. Ten small polygons "
            "of a class, spread over the image, are a good start.</p>"
            "<p><b>Roads:</b> give road lines, their width, and polygons in which every road is drawn. With a class "
            "field, only the lines that it calls roads count. Or give polygons named <i>road</i> and "
            "<i>not road</i>.</p>"
            "<p>Given minutes, it also fine-tunes, and keeps that if held-out labels score better. Cancel then keeps "
            "the best model so far. The model appears under <b>Model</b> in the mapping algorithms, and its file is "
            "all that a colleague needs.</p>"
        )

    def initAlgorithm(self, config: Any = None) -> None:
        add, kinds = self.addParameter, QgsProcessing.SourceType
        add(QgsProcessingParameterMultipleLayers("INPUT", tr("Aerial images"), kinds.TypeRaster))
        labels = [kinds.TypeVectorPolygon, kinds.TypeVectorLine]
        add(QgsProcessingParameterFeatureSource("LABELS", tr("Class polygons, or road lines"), labels))
        add(QgsProcessingParameterField("FIELD", tr("Class field"), None, "LABELS", optional=True))
        add(
            QgsProcessingParameterFeatureSource(
                "AREA", tr("Where every road is drawn (roads)"), labels[:1], optional=True
            )
        )
        add(number("WIDTH", tr("Road width, in metres (roads)"), DEFAULTS.ROAD_WIDTH, 0.1))
        names = list({**models.available("landcover"), **models.available("roads")})
        add(QgsProcessingParameterEnum("START", tr("Start from"), names, False, DEFAULTS.SHIPPED, False, True))
        add(QgsProcessingParameterBoolean("ONLY_DRAWN", tr("Only the drawn classes (land cover)"), False))
        add(number("MINUTES", tr("Minutes, to fine-tune as well"), None, 0.05))
        self.add_advanced(
            QgsProcessingParameterFile(
                "START_FILE", tr("Or start from a model file"), extension="safetensors", optional=True
            )
        )
        self.add_advanced(
            QgsProcessingParameterString("BANDS", tr("Red, green and blue bands, such as 3,2,1"), optional=True)
        )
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
        field = self.parameterAsString(parameters, "FIELD", context) or (None if roads else self._only_text_field())
        if not roads and not field:
            raise QgsProcessingException(tr("Choose the field that holds each polygon's class."))
        drawn = self.labels.uniqueValues(self.labels.fields().lookupField(field)) if field else ()
        roads = roads or "not road" in {str(each).strip().casefold() for each in drawn}
        self.task = "roads" if roads else "landcover"
        self.start = chosen_model(self, self.task, "START", parameters, context)
        outputs = {name: self.parameterAsFileOutput(parameters, name, context) for name in ("OUTPUT", "REPORT")}
        made = (run / "model.safetensors", run / "report.html")
        copies = {"copies": [(str(file), absolute(path)) for file, path in zip(made, outputs.values()) if path]}
        client.run("copy", copies, feedback)  # which, with nothing to copy yet, checks the outputs
        crs, self.bands = self.sources[0].crs, self._band_numbers("BANDS", parameters, context)
        request = {
            "model": "hns-gnn" if roads else "gib-rss",
            "out": str(run),
            "device": settings.device(),
            "labels": save_source(self.labels, field, crs, context),
            "field": field,
            "area": None if self.area is None else save_source(self.area, None, crs, context),
            "extra_bands": self._band_numbers("EXTRA_BANDS", parameters, context),
            "start": self.start,
            "only_drawn": self.parameterAsBool(parameters, "ONLY_DRAWN", context),
            "minutes": self.parameterAsDouble(parameters, "MINUTES", context) or None,
            **self.numbers(("WIDTH",), parameters, context),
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
        models.refresh_lists()
        client.run("copy", copies, QgsProcessingFeedback())  # also after Cancel
        return {**outputs, "MODEL": name}

    def _only_text_field(self) -> str | None:
        names = [field.name() for field in self.labels.fields() if not field.isNumeric()]
        return names[0] if len(names) == 1 else None

    def _band_numbers(self, name: str, parameters: Parameters, context: QgsProcessingContext) -> list[Any]:
        """The engine checks them. A script may give a list, as it does to the mapping algorithms."""
        if isinstance(parameters.get(name), (list, tuple)):
            return list(parameters[name])
        return re.findall(r"[^\s,;]+", self.parameterAsString(parameters, name, context))

    def _train(
        self, request: Parameters, context: QgsProcessingContext, feedback: QgsProcessingFeedback, export: bool
    ) -> None:
        with ExitStack() as exports:
            images, size = [], models.finest_pixel_m(self.task, self.start)
            for source in self.sources:
                paths = [source.path]
                if export or not source.path:
                    features = features_in(self.labels if self.area is None else self.area, source.crs, context)
                    boxes = source.places_around([each.geometry().boundingBox() for each in features])
                    paths = [exports.enter_context(source.exported(box, size, feedback)) for box in boxes]
                images += [{"source": path, **source.options(self.bands)} for path in paths]
            if not images:
                raise QgsProcessingException(tr("None of the labels lies on the imagery. Check both."))
            client.run("train", {**request, "image": images}, feedback, grace=SAVING_SECONDS)
