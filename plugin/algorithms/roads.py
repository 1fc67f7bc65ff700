"""landgraph:roads"""

from __future__ import annotations

from ..resources import DEFAULTS, tr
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
    return tr(
        "<p>The network has centrelines that meet exactly at junctions, ready for QGIS's shortest-path tools, and the "
        "road surface and its borders. Lines that bridge a gap under trees or shadow are dotted, for you to review. "
        "Bridges and tunnels come out as junctions.</p>"
        "<p>The shipped model learned mostly from roads drawn 7 m wide, so its widths and borders are nominal.</p>"
    )


class Roads(Mapping):
    NAME = "roads"
    vector_layers = staticmethod(road_layers)
    vector_sizes = staticmethod(road_sizes)

    def displayName(self) -> str:
        return tr("Map roads")

    def shortHelpString(self) -> str:
        about = tr(
            "<p>Finds the roads in an aerial image. <b>Road confidence</b> is the chance, in percent, that a pixel is "
            "road. <b>Vector layers</b> adds a routable network.</p>"
        )
        return about + network_help() + shared_help()

    def raster_outputs(self) -> dict[str, str]:
        return {"OUTPUT": tr("Roads"), "CONFIDENCE": tr("Road confidence"), "BORDERS": tr("Road borders")}
