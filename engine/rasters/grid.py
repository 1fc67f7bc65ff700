"""Where a raster's pixels are, and how large they are on the ground."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import rasterio.warp
from affine import Affine
from numpy.typing import NDArray
from rasterio.control import GroundControlPoint
from rasterio.crs import CRS
from rasterio.errors import CRSError
from rasterio.io import DatasetReader
from rasterio.rpc import RPC
from rasterio.transform import GCPTransformer, RPCTransformer
from rasterio.windows import Window

from engine.errors import GdalError, InputError

Points = NDArray[np.float64]
"""[points, 2], as x and y, or as column and row."""

LONGITUDE_LATITUDE = CRS.from_epsg(4326)
EARTH_CENTRED = CRS.from_epsg(4978)


def parse_crs(text: str | None) -> CRS | None:
    try:
        with rasterio.Env():
            return CRS.from_user_input(text) if text else None
    except (CRSError, ValueError) as error:
        raise InputError(f"'{text}' is not a coordinate system. Give one such as EPSG:32633.") from error


@dataclass(frozen=True)
class Grid:
    height: int
    width: int
    crs: CRS | None
    transform: Affine
    gcps: tuple[GroundControlPoint, ...] = ()
    rpcs: RPC | None = None
    """Control points and a sensor model place the raster only where it has no transform."""

    @staticmethod
    def of(dataset: DatasetReader, crs: str | None = None) -> "Grid":
        """`crs` overrides the file's."""
        chosen = parse_crs(crs)
        if dataset.transform.is_degenerate or not np.isfinite(dataset.transform).all():
            raise InputError(f"The georeference of {dataset.name} is damaged. Export it again, or fix its world file.")
        grid = Grid(dataset.height, dataset.width, chosen or dataset.crs or None, dataset.transform)
        gcps, gcps_crs = dataset.gcps
        if grid.transform.is_identity and len(gcps) >= 3:
            return replace(grid, crs=chosen or gcps_crs or None, gcps=tuple(gcps))
        if grid.transform.is_identity and dataset.rpcs:
            return replace(grid, crs=LONGITUDE_LATITUDE, rpcs=dataset.rpcs)
        return grid

    @property
    def window(self) -> Window:
        return Window(0, 0, self.width, self.height)

    @property
    def is_placed(self) -> bool:
        return bool(self.gcps or self.rpcs) or not self.transform.is_identity

    @property
    def has_pixel_size(self) -> bool:
        """Programs give a plain picture pixels of one unit, with a corner at the origin."""
        plain = [Affine(1, 0, 0, 0, -1, top) for top in (0, self.height)]
        return self.is_placed and (self.crs is not None or self.transform not in plain)

    @property
    def has_tiny_pixels(self) -> bool:
        """No image has pixels under a millimetre, so these are degrees."""
        return bool(np.abs(np.diff(self.to_map(np.array([[0.0, 0], [1, 1]])), axis=0)).max() < 1e-3)

    @property
    def profile(self) -> dict[str, Any]:
        """The arguments with which rasterio makes a file on this grid."""
        shape = {"height": self.height, "width": self.width}
        if self.gcps:
            return shape | {"gcps": list(self.gcps), "crs": self.crs or CRS()}
        if self.rpcs:
            return shape | {"rpcs": self.rpcs}
        return shape | {"crs": self.crs, "transform": self.transform if self.is_placed else None}

    def cropped(self, window: Window) -> "Grid":
        row, column = window.row_off, window.col_off
        grid = replace(self, height=window.height, width=window.width)
        if not self.is_placed and not (row or column):
            return grid
        if not self.is_placed:
            # Where QGIS shows that part of the raster.
            return replace(grid, transform=Affine(1, 0, column, 0, -1, -row))
        if self.gcps:
            gcps = (GroundControlPoint(p.row - row, p.col - column, p.x, p.y, p.z, p.id) for p in self.gcps)
            return replace(grid, gcps=tuple(gcps))
        if self.rpcs:
            offsets = {"line_off": self.rpcs.line_off - row, "samp_off": self.rpcs.samp_off - column}
            return replace(grid, rpcs=RPC(**self.rpcs.to_dict() | offsets))
        return replace(grid, transform=self.transform @ Affine.translation(column, row))

    def to_map(self, pixels: Points) -> Points:
        if not (self.gcps or self.rpcs) or not len(pixels):
            return np.column_stack(self.transform @ tuple(pixels.T))
        with self._transformer() as transformer:
            return np.column_stack(transformer.xy(pixels[:, 1], pixels[:, 0], self._heights(pixels), offset="ul"))

    def to_pixels(self, points: Points) -> Points:
        if not (self.gcps or self.rpcs) or not len(points):
            return np.column_stack(~self.transform @ tuple(points.T))
        with self._transformer() as transformer:
            return np.column_stack(transformer.rowcol(*points.T, self._heights(points), op=float)[::-1])

    def _transformer(self) -> GCPTransformer | RPCTransformer:
        return GCPTransformer(list(self.gcps)) if self.gcps else RPCTransformer(self.rpcs)

    def _heights(self, points: Points) -> NDArray[np.float64]:
        return np.full(len(points), self.rpcs.height_off if self.rpcs else 0.0)

    def ground_steps(self, pixels: Points) -> NDArray[np.float64]:
        """[points, 2, 3]: one step along a row, and one down a column, as vectors in metres."""
        points = self.to_map((pixels[:, None] + [[0, 0], [1, 0], [0, 1]]).reshape(-1, 2))
        on_map = _steps(np.pad(points, ((0, 0), (0, 1)))) * (self.crs.units_factor[1] if self.crs else 1)
        crs = self.crs
        # A world file names no unit.
        if crs is None and self.has_tiny_pixels and (np.abs(points) <= (360, 90)).all():
            crs = LONGITUDE_LATITUDE
        if crs is None or not (crs.is_geographic or crs.is_projected):
            return on_map
        try:
            true = _steps(np.column_stack(rasterio.warp.transform(crs, EARTH_CENTRED, *points.T, 0 * points[:, 0])))
        except GdalError:
            return on_map * np.nan
        # In a system made for measuring, such as UTM, users expect that system's own metres.
        faithful = np.allclose(np.linalg.norm(true, axis=2), np.linalg.norm(on_map, axis=2), rtol=0.003, atol=0)
        return on_map if faithful else true

    def pixel_size_m(self) -> tuple[float, float] | None:
        """A pixel's height and width on the ground at the centre, or None with no georeference."""
        if not self.has_pixel_size:
            return None
        width, height = np.linalg.norm(self.ground_steps(np.array([[self.width / 2, self.height / 2]]))[0], axis=1)
        if not 0 < width * height < math.inf:
            raise InputError("The raster's coordinates do not fit its coordinate system. Assign it the right one.")
        return float(height), float(width)


def _steps(corners: NDArray[np.float64]) -> NDArray[np.float64]:
    corners = corners.reshape(-1, 3, 3)
    return corners[:, 1:] - corners[:, :1]
