"""landgraph:roads"""

from __future__ import annotations

from typing import Any

from qgis.core import QgsProcessingContext, QgsProcessingUtils

from ..resources import DEFAULTS, tr
from .base import Parameters
from .existing_roads import ExistingRoads, update_help, update_layers
from .mapping import Mapping, shared_help


def road_layers() -> dict[str, str]:
    return {
        "junctions": tr("junctions"),
        "centrelines": tr("centrelines"),
        "borders": tr("road border lines"),
        "surface": tr("road surface"),
    }


def road_sizes() -> dict[str, tuple[str, float]]:
    return {
        "MAX_GAP": (tr("Longest gap to bridge, in metres"), DEFAULTS.MAX_GAP),
        "MIN_SPUR": (tr("Shortest dead end, in metres"), DEFAULTS.MIN_SPUR),
        "MIN_LENGTH": (tr("Shortest road that joins no other, in metres"), DEFAULTS.MIN_LENGTH),
        "MIN_AREA": (tr("Smallest polygon, in square metres"), DEFAULTS.MIN_AREA),
    }


def network_help() -> str:
    about = tr(
        "<p>The network has centrelines that meet exactly at junctions, ready for QGIS's shortest-path tools, and the "
        "road surface and its borders. Lines that bridge a gap under trees or shadow are dotted, for you to review. "
        "Bridges and tunnels come out as junctions.</p>"
    )
    return about + update_help()


class Roads(Mapping):
    NAME = "roads"
    vector_sizes = staticmethod(road_sizes)

    def displayName(self) -> str:
        return tr("Map roads")

    def shortHelpString(self) -> str:
        about = tr(
            "<p>Finds the roads in an aerial image. <b>Road confidence</b> is the chance, in percent, that a pixel is "
            "road. <b>Vector layers</b> adds a routable network.</p>"
        )
        return about + network_help() + shared_help()

    def tags(self) -> list[str]:
        return tr("streets,centrelines,centerlines,missing roads,update,conflation,openstreetmap").split(",")

    def add_inputs(self) -> None:
        super().add_inputs()
        ExistingRoads.add_to(self)

    def vector_layers(self) -> dict[str, str]:
        return {**update_layers(), **road_layers()}

    def prepareAlgorithm(self, parameters: Parameters, context: QgsProcessingContext, feedback: Any) -> bool:
        self.existing = ExistingRoads(self, parameters, context)
        return super().prepareAlgorithm(parameters, context, feedback)

    def output_vectors(self, name: str, parameters: Parameters, context: QgsProcessingContext) -> str:
        """Whoever gives their own lines wants what those lack, and need not also ask for vector layers."""
        path = super().output_vectors(name, parameters, context)
        if self.existing.is_given and not path:
            path = QgsProcessingUtils.generateTempFilename(f"{name}.gpkg")
            if project := getattr(parameters.get("OUTPUT"), "destinationProject", None):
                context.addLayerToLoadOnCompletion(path, QgsProcessingContext.LayerDetails("", project))
        return path

    def own_fields(self, bands: list[int], vectors: str, context: QgsProcessingContext) -> Parameters:
        area = self.area(context)
        extent = self.source.extent if area is None else area.boundingBox()
        return {
            **super().own_fields(bands, vectors, context),
            **self.existing.fields(self.source, extent, vectors, context),
        }

    def vectors_come_first(self) -> bool:
        return self.existing.is_given

    def load_layers(self, vectors: str, context: QgsProcessingContext) -> Parameters:
        return self.existing.load(context, vectors, road_layers(), self.source.name)

    def raster_outputs(self) -> dict[str, str]:
        return {"OUTPUT": tr("Roads"), "CONFIDENCE": tr("Road confidence"), "BORDERS": tr("Road borders")}
