"""Telling a project's imagery from the maps made of it. QGIS offers the active layer, which is the newest result."""

from __future__ import annotations

from qgis.core import QgsMapLayer, QgsProcessingException, QgsProject, QgsRasterLayer

from .resources import tr

_last_used = ""


def is_result(layer: QgsRasterLayer) -> bool:
    provider = layer.dataProvider()
    return layer.providerType() == "gdal" and layer.bandCount() == 1 and "LANDGRAPH_VERSION=" in provider.htmlMetadata()


def accept(layer: QgsRasterLayer) -> QgsRasterLayer:
    """`layer` as a job's imagery. It is the one to offer next."""
    global _last_used
    if is_result(layer):
        message = tr("'{layer}' is a map that LandGraph made. Choose the aerial image instead.")
        raise QgsProcessingException(message.format(layer=layer.name()))
    _last_used = layer.id()
    return layer


def to_offer(project: QgsProject, active: QgsMapLayer | None) -> QgsRasterLayer | None:
    """The active layer, the last one used, or else the top one: shown before hidden, and colour before grey."""
    tree = project.layerTreeRoot()
    shown = tree.checkedLayers()
    rasters = [each for each in tree.layerOrder() if isinstance(each, QgsRasterLayer) and each.isValid()]
    return max(
        (each for each in rasters if not is_result(each)),
        key=lambda each: (each == active, each.id() == _last_used, each in shown, each.bandCount() >= 3),
        default=None,
    )
