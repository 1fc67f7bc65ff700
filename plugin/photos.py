"""Telling a project's imagery from the maps made of it. QGIS offers the active layer, which is the newest result."""

from __future__ import annotations

from collections.abc import Iterable

from qgis.core import QgsMapLayer, QgsProject, QgsRasterLayer

from .resources import tr

_last_used = ""


def is_result(layer: QgsMapLayer) -> bool:
    return layer.providerType() == "gdal" and "LANDGRAPH_VERSION=" in layer.dataProvider().htmlMetadata()


def refusal(layers: Iterable[QgsMapLayer]) -> str | None:
    """Why these cannot be a job's imagery. If they can, they are what to offer next."""
    global _last_used
    for layer in layers:
        if is_result(layer):
            message = tr("'{layer}' is a map that LandGraph made. Choose the aerial image instead.")
            return message.format(layer=layer.name())
        _last_used = layer.id()
    return None


def to_offer(project: QgsProject, active: QgsMapLayer | None) -> QgsRasterLayer | None:
    """The active layer, the last one used, or else the top one: shown before hidden, and colour before grey."""
    shown = project.layerTreeRoot().checkedLayers()
    return max(
        (each for each in _rasters(project) if not is_result(each)),
        key=lambda each: (each == active, each.id() == _last_used, each in shown, each.bandCount() >= 3),
        default=None,
    )


def all_of(project: QgsProject) -> list[QgsRasterLayer]:
    """From the top down, with any web layer last: it is more often a backdrop."""
    return sorted(
        (each for each in _rasters(project) if not is_result(each)), key=lambda each: each.providerType() != "gdal"
    )


def result_to_offer(project: QgsProject, active: QgsMapLayer | None) -> QgsRasterLayer | None:
    """For a job that reads a map: the active layer if it may be one, or else the top result that is shown."""
    shown = project.layerTreeRoot().checkedLayers()
    maps = (each for each in _rasters(project) if is_result(each) or (each == active and each.bandCount() == 1))
    return max(maps, key=lambda each: (each in shown, each == active), default=None)


def _rasters(project: QgsProject) -> list[QgsRasterLayer]:
    """From the top down."""
    return [
        each for each in project.layerTreeRoot().layerOrder() if isinstance(each, QgsRasterLayer) and each.isValid()
    ]
