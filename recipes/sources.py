"""The training imagery, in groups that are sampled and labelled alike."""

import csv
import functools
import math
from collections import defaultdict
from dataclasses import dataclass
from fnmatch import fnmatch
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from engine.rasters.imagery import Imagery

CLASSES = ("building", "road", "low vegetation", "water", "bare", "tree", "paved")
COLOURS = ("#c4281b", "#5f6368", "#a3d977", "#419bdf", "#dfcfa5", "#2e7d32", "#b9b4c7")

GROUPS = {
    "roofs": (
        "world-landcover/*/christchurch_* world-landcover/*/inria_* world-landcover/*/*_roofs.* "
        "mixed-landcover/*/christchurch_* mixed-landcover/*/austin_*"
    ),
    "towns": " ".join(
        f"world-landcover/*/{place}_*" for place in ("banepa", "kampala", "nairobi", "nepal", "philippines", "zanzibar")
    ),
    "traced": "world-landcover/*/france_* world-landcover/*/japan_* world-landcover/*/mashiki_*",
    "vegas": "world-landcover/*/vegas_*",
    "shanghai": "world-landcover/*/shanghai_*",
    "massachusetts-roofs": "massachusetts-landcover/*/*_buildings.*",
    "massachusetts": "massachusetts-landcover/*",
    "dubai": "dubai-landcover/*",
    "usa": "mixed-landcover/* world-unlabelled/*/usa_*",
    "drone": "world-unlabelled/*",
    "more-roads": "massachusetts-roads/*",
}
"""An image is in the first group that has a pattern for it."""
PIXEL_SIZES = {"dubai-landcover": 1.0, "massachusetts-landcover": 1.0, "mixed-landcover": 0.6}
"""For images with no georeference."""
CREDITS = (
    "Massachusetts: V. Mnih, 2013; imagery by MassGIS (public domain); labels by OpenStreetMap contributors (ODbL)",
    "Dubai: Humans in the Loop, the Mohammed Bin Rashid Space Centre and the Roia Foundation (CC0)",
    "California: USDA NAIP, from Ventura et al., 2024 (CC BY 4.0)",
    "France: IGN, FLAIR #1, Garioud et al., 2022 (Licence Ouverte 2.0)",
    "Other US states: USGS, from UC Merced Land Use, Yang and Newsam, 2010 (public domain)",
    "Christchurch: WHU Building Dataset, Ji, Wei and Lu, 2019; imagery by LINZ (CC BY 4.0, as a third party reports)",
    "Inria Aerial Image Labeling, Maggiori et al., 2017 (public domain)",
    "OpenAerialMap contributors, through HOT's fAIr samples (CC BY 4.0); roofs by OpenStreetMap contributors (ODbL)",
    "SpaceNet, Van Etten et al., 2018; imagery by Maxar (CC BY-SA 4.0)",
    "Geospatial Information Authority of Japan, 2022 (Public Data License 1.0)",
    "Namie Town; CrisisMappers Japan, DRONEBIRD (CC BY 4.0)",
    "All other labels are model-labelled, or belong to drawn scenes",
    "Pretrained: DINOv2 and SAM 2.1 by Meta AI, and MobileNetV4 from timm (Apache-2.0)",
)


@dataclass(frozen=True)
class Square:
    rows: slice
    columns: slice
    index: int
    """In `CLASSES`."""


@dataclass(frozen=True)
class Source:
    data: Path
    image: Path
    group: str

    @property
    def dataset(self) -> str:
        return self.image.relative_to(self.data).parts[0]

    @property
    def name(self) -> str:
        return f"{self.dataset.partition('-')[0]}_{self.image.stem}"

    @property
    def label(self) -> Path | None:
        return next((self.image.parents[1] / "labels").glob(f"{self.image.stem}.*"), None)

    @property
    def squares(self) -> list[Square]:
        return _squares(self.data)[self.image]

    def read(self) -> tuple[NDArray[np.uint8], NDArray[np.bool_], float]:
        """Pixels, where they are real, and their size in metres."""
        with Imagery(str(self.image)) as imagery:
            patch, size = imagery.read(), imagery.pixel_size_m()
        return patch.pixels, patch.valid, math.sqrt(math.prod(size)) if size else PIXEL_SIZES[self.dataset]


def sources(data: Path) -> list[Source]:
    """Training and unlabelled images only: nothing from val or abroad."""
    images = sorted([*data.glob("*/train/images/*"), *data.glob("world-unlabelled/images/*")])
    twins = {image.name for image in images if image.is_relative_to(data / "massachusetts-landcover")}
    found = []
    for image in images:
        name = image.relative_to(data).as_posix()
        group = next(group for group, like in GROUPS.items() if any(fnmatch(name, each) for each in like.split()))
        if group != "more-roads" or image.name not in twins:
            found.append(Source(data, image, group))
    return found


@functools.cache
def _squares(data: Path) -> dict[Path, list[Square]]:
    squares = defaultdict(list)
    with (data / "points-train.csv").open(encoding="utf-8") as lines:
        for each in csv.DictReader(lines):
            half = int(each["half_side"])
            rows, columns = (slice(max(int(each[at]) - half, 0), int(each[at]) + half + 1) for at in ("row", "column"))
            squares[data / each["image"]].append(Square(rows, columns, CLASSES.index(each["class"])))
    return squares
