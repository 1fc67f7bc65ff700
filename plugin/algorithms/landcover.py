"""landgraph:landcover"""

from __future__ import annotations

from ..resources import DEFAULTS, tr
from .footprints import building_layers
from .mapping import Mapping, shared_help


class LandCover(Mapping):
    NAME = "landcover"

    def displayName(self) -> str:
        return tr("Map land cover")

    def shortHelpString(self) -> str:
        about = tr(
            "<p>Marks every pixel of an aerial image as building, road, low vegetation, water, bare ground, tree or "
            "paved ground. A model that you trained gives its own classes.</p>"
            "<p><b>Vector layers</b> adds an outline for each building, polygons of every class, and a table of "
            "hectares. To get them, choose <i>Save to a Temporary File</i> or <i>Save to File</i> beside it. "
            "<b>Confidence</b> shows, in percent, how sure the model is.</p>"
        )
        return about + shared_help()

    def raster_outputs(self) -> dict[str, str]:
        return {"OUTPUT": tr("Land cover"), "CONFIDENCE": tr("Confidence")}

    def vector_layers(self) -> dict[str, str]:
        cover = {"landcover": tr("land-cover polygons"), "landcover_summary": tr("land-cover summary")}
        return {**building_layers(), **cover}

    def vector_sizes(self) -> dict[str, tuple[str, float]]:
        return {
            "MIN_AREA": (tr("Smallest polygon, in square metres"), DEFAULTS.MIN_AREA),
            "MIN_BUILDING": (tr("Smallest building, in square metres"), DEFAULTS.MIN_BUILDING),
        }
