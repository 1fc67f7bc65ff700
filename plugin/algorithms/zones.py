"""landgraph:zones"""

from __future__ import annotations

from typing import Any

from qgis import utils
from qgis.core import (
    QgsProcessing,
    QgsProcessingContext,
    QgsProcessingException,
    QgsProcessingFeedback,
    QgsProcessingParameterFeatureSource,
    QgsProcessingParameterRasterLayer,
    QgsProcessingParameterString,
    QgsProcessingParameterVectorDestination,
    QgsProject,
    QgsVectorLayer,
    QgsWkbTypes,
)

from .. import client
from ..raster_source import RasterSource
from ..resources import tr
from ..vector_source import save_layer
from .base import Algorithm, Parameters, absolute, load_vectors, output_name

LAYER = "zones"


class LayerOrTable(QgsProcessingParameterVectorDestination):
    def supportedOutputVectorLayerExtensions(self) -> list[str]:
        return ["gpkg", "csv", "xlsx"]


class Zones(Algorithm):
    NAME = "zones"

    def displayName(self) -> str:
        return tr("Shares by parcel or district")

    def tags(self) -> list[str]:
        return tr("zonal,statistics,plots,tree canopy,sealed,impervious,hectares,percent").split(",")

    def shortHelpString(self) -> str:
        return tr(
            "<p>How much of each plot is tree canopy, and how much is sealed? Run <i>Map land cover</i> first, then "
            "choose its map and your polygons here.</p>"
            "<p>You get a copy of your polygons, with their fields and in their order. Each gains hectares and "
            "percent for every class, such as <b>tree_ha</b> and <b>tree_percent</b>. <b>sealed</b> is building, road "
            "and paved ground together. <b>unmapped</b> is the part that the map does not cover: where it is large, "
            "the other shares are too low.</p>"
            "<p>For a spreadsheet, give the result a name that ends in <b>.xlsx</b> or <b>.csv</b>.</p>"
        )

    def createCustomParametersWidget(self, parent: Any = None) -> None:
        """QGIS would offer the active layer, which is the buildings of the map that was just made."""
        super().createCustomParametersWidget(parent)
        layers = [utils.iface.activeLayer()] if utils.iface else []
        for layer in [*layers, *QgsProject.instance().layerTreeRoot().layerOrder()]:
            is_polygons = (
                isinstance(layer, QgsVectorLayer) and layer.geometryType() == QgsWkbTypes.GeometryType.PolygonGeometry
            )
            if (
                is_polygons
                and layer.isValid()
                and "by LandGraph" not in layer.dataProvider().layerMetadata().abstract()
            ):
                self.parameterDefinition("POLYGONS").setGuiDefaultValueOverride(layer.id())
                return

    def initAlgorithm(self, config: Any = None) -> None:
        add, polygons = self.addParameter, [QgsProcessing.SourceType.TypeVectorPolygon]
        add(QgsProcessingParameterRasterLayer("INPUT", tr("Land-cover map")))
        add(QgsProcessingParameterFeatureSource("POLYGONS", tr("Parcels or districts"), polygons))
        add(QgsProcessingParameterString("COLOUR_BY", tr("Class to colour by, if not sealed surface"), optional=True))
        title = tr("Classes that are sealed, with commas, if not building, road and paved")
        self.add_advanced(QgsProcessingParameterString("SEALED", title, optional=True))
        add(LayerOrTable("OUTPUT", tr("Polygons with shares")))
        self.add_vector_outputs({LAYER: tr("shares")})

    def prepareAlgorithm(self, parameters: Parameters, context: QgsProcessingContext, feedback: Any) -> bool:
        self.source = RasterSource(self.raster("INPUT", parameters, context))
        self.polygons = self.parameterAsSource(parameters, "POLYGONS", context)
        if self.polygons is None:
            raise QgsProcessingException(tr("The polygons are missing or unreadable. Choose a polygon layer."))
        self.title = self.polygons.sourceName()
        return True

    def work(
        self, parameters: Parameters, context: QgsProcessingContext, feedback: QgsProcessingFeedback
    ) -> Parameters:
        out = self.output_vectors("OUTPUT", parameters, context)
        sealed = self.parameterAsString(parameters, "SEALED", context).split(",")
        request = {
            "map": self.source.file(feedback),
            "polygons": save_layer(self.polygons, self.source.crs, context),
            "out": absolute(out),
            "sealed": [name for name in sealed if name.strip()] or None,
            "colour_by": self.parameterAsString(parameters, "COLOUR_BY", context) or None,
            **self.source.map_options(),
        }
        client.run("zones", request, feedback)
        if not out.lower().endswith(".gpkg"):
            return {"OUTPUT": out, output_name(LAYER): out}
        return {"OUTPUT": out, **load_vectors(context, out, {LAYER: tr("shares")}, self.title)}
