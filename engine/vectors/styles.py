"""QGIS styles, stored in the GeoPackage so that its layers open styled wherever they go."""

from collections.abc import Mapping, Sequence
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


def _outlined(colour: str, outline: str, width: float) -> Symbol:
    return "fill", {"color": colour, "outline_color": outline, "outline_width": str(width), "joinstyle": "miter"}


def _target(colour: str) -> Symbol:
    """A ring, which leaves the ground at its centre in sight."""
    ring = {"name": "circle", "color": "0,0,0,0", "size": "5", "outline_color": colour, "outline_width": "0.6"}
    return "marker", ring


def _add_options(parent: Element, options: Mapping[str, str]) -> None:
    holder = SubElement(parent, "Option", type="Map")
    for name, text in options.items():
        SubElement(holder, "Option", type="QString", name=name, value=text)


def _renderer(kind: str, expression: str, symbols: Sequence[Symbol]) -> tuple[Element, Element]:
    """The whole style, and its renderer, whose symbols are named by their order."""
    root = Element("qgis", version="3.22.0", styleCategories="Symbology")
    renderer = SubElement(root, "renderer-v2", type=kind, attr=expression)
    holder = SubElement(renderer, "symbols")
    for number, (shape, properties) in enumerate(symbols):
        symbol = SubElement(holder, "symbol", type=shape, name=str(number), alpha="1")
        _add_options(SubElement(symbol, "layer", {"class": _LAYER_CLASSES[shape]}), properties)
    return root, renderer


def _categorised(categories: Sequence[tuple[object, str, Symbol]], expression: str | None) -> Element:
    kind = "categorizedSymbol" if expression else "singleSymbol"
    root, renderer = _renderer(kind, expression or "", [symbol for _, _, symbol in categories])
    legend = SubElement(renderer, "categories")
    for number, (value, label, _) in enumerate(categories):
        SubElement(legend, "category", value=str(value), label=label, symbol=str(number), render="true")
    return root


def _style(categories: Sequence[tuple[object, str, Symbol]], expression: str | None = None) -> str:
    """One symbol, or one for each value of the expression."""
    return tostring(_categorised(categories, expression), "unicode")


def share_style(field: str, title: str, colour: str, highest: float) -> str:
    """Five round steps that reach the `highest` percent, from nearly white to the class's own colour."""
    step = next((each for each in (1, 2, 5, 10, 15) if 5 * each >= highest), 20)
    full = list(bytes.fromhex(colour[1:]))
    shades = [[round(255 + (part * 0.7 - 255) * (0.08 + 0.23 * number)) for part in full] for number in range(5)]
    symbols = [_outlined(",".join(map(str, [*shade, 200])), "60,60,60,255", 0.15) for shade in shades]
    root, renderer = _renderer("graduatedSymbol", field, symbols)
    ranges = SubElement(renderer, "ranges")
    for number in range(5):
        lower, upper = number * step, (number + 1) * step
        limits = {"lower": str(lower), "upper": str(upper), "label": f"{lower} to {upper}% {title}"}
        SubElement(ranges, "range", limits, symbol=str(number), render="true")
    return tostring(root, "unicode")


def sample_style(field: str, names: Sequence[str]) -> str:
    """Shows which points are done, and gives `field` a pick list."""
    states = [(0, "to label", _target("255,234,0,255")), (1, "labelled", _target("0,229,255,255"))]
    root = _categorised(states, f"""if(coalesce("{field}", '') = '', 0, 1)""")
    root.set("styleCategories", "Symbology|Fields|Forms")
    editor = SubElement(SubElement(root, "fieldConfiguration"), "field", name=field)
    config = SubElement(SubElement(SubElement(editor, "editWidget", type="ValueMap"), "config"), "Option", type="Map")
    choices = SubElement(config, "Option", type="List", name="map")
    for name in names:
        _add_options(choices, {name: name})
    return tostring(root, "unicode")


def landcover_style(classes: Sequence[MapClass]) -> str:
    return _style([(each.value, each.name, _fill(",".join(map(str, (*each.rgb, 140))))) for each in classes], "class")


def changes_style(classes: Sequence[MapClass]) -> str:
    """In the colour of the new class, and faint enough to check against the photo."""
    symbols = [_outlined(",".join(map(str, (*each.rgb, 110))), "255,234,0,255", 0.4) for each in classes]
    return _style(
        [(each.value, f"now {each.name}", symbol) for each, symbol in zip(classes, symbols, strict=True)], "to_class"
    )


CENTRELINES = _style(
    [(0, "road", _line("214,40,40,255", 0.5)), (1, "bridged gap, to review", _line("255,0,255,255", 0.8, "dot"))],
    'if("bridged", 1, 0)',
)
JUNCTIONS = _style(
    [(3, "junction", _dot("255,255,255,255", 1.4)), (1, "end", _dot("40,40,40,255", 0.9))],
    'if("degree" > 2, 3, "degree")',
)
BUILDINGS = _style([("", "", _outlined("196,40,27,70", "255,234,0,255", 0.3))])
MISSING_ROADS = _style(
    [
        (0, "missing from your layer", _line("0,255,120,255", 0.9)),
        (1, "bridged gap", _line("0,255,120,255", 0.9, "dot")),
    ],
    'if("bridged", 1, 0)',
)
UNSEEN_ROADS = _style([("", "", _line("255,234,0,255", 0.9, "dash"))])
SURFACE = _style([("", "", _fill("255,176,0,130"))])
BORDERS = _style([("", "", _line("0,229,255,255", 0.2))])
