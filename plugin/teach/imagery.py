"""The panel's image as the engine reads it: its own file or, for a web layer, the parts that QGIS fetches."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import ExitStack
from typing import Any

from qgis.core import QgsProcessingException, QgsProcessingFeedback, QgsRasterLayer, QgsRectangle

from ..raster_source import RasterSource
from ..resources import DEFAULTS, tr

ROOM = 0.1
"""Of a view's size, fetched on each side of it, so that a small pan needs no more."""
MAX_PARTS = 12
"""Besides those that strokes are on."""

Image = dict[str, Any]


class Imagery:
    """Made on the main thread, and then used on one other at a time."""

    def __init__(self, layer: QgsRasterLayer, pixel_size_m: float) -> None:
        self.source, self.pixel_size_m = RasterSource(layer), pixel_size_m
        self.path = self.source.path
        """None where the engine cannot read the layer itself."""
        self._parts: list[tuple[QgsRectangle, str, ExitStack]] = []
        self._painted: set[str] = set()

    def showing(self, view: QgsRectangle, feedback: QgsProcessingFeedback) -> Image:
        if self.path:
            return self._image(self.path)
        view = view.intersect(self.source.extent)
        if view.isEmpty():
            raise QgsProcessingException(tr("The image is not in this view. Zoom to its layer."))
        if self.source.pixels_in(view, self.pixel_size_m) > DEFAULTS.MAX_VIEW_PIXELS:
            raise QgsProcessingException(tr("Zoom in to see the map. This view is too wide."))
        room = ROOM * min(view.width(), view.height())
        return self._image(self._part_with(view) or self._fetch(view.buffered(room), feedback))

    def under(self, strokes: Sequence[QgsRectangle], feedback: QgsProcessingFeedback) -> list[Image]:
        if self.path:
            return [self._image(self.path)]
        strokes = [each.intersect(self.source.extent) for each in strokes if each.intersects(self.source.extent)]
        for place in self.source.places_around([each for each in strokes if not self._part_with(each)]):
            self._fetch(place, feedback)
        self._painted = {path for each in strokes if (path := self._part_with(each))}
        return [self._image(path) for _, path, _ in self._parts if path in self._painted]

    def close(self) -> None:
        while self._parts:
            self._parts.pop()[2].close()

    def _image(self, path: str) -> Image:
        return {"source": path, **self.source.options()}

    def _part_with(self, place: QgsRectangle) -> str | None:
        return next((path for covered, path, _ in self._parts if covered.contains(place)), None)

    def _fetch(self, place: QgsRectangle, feedback: QgsProcessingFeedback) -> str:
        export = ExitStack()
        path = export.enter_context(self.source.exported(place, self.pixel_size_m, feedback))
        self._parts.append((place, path, export))
        return path

    def tidy(self) -> None:
        for part in [each for each in self._parts if each[1] not in self._painted][:-MAX_PARTS]:
            self._parts.remove(part)
            part[2].close()
