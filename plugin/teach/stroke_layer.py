"""The layer that holds the strokes, and what the panel notes on it, so that a reopened project goes on as it was."""

from __future__ import annotations

import json
import re
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from itertools import count
from pathlib import Path

from qgis.core import (
    QgsCategorizedSymbolRenderer,
    QgsDataProvider,
    QgsFillSymbol,
    QgsProject,
    QgsRasterLayer,
    QgsRendererCategory,
    QgsVectorFileWriter,
    QgsVectorLayer,
)
from qgis.PyQt.QtGui import QColor

from .. import settings
from ..resources import tr
from .classes import MapClass
from .strokes import StrokeError

FIELD = "class"
_NOTES, _LEGEND = "landgraph/teaching", "landgraph/legend"


@dataclass(frozen=True)
class Notes:
    image: str
    """A layer's id."""
    task: str
    model: str
    field: str
    classes: list[MapClass]

    def write(self, layer: QgsVectorLayer) -> None:
        if self != Notes.of(layer):
            layer.setCustomProperty(_NOTES, json.dumps(asdict(self)))
            QgsProject.instance().setDirty(True)

    @staticmethod
    def of(layer: QgsVectorLayer) -> Notes | None:
        if not layer.customProperty(_NOTES):
            return None
        fields = json.loads(layer.customProperty(_NOTES))
        return Notes(**{**fields, "classes": [MapClass(**each) for each in fields["classes"]]})


def taught_layers() -> list[tuple[QgsVectorLayer, Notes]]:
    """From the top of the layer tree down."""
    layers = (node.layer() for node in QgsProject.instance().layerTreeRoot().findLayers())
    usable = (each for each in layers if isinstance(each, QgsVectorLayer) and each.isValid())
    return [(layer, notes) for layer in usable if (notes := Notes.of(layer))]


def create(image: QgsRasterLayer) -> QgsVectorLayer:
    name = tr("{image} strokes").format(image=image.name())
    layer = QgsVectorLayer(f"MultiPolygon?field={FIELD}:string", name, "memory")
    layer.setCrs(image.crs())
    layer.setCustomProperty(_LEGEND, "[]")
    keep_in_file(layer)
    QgsProject.instance().addMapLayer(layer, False)
    QgsProject.instance().layerTreeRoot().insertLayer(0, layer).setExpanded(False)
    return layer


def keep_in_file(layer: QgsVectorLayer) -> None:
    """QGIS drops a scratch layer's features with the project, so it becomes a GeoPackage, beside the project if any."""
    if layer.providerType() != "memory":
        return
    project = QgsProject.instance()
    folder = Path(project.homePath()) if project.homePath() else settings.profile_folder() / "strokes"
    folder.mkdir(parents=True, exist_ok=True)
    stem = re.sub(r"[^\w -]", "_", layer.name())[:60].strip() or "strokes"
    paths = (folder / f"{stem}{f' {number}' * (number > 1)}.gpkg" for number in count(1))
    path = str(next(each for each in paths if not each.exists()))
    options = QgsVectorFileWriter.SaveVectorOptions()
    options.layerName = "strokes"
    failed, cause, *_ = QgsVectorFileWriter.writeAsVectorFormatV3(layer, path, project.transformContext(), options)
    if failed:
        message = tr("Cannot write {path}: {cause}. Save the project in a folder that you can write to.")
        raise StrokeError(message.format(path=path, cause=cause))
    crs = layer.crs()
    layer.rollBack()  # the file has any unsaved edits
    layer.setDataSource(f"{path}|layername=strokes", layer.name(), "ogr", QgsDataProvider.ProviderOptions())
    layer.setCrs(crs)


def likely_field(layer: QgsVectorLayer) -> str:
    names = [field.name() for field in layer.fields() if not field.isNumeric()]
    return next((name for name in names if name.casefold() == FIELD), names[0] if names else "")


def restyle(layer: QgsVectorLayer, classes: Sequence[MapClass]) -> None:
    """A layer of the user's own keeps its style, and so does the panel's until a class changes."""
    legend = json.dumps([(each.name, each.colour) for each in classes])
    if layer.customProperty(_LEGEND) in (None, legend):
        return
    layer.setCustomProperty(_LEGEND, legend)
    categories = []
    for each in classes:
        red, green, blue, _ = QColor(each.colour).getRgb()
        fill = {"color": f"{red},{green},{blue},110", "outline_color": "white", "outline_width": "0.5"}
        categories.append(QgsRendererCategory(each.name, QgsFillSymbol.createSimple(fill), each.name))
    layer.setRenderer(QgsCategorizedSymbolRenderer(FIELD, categories))
    layer.triggerRepaint()
