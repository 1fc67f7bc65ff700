"""What every algorithm shares."""

from __future__ import annotations

import os
from collections.abc import Iterable
from typing import Any

from qgis.core import (
    QgsProcessingAlgorithm,
    QgsProcessingContext,
    QgsProcessingException,
    QgsProcessingFeedback,
    QgsProcessingOutputVectorLayer,
    QgsProcessingParameterDefinition,
    QgsProcessingParameterNumber,
    QgsProcessingUtils,
    QgsRasterLayer,
)
from qgis.PyQt.QtGui import QIcon

from .. import client, styling
from ..resources import icon, tr

Parameters = dict[str, Any]


class Algorithm(QgsProcessingAlgorithm):
    NAME: str

    def name(self) -> str:
        return self.NAME

    def icon(self) -> QIcon:
        return icon(self.NAME)

    def createInstance(self) -> Algorithm:
        return type(self)()

    def createCustomParametersWidget(self, parent: Any = None) -> None:
        """QGIS asks this as a dialog opens, which is the moment to start the engine."""
        client.warm_up()

    def processAlgorithm(
        self, parameters: Parameters, context: QgsProcessingContext, feedback: QgsProcessingFeedback
    ) -> Parameters:
        try:
            return self.work(parameters, context, feedback)
        except client.Cancelled:
            cause = None
        except QgsProcessingException as error:
            cause = str(error)
        except OSError as error:
            cause = f"{error.strerror}: {error.filename}"
        context.setLayersToLoadOnCompletion({})  # or QGIS buries the cause under a list of missing layers
        if cause is None:
            return {}
        # A new exception, as QGIS never frees it. The first one's frames hold providers, which crash it on exit.
        raise QgsProcessingException(cause)

    def work(
        self, parameters: Parameters, context: QgsProcessingContext, feedback: QgsProcessingFeedback
    ) -> Parameters:
        raise NotImplementedError

    def add_advanced(self, parameter: QgsProcessingParameterDefinition) -> None:
        parameter.setFlags(parameter.flags() | QgsProcessingParameterDefinition.Flag.FlagAdvanced)
        self.addParameter(parameter)

    def add_vector_outputs(self, layers: dict[str, str]) -> None:
        for layer, title in layers.items():
            self.addOutput(QgsProcessingOutputVectorLayer(output_name(layer), title))

    def output_raster(self, name: str, parameters: Parameters, context: QgsProcessingContext) -> str:
        path = self.parameterAsOutputLayer(parameters, name, context)
        if context.willLoadLayerOnCompletion(""):  # the batch dialog asks to load skipped outputs too
            context.setLayersToLoadOnCompletion({k: v for k, v in context.layersToLoadOnCompletion().items() if k})
        return path

    def numbers(self, names: Iterable[str], parameters: Parameters, context: QgsProcessingContext) -> Parameters:
        """Number parameters, as the request's fields of the same names."""
        return {name.lower(): self.parameterAsDouble(parameters, name, context) for name in names}

    def raster(self, name: str, parameters: Parameters, context: QgsProcessingContext) -> QgsRasterLayer:
        layer = self.parameterAsRasterLayer(parameters, name, context)
        if layer is None or not layer.isValid():
            raise QgsProcessingException(tr("The input is missing, unreadable or not a raster. Choose another."))
        return layer


def number(name: str, title: str, default: float | None, least: float = 0) -> QgsProcessingParameterNumber:
    """With no default, it is optional."""
    parameter = QgsProcessingParameterNumber(
        name, title, QgsProcessingParameterNumber.Type.Double, default, default is None, least
    )
    parameter.setMetadata({"widget_wrapper": {"decimals": 2}})
    return parameter


def absolute(path: str) -> str | None:
    """For a request, as the engine has a working folder of its own. An output that was skipped is None."""
    return os.path.abspath(path) if path else None


def style_on_load(context: QgsProcessingContext, source: str, name: str, style: styling.Style) -> None:
    if context.willLoadLayerOnCompletion(source):
        details = context.layerToLoadOnCompletionDetails(source)
        if not details.forceName:
            details.name = name
        details.setPostProcessor(styling.Styler(style))


def output_name(layer: str) -> str:
    return f"{layer.upper()}_LAYER"


def load_vectors(context: QgsProcessingContext, path: str, layers: dict[str, str], prefix: str) -> Parameters:
    """Load a GeoPackage's layers, the first on top, and return them as outputs named after them."""
    outputs = {}
    for order, (layer, title) in enumerate(reversed(layers.items()), 1):
        source = outputs[output_name(layer)] = f"{path}|layername={layer}"
        if context.project():
            details = QgsProcessingContext.LayerDetails(
                f"{prefix} {title}", context.project(), output_name(layer), QgsProcessingUtils.LayerHint.Vector
            )
            details.forceName, details.layerSortKey = True, order
            context.addLayerToLoadOnCompletion(source, details)
            style_on_load(context, source, "", styling.stored)
    return outputs
