"""The user's own road layer, as the two road algorithms take it and show what it lacks."""

from __future__ import annotations

import os

from qgis.core import (
    QgsCoordinateTransform,
    QgsCsException,
    QgsProcessing,
    QgsProcessingContext,
    QgsProcessingException,
    QgsProcessingParameterFeatureSource,
    QgsRectangle,
)

from .. import styling
from ..raster_source import RasterSource
from ..resources import DEFAULTS, tr
from ..vector_source import save_layer
from .base import Algorithm, Parameters, load_vectors, number, output_name, style_on_load


def update_layers() -> dict[str, str]:
    return {"missing_roads": tr("missing roads"), "unseen_roads": tr("unseen roads")}


def update_help() -> str:
    return tr(
        "<p><b>To update your own map,</b> choose it as <b>Your road lines</b>. It is not changed, and may be a few "
        "metres off. <i>Missing roads</i>, in green, are those that it lacks, with their ends on your lines: select "
        "the ones that you want, and copy them into your layer. <i>Unseen roads</i>, in yellow, are your lines where "
        "the image shows no road. They may be gone, or only under trees.</p>"
    )


class ExistingRoads:
    """Made on the main thread."""

    @staticmethod
    def add_to(algorithm: Algorithm) -> None:
        title, lines = tr("Your road lines, to find what they lack"), [QgsProcessing.SourceType.TypeVectorLine]
        algorithm.addParameter(QgsProcessingParameterFeatureSource("EXISTING", title, lines, optional=True))
        title = tr("Furthest that your line may be from its road, in metres")
        algorithm.add_advanced(number("TOLERANCE", title, DEFAULTS.ROAD_TOLERANCE, 1))

    def __init__(self, algorithm: Algorithm, parameters: Parameters, context: QgsProcessingContext) -> None:
        self.lines = algorithm.parameterAsSource(parameters, "EXISTING", context)
        self.layer = algorithm.parameterAsVectorLayer(parameters, "EXISTING", context)
        self.tolerance = algorithm.parameterAsDouble(parameters, "TOLERANCE", context)

    @property
    def is_given(self) -> bool:
        return self.lines is not None

    def fields(self, raster: RasterSource, extent: QgsRectangle, out: str, context: QgsProcessingContext) -> Parameters:
        """For a request. The engine gets a copy of the lines near `extent`, and cannot see if `out` is their file."""
        if not self.is_given:
            return {}
        own_file = self.layer.source().partition("|")[0] if self.layer else ""
        if os.path.isfile(own_file) and os.path.isfile(out) and os.path.samefile(own_file, out):
            raise QgsProcessingException(tr("The output is the file of your road lines. Choose another name for it."))
        try:  # or QGIS would find no line there, and every road would be missing
            QgsCoordinateTransform(raster.crs, self.lines.sourceCrs(), context.transformContext()).transform(
                extent.center()
            )
        except QgsCsException:
            message = tr(
                "QGIS cannot place your road lines on the raster. "
                "Check their coordinate system, and the project's transformations."
            )
            raise QgsProcessingException(message) from None
        near = extent.buffered(max(extent.width(), extent.height()) / 10)
        return {"existing": save_layer(self.lines, raster.crs, context, near), "tolerance": self.tolerance}

    def load(self, context: QgsProcessingContext, path: str, network: dict[str, str], prefix: str) -> Parameters:
        if not self.is_given:
            return load_vectors(context, path, network, prefix)
        outputs = load_vectors(context, path, {**update_layers(), **network}, prefix)
        for layer in network:  # unticked, or it would hide the user's lines
            style_on_load(context, outputs[output_name(layer)], "", styling.stored, shown=False)
        return outputs
