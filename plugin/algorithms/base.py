"""What every algorithm shares."""

from __future__ import annotations

import os
from collections.abc import Iterable
from typing import Any

from qgis import utils
from qgis.core import (
    QgsProcessingAlgorithm,
    QgsProcessingContext,
    QgsProcessingException,
    QgsProcessingFeedback,
    QgsProcessingParameterBoolean,
    QgsProcessingParameterDefinition,
    QgsProcessingParameterNumber,
    QgsProcessingParameterVectorDestination,
    QgsProcessingUtils,
    QgsProject,
    QgsRasterLayer,
)
from qgis.PyQt.QtCore import QTimer
from qgis.PyQt.QtGui import QIcon

from .. import client, overwriting, photos, styling, typed_outputs
from ..resources import icon, tr
from .groups import group_of

Parameters = dict[str, Any]


class Algorithm(QgsProcessingAlgorithm):
    NAME: str
    TAKES_IMAGERY = False
    """Its INPUT is a photo rather than a map, which decides the layer that its dialog offers."""

    def name(self) -> str:
        return self.NAME

    def group(self) -> str:
        return group_of(self.NAME).title

    def groupId(self) -> str:
        return group_of(self.NAME).id

    def icon(self) -> QIcon:
        return icon(self.NAME)

    def createInstance(self) -> Algorithm:
        return type(self)()

    def createCustomParametersWidget(self, parent: Any = None) -> None:
        """QGIS asks this as a dialog opens, which is the moment to start the engine."""
        client.warm_up()
        QTimer.singleShot(0, typed_outputs.watch)
        choose = photos.to_offer if self.TAKES_IMAGERY else photos.result_to_offer
        layer = choose(QgsProject.instance(), utils.iface.activeLayer() if utils.iface else None)
        if layer and (main := self.parameterDefinition("INPUT")):
            main.setGuiDefaultValueOverride([layer.id()] if main.type() == "multilayer" else layer.id())

    def addParameter(self, parameter: QgsProcessingParameterDefinition, createOutput: bool = True) -> bool:
        """Every algorithm that writes a file gets OVERWRITE, and the question of `overwriting` in place of QGIS's."""
        if parameter.isDestination():
            parameter.setMetadata({"widget_wrapper": {"dontconfirmoverwrite": True}})
            if self.parameterDefinition("OVERWRITE") is None:
                self.add_advanced(QgsProcessingParameterBoolean("OVERWRITE", overwriting.title(), False))
        return super().addParameter(parameter, createOutput)

    def checkParameterValues(self, parameters: Parameters, context: QgsProcessingContext) -> tuple[bool, str]:
        given = [parameters.get(each.name()) for each in self.destinationParameterDefinitions()]
        paths = [str(each.sink.staticValue() if hasattr(each, "sink") else each) for each in given if each]
        problem = context.project() and overwriting.unsaved_edits(context.project(), paths, self._layers_written())
        if self.TAKES_IMAGERY and not problem:
            problem = photos.refusal(self.parameterAsLayerList(parameters, "INPUT", context))
        return (False, problem) if problem else super().checkParameterValues(parameters, context)

    def processAlgorithm(
        self, parameters: Parameters, context: QgsProcessingContext, feedback: QgsProcessingFeedback
    ) -> Parameters:
        to_all = bool(self.parameterDefinition("OVERWRITE")) and self.parameterAsBool(parameters, "OVERWRITE", context)
        try:
            with overwriting.Consent(to_all, overwriting.is_a_dialogs_own(feedback)).in_force():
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
        """An output for each layer of the GeoPackage. As a hidden destination, a model fills in one that it needs."""
        for layer, title in layers.items():
            parameter = geopackage(output_name(layer), title, optional=True)
            parameter.setFlags(parameter.flags() | QgsProcessingParameterDefinition.Flag.FlagHidden)
            self.addParameter(parameter)

    def output_vectors(self, name: str, parameters: Parameters, context: QgsProcessingContext) -> str:
        """The GeoPackage's path: a temporary one if it was skipped, but a later step of a model needs its layers."""
        needed = any(parameters.get(output_name(layer)) for layer in self._layers_written())
        path = self.output_raster(name, parameters, context)
        return path or (QgsProcessingUtils.generateTempFilename(f"{name}.gpkg") if needed else "")

    def _layers_written(self) -> list[str]:
        names = (each.name() for each in self.destinationParameterDefinitions())
        return [name.removesuffix("_LAYER").lower() for name in names if name.endswith("_LAYER")]

    def output_raster(self, name: str, parameters: Parameters, context: QgsProcessingContext) -> str:
        path = self.parameterAsOutputLayer(parameters, name, context)
        _do_not_load(context, "")  # the batch dialog asks to load skipped outputs too
        return path

    def numbers(self, names: Iterable[str], parameters: Parameters, context: QgsProcessingContext) -> Parameters:
        """Number parameters, as the request's fields of the same names."""
        return {name.lower(): self.parameterAsDouble(parameters, name, context) for name in names}

    def raster(self, name: str, parameters: Parameters, context: QgsProcessingContext) -> QgsRasterLayer:
        layer = self.parameterAsRasterLayer(parameters, name, context)
        if layer is None or not layer.isValid():
            raise QgsProcessingException(tr("The input is missing, unreadable or not a raster. Choose another."))
        return layer


def number(
    name: str, title: str, default: float | None, least: float = 0, decimals: int = 2
) -> QgsProcessingParameterNumber:
    """With no default, it is optional."""
    parameter = QgsProcessingParameterNumber(
        name, title, QgsProcessingParameterNumber.Type.Double, default, default is None, least
    )
    parameter.setMetadata({"widget_wrapper": {"decimals": decimals}})
    return parameter


def geopackage(name: str, title: str, optional: bool = False) -> QgsProcessingParameterVectorDestination:
    """A layer's destination rather than a file's, so that a dialog, a batch and a model each say whether to load it."""
    return QgsProcessingParameterVectorDestination(name, title, optional=optional, createByDefault=not optional)


def absolute(path: str) -> str | None:
    """For a request, as the engine has a working folder of its own. An output that was skipped is None."""
    return os.path.abspath(path) if path else None


def style_on_load(
    context: QgsProcessingContext, source: str, name: str, style: styling.Style, shown: bool = True
) -> None:
    if context.willLoadLayerOnCompletion(source):
        details = context.layerToLoadOnCompletionDetails(source)
        if not details.forceName:
            details.name = name
        details.setPostProcessor(styling.Styler(style, shown))


def output_name(layer: str) -> str:
    return f"{layer.upper()}_LAYER"


def load_vectors(context: QgsProcessingContext, path: str, layers: dict[str, str], prefix: str) -> Parameters:
    """A GeoPackage's layers, as outputs named after them. If it is to be loaded they all are, the first on top."""
    sources = {layer: f"{path}|layername={layer}" for layer in layers}
    if context.willLoadLayerOnCompletion(path):
        project = context.layerToLoadOnCompletionDetails(path).project
        _do_not_load(context, path)
        for order, (layer, title) in enumerate(reversed(layers.items()), 1):
            details = QgsProcessingContext.LayerDetails(
                f"{prefix} {title}", project, output_name(layer), QgsProcessingUtils.LayerHint.Vector
            )
            details.forceName, details.layerSortKey = True, order
            context.addLayerToLoadOnCompletion(sources[layer], details)
            style_on_load(context, sources[layer], "", styling.stored)
    return {output_name(layer): source for layer, source in sources.items()}


def _do_not_load(context: QgsProcessingContext, source: str) -> None:
    if context.willLoadLayerOnCompletion(source):
        others = {key: each for key, each in context.layersToLoadOnCompletion().items() if key != source}
        context.setLayersToLoadOnCompletion(others)
