"""Maps as pictures."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFont

from engine.models.card import ROAD_CLASSES, MapClass

GUTTER, CAPTION = 8, 28


def overlay(pixels: NDArray[np.uint8], values: NDArray[np.uint8], classes: Sequence[MapClass]) -> NDArray[np.uint8]:
    """[3, height, width]: the classes' colours over the image. Other values, and a road map's background, are clear."""
    colours, opacity = np.zeros((3, 256)), np.zeros(256)
    for each in classes:
        colours[:, each.value], opacity[each.value] = each.rgb, 0.75 * (each != ROAD_CLASSES[0])
    return (pixels[:3] * (1 - opacity[values]) + colours[:, values] * opacity[values]).astype(np.uint8)


def sheet(captions: Sequence[str], rows: Sequence[Sequence[NDArray[np.uint8]]]) -> Image.Image:
    """Pictures in a table, with a caption over each column."""
    height, width = (max(each.shape[axis] for row in rows for each in row) + GUTTER for axis in (1, 2))
    width = max(width, 160)
    page = Image.new("RGB", (len(captions) * width + GUTTER, len(rows) * height + CAPTION), "white")
    for column, caption in enumerate(captions):
        left = GUTTER + column * width
        ImageDraw.Draw(page).text((left, 5), caption, "black", ImageFont.load_default(16))
        for number, row in enumerate(rows):
            page.paste(Image.fromarray(row[column][:3].transpose(1, 2, 0)), (left, CAPTION + number * height))
    return page
