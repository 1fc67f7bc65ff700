"""QGIS styles, stored in the GeoPackage so that its layers open styled wherever they go."""

from collections.abc import Sequence
from xml.etree.ElementTree import Element, SubElement, tostring  # nosec B405

from engine.models.card import MapClass

Symbol = tuple[str, dict[str, str]]
"""A kind of symbol, and the properties of its one layer."""

_LAYER_CLASSES = {"fill": "SimpleFill", "line": "SimpleLine", "marker": "SimpleMarker"}


def _line(colour: str, width: float, style: str = "solid") -> Symbol:
    return "line", {"line_color": colour, "line_width": str(width), "line_style": style, "capstyle": "round"}


def _dot(colour: str, size: float) -> Symbol:
    return "marker", {"name": "circle", "color": colour, "size": str(size), "outline_color": "40,40,40,255"}


def _fill(colour: str) -> Symbol:
    return "fill", {"color": colour, "outline_style": "no"}


def _style(categories: Sequence[tuple[object, str, Symbol]], expression: str | None = None) -> str:
    """One symbol, or one for each value of the expression."""
    root = Element("qgis", version="3.22.0", styleCategories="Symbology")
    renderer = SubElement(root, "renderer-v2", type="categorizedSymbol" if expression else "singleSymbol")
    renderer.set("attr", expression or "")
    legend, symbols = SubElement(renderer, "categories"), SubElement(renderer, "symbols")
    for number, (value, label, (kind, properties)) in enumerate(categories):
        SubElement(legend, "category", value=str(value), label=label, symbol=str(number), render="true")
        symbol = SubElement(symbols, "symbol", type=kind, name=str(number), alpha="1")
        options = SubElement(SubElement(symbol, "layer", {"class": _LAYER_CLASSES[kind]}), "Option", type="Map")
        for name, text in properties.items():
            SubElement(options, "Option", type="QString", name=name, value=text)
    return tostring(root, "unicode")


def landcover_style(classes: Sequence[MapClass]) -> str:
    return _style([(each.value, each.name, _fill(",".join(map(str, (*each.rgb, 255))))) for each in classes], "class")


CENTRELINES = _style(
    [(0, "road", _line("214,40,40,255", 0.5)), (1, "bridged gap, to review", _line("255,0,255,255", 0.8, "dot"))],
    'if("bridged", 1, 0)',
)
JUNCTIONS = _style(
    [(3, "junction", _dot("255,255,255,255", 1.4)), (1, "end", _dot("40,40,40,255", 0.9))],
    'if("degree" > 2, 3, "degree")',
)
SURFACE = _style([("", "", _fill("255,176,0,130"))])
BORDERS = _style([("", "", _line("0,229,255,255", 0.2))])
