"""What is known of one date, and reading it onto the grid on which two dates are compared."""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import shapely
from affine import Affine
from numpy.typing import NDArray
from PIL import Image
from rasterio.windows import Window, intersect

from engine.inference.tile_reader import read_tile
from engine.inference.tiles import Tile
from engine.rasters.class_map import ClassMap
from engine.rasters.grid import Grid, Points
from engine.rasters.imagery import Imagery
from engine.rasters.overlay import pixels_in
from engine.rasters.result import ASSUMED_TAG, GRID_TAG, NODATA, PIXEL_SIZE_TAG
from engine.rasters.saved_map import SavedMap
from engine.vectors.measures import pixel_areas_m2

INHERITED_TAGS = ("LANDGRAPH_MODEL", PIXEL_SIZE_TAG, GRID_TAG, ASSUMED_TAG)
FINEST_METRES = 0.5
"""Finer pixels show no more of what changed, and two dates never agree so closely."""


@dataclass(frozen=True)
class Date:
    grid: Grid
    """Of the image or map that was given."""
    window: Window
    """The part of it that `cover` and `confidence` show."""
    cover: ClassMap
    confidence: SavedMap | None = None
    imagery: Imagery | None = None

    @property
    def tags(self) -> dict[str, str]:
        """What a result made from its map inherits: the model's name, and a pixel size that the grid does not give."""
        return {name: text for name, text in self.cover.dataset.tags().items() if name in INHERITED_TAGS}


@dataclass(frozen=True)
class View:
    """A window of one date, on the cells of the comparison."""

    classes: NDArray[np.uint8]

    def moved(self, shift: tuple[int, int]) -> Self:
        """What wraps round falls in the window's margin, which is not kept."""
        return replace(self, **{name: np.roll(values, shift, (-2, -1)) for name, values in vars(self).items()})


@dataclass(frozen=True)
class ImageView(View):
    confidence: NDArray[np.uint8]
    colours: NDArray[np.uint8]
    """[3, height, width]"""


@dataclass(frozen=True)
class Cells:
    """The later date's grid, made as coarse as the comparison can use."""

    after: Date
    window: Window
    """The part of that grid which the cells cover."""
    height: int
    width: int
    resolution_m: float
    """The coarser date's."""

    @staticmethod
    def for_dates(before: Date, after: Date, window: Window) -> "Cells":
        resolution = max(FINEST_METRES, *(math.sqrt(math.prod(date.cover.pixel_size_m)) for date in (before, after)))
        down, across = (max(1, int(resolution / side + 0.01)) for side in after.cover.pixel_size_m)
        return Cells(after, window, math.ceil(window.height / down), math.ceil(window.width / across), resolution)

    @property
    def grid(self) -> Grid:
        return Grid(self.height, self.width, None, Affine.identity())

    @property
    def pixels(self) -> NDArray[np.float64]:
        """A cell's width and height in pixels."""
        return np.array([self.window.width / self.width, self.window.height / self.height])

    @property
    def size_m(self) -> float:
        return math.sqrt(math.prod(self.after.cover.pixel_size_m) * self.pixels.prod())

    def to_pixels(self, cells: Points) -> Points:
        return cells * self.pixels + self.window.flatten()[:2]

    def in_pixels(self, window: Window) -> Window:
        return Window(*self.to_pixels(np.array(window.flatten()[:2])), *(window.flatten()[2:] * self.pixels))

    def area_m2(self, window: Window) -> float:
        """Of one cell, in the middle of the window."""
        middle = self.to_pixels(np.array([np.mean(window.toranges()[::-1], axis=1)])) - self.after.window.flatten()[:2]
        return float(pixel_areas_m2(shapely.points(middle), self.after.cover)[0] * self.pixels.prod())

    def read(self, date: Date, window: Window) -> View:
        """The window may reach past the date's edges, where it has no data."""
        to_date, shape = self._placement(date, window), (window.height, window.width)
        corners = np.column_stack(to_date @ (np.array([0, 0, 1, 1]) * shape[1], np.array([0, 1, 0, 1]) * shape[0]))
        if not np.isfinite(corners).all():
            return View(np.full(shape, NODATA, np.uint8))
        low, high = np.floor(corners.min(0).round(3)).astype(int), np.ceil(corners.max(0).round(3)).astype(int)
        wanted = Window(*low.tolist(), *(high - low).tolist())
        if not intersect(wanted, date.window):
            return View(np.full(shape, NODATA, np.uint8))
        source = wanted.intersection(date.window)
        # Fine pixels are reduced as they are read, which bounds memory and keeps colours from aliasing.
        reduction = max(1, math.sqrt(abs(to_date.determinant)))
        size = (math.ceil(source.height / reduction - 0.01) or 1, math.ceil(source.width / reduction - 0.01) or 1)
        to_source = Affine.translation(-source.col_off, -source.row_off) @ to_date
        to_read = Affine.scale(size[1] / source.width, size[0] / source.height) @ to_source

        def placed(values: NDArray, method: Image.Resampling = Image.Resampling.NEAREST) -> NDArray[np.uint8]:
            picture = Image.fromarray(values)
            return np.asarray(picture.transform(shape[::-1], Image.Transform.AFFINE, to_read[:6], method, 1, NODATA))

        in_map = Window(
            source.col_off - date.window.col_off, source.row_off - date.window.row_off, *source.flatten()[2:]
        )
        classes = placed(date.cover.read(in_map, size))
        if date.confidence is None or date.imagery is None:
            return View(classes)
        bands = read_tile(date.imagery, Tile.of(source, size), np.full(len(date.imagery.bands), 128, np.uint8)).pixels
        colours = np.stack([placed(band, Image.Resampling.BILINEAR) for band in bands[:3]])
        return ImageView(classes, placed(date.confidence.read(in_map, size)), colours)

    def _placement(self, date: Date, window: Window) -> Affine:
        """From the window's cells to the date's pixels. Over one window, any projection is as good as straight."""
        cells = np.array([[0, 0], [1, 0], [0, 1], [1, 1], [0.5, 0.5]]) * window.flatten()[2:]
        pixels = self.to_pixels(cells + window.flatten()[:2])
        if date is not self.after:
            pixels = pixels_in(date.grid, self.after.grid, pixels)
        fit = np.linalg.pinv(np.column_stack([cells, np.ones(len(cells))])) @ pixels
        return Affine(*fit.T.ravel().round(9).tolist())
