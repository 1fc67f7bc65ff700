"""Styles for results as they load. Vector layers carry theirs in the GeoPackage."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from qgis.core import (
    QgsColorRampShader,
    QgsMapLayer,
    QgsPalettedRasterRenderer,
    QgsProcessingContext,
    QgsProcessingFeedback,
    QgsProcessingLayerPostProcessorInterface,
    QgsRasterLayer,
    QgsRasterShader,
    QgsSingleBandPseudoColorRenderer,
)
from qgis.PyQt.QtGui import QColor

Style = Callable[[QgsMapLayer], object]
OPACITY = 0.45
"""Of a map, so that the photo under it can be compared with it."""


class Styler(QgsProcessingLayerPostProcessorInterface):
    # QGIS keeps only the C++ half. If Python collected the other, the layer would load unstyled.
    waiting: set[Styler] = set()  # noqa: RUF012

    def __init__(self, style: Style, shown: bool = True) -> None:
        super().__init__()
        self.style, self.shown = style, shown
        self.waiting.add(self)

    def postProcessLayer(
        self, layer: QgsMapLayer, context: QgsProcessingContext, feedback: QgsProcessingFeedback
    ) -> None:
        layer.reload()  # it is the project's own layer if this run replaced its file
        self.style(layer)
        if isinstance(layer, QgsRasterLayer):
            layer.setOpacity(OPACITY)
        if not self.shown and (node := context.project() and context.project().layerTreeRoot().findLayer(layer)):
            node.setItemVisibilityChecked(False)
        layer.triggerRepaint()


def stored(layer: QgsMapLayer) -> None:
    layer.loadDefaultStyle()


def classes(entries: Sequence[tuple[int, str, str]]) -> Style:
    """Values that are not listed are not drawn."""

    def apply(layer: QgsRasterLayer) -> None:
        legend = [QgsPalettedRasterRenderer.Class(value, QColor(colour), name) for value, name, colour in entries]
        layer.setRenderer(QgsPalettedRasterRenderer(layer.dataProvider(), 1, legend))

    return apply


def own_palette(layer: QgsRasterLayer) -> None:
    """The file's own colours and names, without its clear and unused entries."""
    entries = layer.dataProvider().colorTable(1)
    classes([(int(each.value), each.label, each.color.name()) for each in entries if each.color.alpha()])(layer)


def percent(layer: QgsRasterLayer) -> None:
    ramp = QgsColorRampShader(0, 100)
    ramp.setColorRampItemList(
        [
            QgsColorRampShader.ColorRampItem(value, QColor(colour), f"{value}%")
            for value, colour in ((0, "#440154"), (25, "#3b528b"), (50, "#21918c"), (75, "#5ec962"), (100, "#fde725"))
        ]
    )
    shader = QgsRasterShader(0, 100)
    shader.setRasterShaderFunction(ramp)
    renderer = QgsSingleBandPseudoColorRenderer(layer.dataProvider(), 1, shader)
    renderer.setClassificationMin(0)
    renderer.setClassificationMax(100)
    layer.setRenderer(renderer)
