"""landgraph:landcover"""

from __future__ import annotations

from ..resources import DEFAULTS, tr
from .mapping import Mapping, shared_help


class LandCover(Mapping):
    NAME = "landcover"

    def displayName(self) -> str:
        return tr("Map land cover")

    def shortHelpString(self) -> str:
        about = tr(
            "<p>Marks every pixel of an aerial image as building, road, vegetation, water or land (other open ground, "
            "car parks included). A model that you trained gives its own classes.</p>"
            "<p><b>Confidence</b> shows, in percent, how sure the model is. <b>Vector layers</b> adds polygons with "
            "their areas, and a table of hectares by class.</p>"
        )
        return about + shared_help()

    def raster_outputs(self) -> dict[str, str]:
        return {"OUTPUT": tr("Land cover"), "CONFIDENCE": tr("Confidence")}

    def vector_layers(self) -> dict[str, str]:
        return {"landcover": tr("land-cover polygons"), "landcover_summary": tr("land-cover summary")}

    def vector_sizes(self) -> dict[str, tuple[str, float]]:
        return {"MIN_AREA": (tr("Smallest polygon, in square metres"), DEFAULTS.MIN_AREA)}
