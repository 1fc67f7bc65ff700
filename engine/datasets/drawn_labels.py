"""A user's vector labels, as polygons with class values on each of their rasters."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import shapely
from numpy.typing import NDArray

from engine import defaults
from engine.datasets.drawn_classes import DrawnClasses, added_classes, are_roads, only_drawn_classes, road_classes
from engine.datasets.holdout import SceneLabels, hold_out
from engine.errors import DatasetError
from engine.models.card import MapClass, ModelCard
from engine.rasters.area import read_area
from engine.rasters.features import Burner, Features, as_surfaces, buffered, frame_of, read_features
from engine.rasters.imagery import Imagery
from engine.rasters.placing import Geometries, clipped

CORRIDOR_M = 25
"""With no area, the ground this near a road line is taken to have no other road."""
AREA_BLOCKS = 20
"""An area of roads is held out in about this many blocks."""


@dataclass(frozen=True)
class VectorLabels:
    source: str
    field: str | None
    width_m: float = defaults.ROAD_WIDTH
    area: str | None = None
    only_drawn: bool = False
    classes: Sequence[MapClass] = ()
    """Names and colours by value, where the user chose them."""


@dataclass(frozen=True)
class Scene:
    imagery: Imagery
    pixel_size_m: tuple[float, float]
    polygons: Geometries
    """In pixel coordinates."""
    values: NDArray[np.uint8]
    roads: Burner | None = None
    """For road lines. The polygons then say only where the roads are known."""


@dataclass(frozen=True)
class Drawn:
    scenes: list[Scene]
    """Only those with labels."""
    classes: DrawnClasses

    @property
    def has_road_lines(self) -> bool:
        return any(scene.roads for scene in self.scenes)

    def held_out(self) -> list[SceneLabels]:
        shapes, values = [each.polygons for each in self.scenes], [each.values for each in self.scenes]
        return hold_out(shapes, values, AREA_BLOCKS) if self.has_road_lines else hold_out(shapes, values)


def read_labels(given: VectorLabels, images: Sequence[Imagery], card: ModelCard) -> Drawn:
    """`card` is the starting model's."""
    roads = card.task == "roads"
    found = [(imagery, _labels_on(imagery, given, roads)) for imagery in images]
    found = [(imagery, features) for imagery, features in found if len(features.geometries)]
    labels = [label for _, features in found for label in _labels(features)]
    if roads:
        are_polygons = all(len(each.of_dimension(2).geometries) == len(each.geometries) for _, each in found)
        classes = road_classes(labels if are_polygons and not given.area else ())
    elif given.only_drawn and labels:
        classes = only_drawn_classes(labels, card)
    else:
        classes = added_classes(labels, card, given.classes)

    scenes = []
    for imagery, features in found:
        size, frame = imagery.pixel_size_m() or (card.pixel_size_m[1],) * 2, frame_of(imagery.grid)
        if classes.values:
            values = np.array([classes.values[label] for label in _labels(features)], np.uint8)
            scenes.append(Scene(imagery, size, clipped(features.geometries, frame), values))
            continue
        features = features if features.labels is None else features.where(np.array(are_roads(_labels(features))))
        if given.area:
            area = read_area(given.area, imagery.grid)
        else:
            area = shapely.union_all(buffered(features.geometries, CORRIDOR_M, size)) & frame
        surfaces = as_surfaces(features.geometries, given.width_m, size)
        burner = Burner(surfaces, np.ones(len(surfaces), np.uint8), 0)
        scenes += [Scene(imagery, size, np.array([area]), np.zeros(1, np.uint8), burner)] * (area.area > 0)
    return Drawn(scenes, classes)


def _labels_on(imagery: Imagery, given: VectorLabels, roads: bool) -> Features:
    features = read_features(given.source, imagery.grid, given.field)
    if 0 <= features.dimension < (1 if roads else 2):
        raise DatasetError(f"{given.source} has no {'lines' if roads else 'polygons'}. Choose another layer of labels.")
    if not roads and features.labels is None:
        raise DatasetError(f"Name the field that holds each polygon's class: one of {features.field_names}.")
    wanted = shapely.intersects(features.geometries, frame_of(imagery.grid))
    wanted &= shapely.get_dimensions(features.geometries) >= (1 if roads else 2)
    # Among strokes, a polygon with no class says nothing.
    if features.labels is not None and (not roads or road_classes(set(_labels(features)) - {""}).values):
        wanted &= features.labels != ""
    return features.where(wanted)


def _labels(features: Features) -> list[str]:
    return [] if features.labels is None else features.labels.tolist()
