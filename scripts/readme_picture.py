"""Draw the README's picture: the project's own drawn scene, mapped by the default models or by a named tier."""

import sys
import tempfile
from contextlib import closing
from pathlib import Path

import landgraph
import numpy as np
import pyogrio.raw
import rasterio
import shapely
from numpy.typing import NDArray
from PIL import Image, ImageDraw

from engine.drawn_scene import draw_scene
from engine.rasters.saved_map import SavedMap
from engine.reports.pictures import overlay, sheet

OUT = Path(__file__).parents[1] / "docs" / "result.jpg"
SIDE, OVERSAMPLING = 448, 4
LINES = {"buildings": ("#ff5a4d", 5), "centrelines": ("#ffd23f", 9)}
"""Each layer's colour and width."""


def with_lines(pixels: NDArray[np.uint8], vectors: Path, to_pixels: rasterio.Affine) -> NDArray[np.uint8]:
    picture = Image.fromarray((pixels * 0.8).astype(np.uint8).transpose(1, 2, 0)).resize((SIDE * OVERSAMPLING,) * 2)
    pen, to_picture = ImageDraw.Draw(picture), rasterio.Affine.scale(OVERSAMPLING) @ to_pixels
    for layer, (colour, width) in LINES.items():
        for shape in shapely.from_wkb(pyogrio.raw.read(vectors, layer)[2]):
            points = [to_picture @ point for point in getattr(shape, "exterior", shape).coords]
            pen.line(points, colour, width, "curve")
    return np.asarray(picture.reduce(OVERSAMPLING)).transpose(2, 0, 1)


def main(folder: Path, model: str = "shipped") -> None:
    scene, vectors = folder / "scene.tif", folder / "layers.gpkg"
    draw_scene(scene, SIDE)
    cover = landgraph.predict("landcover", scene, out=folder / "cover.tif", vectors=vectors, model=model)
    roads = landgraph.predict("roads", scene, out=folder / "roads.tif", vectors=vectors, model=model)
    with rasterio.open(scene) as image, closing(SavedMap(cover.out)) as saved:
        pixels = image.read()
        classes = overlay(pixels, saved.read(saved.grid.window), saved.classes)
        pictures = [pixels, classes, with_lines(pixels, vectors, ~image.transform)]
    sheet(("A drawn scene", "Land cover", "Building footprints and road network"), [pictures]).save(
        OUT, quality=88, subsampling=0
    )
    print(f"Wrote {OUT}, with {cover.model} and {roads.model}.")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch), *sys.argv[1:])
