"""What the algorithms that run a model share."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from qgis.core import (
    QgsFields,
    QgsGeometry,
    QgsProcessing,
    QgsProcessingContext,
    QgsProcessingException,
    QgsProcessingFeedback,
    QgsProcessingMultiStepFeedback,
    QgsProcessingParameterBand,
    QgsProcessingParameterEnum,
    QgsProcessingParameterExtent,
    QgsProcessingParameterFeatureSource,
    QgsProcessingParameterFile,
    QgsProcessingParameterRasterDestination,
    QgsProcessingParameterRasterLayer,
)

from .. import client, models, settings, styling
from ..raster_source import MAPPING_MARGIN, RasterSource
from ..resources import DEFAULTS, tr
from ..vector_source import features_in, save_shapes
from .base import Algorithm, Parameters, absolute, geopackage, load_vectors, number, style_on_load


def shared_help() -> str:
    return tr(
        "<p>The image can be any true-colour or grey raster with pixels of 4 m or finer, in any coordinate system, "
        "or a web layer. About 1 m or finer works best. For a quick preview, set <b>Extent</b> to the current view. "
        "Web layers need an extent or an area.</p>"
        "<p><b>Model:</b> <i>accurate</i> makes the best maps, and downloads 88 MB once. <i>fast</i> is several times "
        "quicker. <i>shipped</i> is accurate or, if the download cannot be had, fast.</p>"
        "<p>The bands, coordinate system and no-data that you set on the layer are used. The log says what was made "
        "of the image. The work is done on this computer, and nothing is uploaded.</p>"
    )


class Mapping(Algorithm):
    """A subclass is named for its task, and says what differs."""

    TAKES_IMAGERY = True
    SOURCE = "INPUT"
    """The raster on whose grid the result is."""
    VECTORS_BY_DEFAULT = False

    def task(self) -> str:
        return self.NAME

    def add_inputs(self) -> None:
        self.addParameter(QgsProcessingParameterRasterLayer("INPUT", tr("Aerial image")))

    def raster_outputs(self) -> dict[str, str]:
        """Each output's title, by its name. All but OUTPUT are optional, and are named for the request's fields."""
        raise NotImplementedError

    def vector_layers(self) -> dict[str, str]:
        raise NotImplementedError

    def vector_sizes(self) -> dict[str, tuple[str, float]]:
        """Title and default of each setting, by its name."""
        raise NotImplementedError

    def initAlgorithm(self, config: Any = None) -> None:
        add, polygons = self.addParameter, [QgsProcessing.SourceType.TypeVectorPolygon]
        self.add_inputs()
        add(QgsProcessingParameterExtent("EXTENT", tr("Extent"), optional=True))
        add(QgsProcessingParameterFeatureSource("AREA", tr("Only inside these polygons"), polygons, optional=True))
        names = list(models.available(self.task()))
        add(
            QgsProcessingParameterEnum(
                "MODEL", tr("Model"), names, defaultValue=DEFAULTS.SHIPPED, usesStaticStrings=True
            )
        )
        advanced = self.add_advanced
        advanced(
            QgsProcessingParameterFile("MODEL_FILE", tr("Or a model file"), extension="safetensors", optional=True)
        )
        advanced(QgsProcessingParameterBand("BANDS", tr("Red, green and blue bands"), None, self.SOURCE, True, True))
        advanced(number("PIXEL_SIZE", tr("True pixel size in metres, if the image has it wrong"), None, decimals=4))
        for name, (title, default) in self.vector_sizes().items():
            advanced(number(name, title, default))
        for name, title in self.raster_outputs().items():
            add(QgsProcessingParameterRasterDestination(name, title, None, name != "OUTPUT", name == "OUTPUT"))
        vectors = geopackage("VECTORS", tr("Vector layers"), optional=True)
        vectors.setCreateByDefault(self.VECTORS_BY_DEFAULT)
        add(vectors)
        self.add_vector_outputs(self.vector_layers())

    def prepareAlgorithm(self, parameters: Parameters, context: QgsProcessingContext, feedback: Any) -> bool:
        self.source = RasterSource(self.raster(self.SOURCE, parameters, context))
        self.area_source = self.parameterAsSource(parameters, "AREA", context)
        self.extent = self.parameterAsExtentGeometry(parameters, "EXTENT", context, self.source.crs)
        return True

    def work(
        self, parameters: Parameters, context: QgsProcessingContext, feedback: QgsProcessingFeedback
    ) -> Parameters:
        rasters = {name: self.output_raster(name, parameters, context) for name in self.raster_outputs()}
        vectors = self.output_vectors("VECTORS", parameters, context)
        outputs = {name: path for name, path in {**rasters, "VECTORS": vectors}.items() if path}

        area = self.area(context)
        request = {
            "model": chosen_model(self, self.task(), "MODEL", parameters, context),
            "device": settings.device(),
            "pixel_size": self.parameterAsDouble(parameters, "PIXEL_SIZE", context) or None,
            "area": None if area is None else save_shapes([(area, [])], QgsFields(), self.source.crs, context),
            **{"out" if name == "OUTPUT" else name.lower(): absolute(path) for name, path in outputs.items()},
            **self.numbers(self.vector_sizes(), parameters, context),
            **self.own_fields(self.parameterAsInts(parameters, "BANDS", context), vectors, context),
        }
        self.run_job(request, area, feedback)

        # A second layer that covers everything loads unticked, or the two together would hide the photo.
        alone = not context.willLoadLayerOnCompletion(rasters["OUTPUT"])
        wanted = not (self.vectors_come_first() and context.willLoadLayerOnCompletion(vectors))
        for name, title in self.raster_outputs().items():
            style, shown = (styling.percent, alone) if name == "CONFIDENCE" else (styling.own_palette, wanted)
            style_on_load(context, rasters[name], f"{self.source.name} {title.lower()}", style, shown)
        layers = self.load_layers(vectors, context) if vectors else {}
        if "LANDCOVER_LAYER" in layers:
            style_on_load(context, layers["LANDCOVER_LAYER"], "", styling.stored, alone)
        return {**outputs, **layers}

    def own_fields(self, bands: list[int], vectors: str, context: QgsProcessingContext) -> Parameters:
        return {"task": self.task(), **self.source.options(bands)}

    def vectors_come_first(self) -> bool:
        """Whether the vector layers are what was asked for, so that the rasters load unticked."""
        return self.VECTORS_BY_DEFAULT

    def load_layers(self, vectors: str, context: QgsProcessingContext) -> Parameters:
        return load_vectors(context, vectors, self.vector_layers(), self.source.name)

    def refuse_output_over(self, sources: Iterable[RasterSource], request: Parameters) -> None:
        """Before an export, after which the engine could not tell."""
        if any(each.path and each.path in request.values() for each in sources):
            raise QgsProcessingException(tr("An output is also the input. Choose another name for it.")) from None

    def area(self, context: QgsProcessingContext) -> QgsGeometry | None:
        extent = self.extent if self.extent.area() > 0 else None
        if self.area_source is None:
            return extent
        features = features_in(self.area_source, self.source.crs, context)
        area = QgsGeometry.unaryUnion([feature.geometry().makeValid() for feature in features])
        area = area if extent is None else area.intersection(extent)
        if area.area() <= 0:
            raise QgsProcessingException(tr("There are no polygons to map inside. Check the selection and the extent."))
        return area

    def run_job(self, request: Parameters, area: QgsGeometry | None, feedback: QgsProcessingFeedback) -> None:
        if self.source.path:
            try:
                client.run("predict", {**request, "images": [self.source.path]}, feedback)
                return
            except client.Unopenable:
                self.refuse_output_over([self.source], request)
        steps, box = QgsProcessingMultiStepFeedback(2, feedback), None if area is None else area.boundingBox()
        pixel_m = models.finest_pixel_m(self.task(), request["model"])
        with self.source.exported(box, pixel_m, steps, MAPPING_MARGIN) as exported:
            steps.setCurrentStep(1)
            client.run("predict", {**request, "images": [exported]}, steps)


def chosen_model(
    algorithm: Algorithm, task: str, parameter: str, parameters: Parameters, context: QgsProcessingContext
) -> str:
    """From a list of models, or from the file parameter beside it."""
    if chosen := algorithm.parameterAsFile(parameters, f"{parameter}_FILE", context):
        return absolute(chosen) or ""
    # Not parameterAsEnumString, which gives the default for a name that is not in the list.
    name = algorithm.parameterAsString(parameters, parameter, context) or DEFAULTS.SHIPPED
    if model := models.available(task).get(name):
        return model
    message = tr("There is no model named '{name}' here. Choose another, or copy its file into {folder}.")
    raise QgsProcessingException(message.format(name=name, folder=models.folder()))
