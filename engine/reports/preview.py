"""A raster and its maps, side by side in one small picture."""

from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

import numpy as np

from engine.files import staged
from engine.inference.tile_reader import read_tile
from engine.inference.tiles import Tile
from engine.rasters.imagery import Imagery
from engine.rasters.saved_map import SavedMap
from engine.reports.pictures import overlay, sheet

SIDE = 800


def write_preview(image: str, maps: Sequence[Path], captions: Sequence[str], out: Path) -> None:
    with Imagery(image) as imagery:
        sides = (imagery.grid.height, imagery.grid.width)
        whole = Tile.of(imagery.grid.window, tuple(max(1, side * SIDE // max(sides)) for side in sides))
        pixels = read_tile(imagery, whole, np.full(3, 255, np.uint8)).pixels
    pictures = [pixels]
    for path in maps:
        with closing(SavedMap(path)) as saved:
            pictures.append(overlay(pixels, saved.read(saved.grid.window, pixels.shape[1:]), saved.classes))
    with staged(out) as scratch:
        sheet(captions, [pictures]).save(scratch)
