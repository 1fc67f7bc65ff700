"""A QGIS raster layer as the engine should read it: its file and the user's overrides, or else an export."""

from __future__ import annotations

import math
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from qgis.core import (
    Qgis,
    QgsColorRampShader,
    QgsCoordinateTransformContext,
    QgsDistanceArea,
    QgsGeometry,
    QgsMultiBandColorRenderer,
    QgsPointXY,
    QgsProcessingException,
    QgsProcessingFeedback,
    QgsProcessingUtils,
    QgsProviderRegistry,
    QgsRasterBlockFeedback,
    QgsRasterFileWriter,
    QgsRasterLayer,
    QgsRasterPipe,
    QgsRectangle,
)
from qgis.PyQt.QtCore import Qt

from .client import Cancelled
from .resources import tr

MAX_WEB_PIXELS, MAX_EXPORT_PIXELS = 250e6, 4e9
MARGIN, MAPPING_MARGIN = 64, 520
"""Context exported around the area, in the model's pixels. With the wider one, it maps as the whole layer would."""
MAX_MARGIN = 2100
"""In the layer's own pixels, so that a small area of very fine imagery stays a small export."""
REQUEST_SIDE, TILES_SIDE = 1000, 1792
"""Pixels read at a time: one picture that any WMS allows, or enough tiles to keep QGIS's connections busy."""
_PALETTE, _RED, _GREEN, _BLUE = 2, 3, 4, 5  # QGIS's colour interpretations, whose enum moved between versions


class RasterSource:
    """Made on the main thread, and then safe to use from an algorithm's own."""

    def __init__(self, layer: QgsRasterLayer) -> None:
        provider = layer.dataProvider()
        self.name, self.crs, self.extent = layer.name(), layer.crs(), layer.extent()
        self.is_web = provider.dataType(1) in (Qgis.DataType.ARGB32, Qgis.DataType.ARGB32_Premultiplied)
        self.path = _plain_path(layer)
        self._bands = [] if self.is_web else _shown_bands(layer)
        self._overrides: dict[str, Any] = {
            "nodata": None if self.is_web else _nodata_override(layer),
            "crs": layer.crs().toWkt() if layer.crs().isValid() and layer.crs() != provider.crs() else None,
        }
        self._size = (provider.xSize(), provider.ySize())
        self._has_grid, self._resolutions = all(self._size) and not self.is_web, provider.nativeResolutions()
        self._address = (layer.providerType(), layer.source())

    def options(self, bands: list[int] | None = None) -> dict[str, Any]:
        """What the user set on the layer, as fields of a request."""
        return {**self._overrides, "bands": bands or self._bands or None}

    def file(self, feedback: QgsProcessingFeedback) -> str:
        """All of a finished map."""
        return self.path or self._export(None, 1.0, feedback)

    def map_options(self, prefix: str = "") -> dict[str, Any]:
        """The user's coordinate system and no-data, for the commands that read finished maps."""
        return {prefix + name: value for name, value in self._overrides.items()}

    def places_around(self, boxes: Iterable[QgsRectangle]) -> list[QgsRectangle]:
        """A box around each cluster of those on this layer, so that the land between is not fetched."""
        near = 2e-3 if self.crs.isGeographic() else 200
        clusters = QgsGeometry.unaryUnion([QgsGeometry.fromRect(box.buffered(near / 2)) for box in boxes])
        places = [part.boundingBox() for part in clusters.asGeometryCollection()]
        return [place for place in places if place.intersects(self.extent)]

    def pixels_in(self, area: QgsRectangle, pixel_size_m: float) -> float:
        """How many a model of that pixel size maps there."""
        across, down = self._steps(area, pixel_size_m)
        if self.crs.isValid():
            across, down = map(max, (across, down), self._web_steps(area, pixel_size_m, []))
        return area.area() / (across * down)

    @contextmanager
    def exported(
        self, area: QgsRectangle | None, pixel_size_m: float, feedback: QgsProcessingFeedback, margin: int = MARGIN
    ) -> Iterator[str]:
        path = self._export(area, pixel_size_m, feedback, margin)
        try:
            yield path
        finally:
            os.remove(path)
            os.remove(f"{path}.aux.xml")

    def _export(
        self, area: QgsRectangle | None, pixel_size_m: float, feedback: QgsProcessingFeedback, margin: int = 0
    ) -> str:
        """Write the layer, or its part around `area`, to a temporary GeoTIFF."""
        provider = QgsProviderRegistry.instance().createProvider(*self._address)
        area = self.extent if area is None else area.intersect(self.extent)
        if area.isEmpty():
            raise QgsProcessingException(tr("The area does not overlap the raster. Check both."))
        steps = self._steps(area, pixel_size_m)
        reduction = max(1, self._web_steps(area, pixel_size_m, [])[0] / steps[0]) if self.crs.isValid() else 1
        extent, columns, rows = self._snapped(area, steps, min(math.ceil(margin * reduction), MAX_MARGIN))
        limit = MAX_EXPORT_PIXELS if self._has_grid else MAX_WEB_PIXELS
        if columns * rows > limit:
            message = tr(
                "That part of '{layer}' is {columns:,} x {rows:,} pixels, past the limit of {limit:,.0f} megapixels "
                "for such a layer. Set a smaller extent or area, such as the current view."
            )
            raise QgsProcessingException(message.format(layer=self.name, columns=columns, rows=rows, limit=limit / 1e6))

        feedback.pushInfo(tr("Fetching {columns:,} x {rows:,} pixels through QGIS.").format(columns=columns, rows=rows))
        path = QgsProcessingUtils.generateTempFilename("imagery.tif")
        pipe, writer, fetching = QgsRasterPipe(), QgsRasterFileWriter(path), QgsRasterBlockFeedback()
        pipe.set(provider.clone())
        set_options = getattr(writer, "setCreationOptions", None) or writer.setCreateOptions  # renamed in 3.44
        # Packing would double the work of a web layer's export, whose limit keeps it to a gigabyte.
        set_options(["TILED=YES", "BIGTIFF=IF_SAFER", *([] if self.is_web else ["COMPRESS=DEFLATE", "ZLEVEL=1"])])
        side = REQUEST_SIDE if self.is_web and not provider.nativeResolutions() else TILES_SIDE
        writer.setMaxTileWidth(side)
        writer.setMaxTileHeight(side)
        feedback.canceled.connect(fetching.cancel, Qt.ConnectionType.DirectConnection)
        fetching.progressChanged.connect(feedback.setProgress, Qt.ConnectionType.DirectConnection)
        failed = writer.writeRaster(pipe, columns, rows, extent, self.crs, QgsCoordinateTransformContext(), fetching)
        feedback.canceled.disconnect(fetching.cancel)
        if feedback.isCanceled() or failed:
            Path(path).unlink(missing_ok=True)
        if feedback.isCanceled():
            raise Cancelled
        # QGIS's own messages quote the address, with any password in it, so they are not passed on.
        if failed or (fetching.errors() and not self.is_web):
            message = tr("QGIS could not read '{layer}', or the disk is full. Check that the layer draws on the map.")
            raise QgsProcessingException(message.format(layer=self.name))
        whole = self.extent
        lengths = (
            extent.xMinimum() - whole.xMinimum(),
            whole.yMaximum() - extent.yMaximum(),
            whole.width(),
            whole.height(),
        )
        place = [round(length / step) for length, step in zip(lengths, steps * 2)]
        _write_sidecar(path, place, provider.colorTable(1) if provider.colorInterpretation(1) == _PALETTE else [])
        if self.is_web:
            self._check_coverage(path, area, feedback)
        return path

    def _steps(self, area: QgsRectangle, pixel_size_m: float) -> tuple[float, float]:
        if self._has_grid:
            return self.extent.width() / self._size[0], self.extent.height() / self._size[1]
        return self._web_steps(area, pixel_size_m, self._resolutions)

    def _web_steps(self, area: QgsRectangle, pixel_size_m: float, native: list[float]) -> tuple[float, float]:
        """Map units to a pixel. A tile service is read at one of its own zoom levels."""
        measure, centre = QgsDistanceArea(), area.center()
        measure.setSourceCrs(self.crs, QgsCoordinateTransformContext())
        measure.setEllipsoid("WGS84")
        nudge = 1e-5 if self.crs.isGeographic() else 1.0
        across, down = (
            pixel_size_m * nudge / measure.measureLine(centre, QgsPointXY(centre.x() + x, centre.y() + y))
            for x, y in ((nudge, 0), (0, nudge))
        )
        if not native:
            return across, down
        step = max((each for each in native if each <= 1.3 * min(across, down)), default=min(native))
        return step, step

    def _snapped(self, area: QgsRectangle, steps: tuple[float, float], margin: int) -> tuple[QgsRectangle, int, int]:
        """The area with a margin, on the layer's own grid."""
        whole, (across, down) = self.extent, steps
        x, y = whole.xMinimum(), whole.yMaximum()
        left = max(math.floor((area.xMinimum() - x) / across) - margin, 0)
        top = max(math.floor((y - area.yMaximum()) / down) - margin, 0)
        right = max(min(math.ceil((area.xMaximum() - x) / across) + margin, round(whole.width() / across)), left + 1)
        bottom = max(min(math.ceil((y - area.yMinimum()) / down) + margin, round(whole.height() / down)), top + 1)
        extent = QgsRectangle(x + left * across, y - bottom * down, x + right * across, y - top * down)
        return extent, right - left, bottom - top

    def _check_coverage(self, path: str, area: QgsRectangle, feedback: QgsProcessingFeedback) -> None:
        """A tile that did not come is transparent, and so no-data."""
        exported = QgsProviderRegistry.instance().createProvider("gdal", path)
        block = exported.block(4, area, min(exported.xSize(), 512), min(exported.ySize(), 512))
        alpha = bytes(block.data())  # `data` does not keep its block alive
        missing = alpha.count(0) / len(alpha)
        if missing == 1:
            message = tr("The server of '{layer}' sent no imagery for this area. Check that it draws when zoomed in.")
            raise QgsProcessingException(message.format(layer=self.name))
        if missing:
            feedback.pushWarning(
                tr("No imagery came for {share:.1%} of the area. It is left as no-data.").format(share=missing)
            )


def _write_sidecar(path: str, place: list[int], entries: list[QgsColorRampShader.ColorRampItem]) -> None:
    """What an export lacks: its column and row in the layer, the layer's size, and a palette's colours."""
    colours = {int(each.value): each.color.getRgb() for each in entries}
    rows = (colours.get(value, (0, 0, 0, 0)) for value in range(max(colours, default=0) + 1))
    table = "".join('<Entry c1="{}" c2="{}" c3="{}" c4="{}"/>'.format(*row) for row in rows)
    band = f'<PAMRasterBand band="1"><ColorInterp>Palette</ColorInterp><ColorTable>{table}</ColorTable></PAMRasterBand>'
    part = f'<Metadata><MDI key="LANDGRAPH_PART_OF">{" ".join(map(str, place))}</MDI></Metadata>'
    sidecar, end = Path(f"{path}.aux.xml"), "</PAMDataset>"
    own = sidecar.read_text(encoding="utf-8") if sidecar.exists() else f"<PAMDataset>{end}"  # GDAL's may hold the CRS
    sidecar.write_text(own.replace(end, f"{part}{band if entries else ''}{end}"), encoding="utf-8")


def _plain_path(layer: QgsRasterLayer) -> str | None:
    """What GDAL itself can open, unless the layer needs QGIS's logins or options."""
    if layer.providerType() != "gdal":
        return None
    source = layer.source()
    if os.path.exists(source):
        return os.path.abspath(source)
    return None if "authcfg=" in source or "|" in source else source


def _shown_bands(layer: QgsRasterLayer) -> list[int]:
    renderer = layer.renderer()
    if not isinstance(renderer, QgsMultiBandColorRenderer):
        return []
    shown = [renderer.redBand(), renderer.greenBand(), renderer.blueBand()]
    tags = [int(layer.dataProvider().colorInterpretation(band + 1)) for band in range(layer.bandCount())]
    tagged = [tags.index(colour) + 1 for colour in (_RED, _GREEN, _BLUE) if colour in tags]
    # QGIS's default says nothing of the user's wishes, and the engine also knows bands by name.
    if shown in ([1, 2, 3], tagged) or min(shown) < 1:
        return tagged if len(tagged) == 3 and tagged != [1, 2, 3] else []
    return shown


def _nodata_override(layer: QgsRasterLayer) -> list[tuple[float, float]] | str | None:
    provider = layer.dataProvider()
    ranges = [(each.min(), each.max()) for each in provider.userNoDataValues(1)]
    has_own = provider.sourceHasNoDataValue(1)
    if has_own and not provider.useSourceNoDataValue(1):
        return ranges or "none"
    if ranges and has_own:
        ranges.append((provider.sourceNoDataValue(1),) * 2)
    return ranges or None
