"""A map against a reference raster, polygons, points or road lines."""

from collections.abc import Callable
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import shapely
from numpy.typing import NDArray
from rasterio.windows import Window

from engine.errors import InputError, RasterOpenError, without_secrets
from engine.evaluation.references import Matcher, RasterReference
from engine.files import check_outputs, check_suffix, staged
from engine.metrics.counts import Scores, confusion_matrix, score
from engine.metrics.networks import NetworkScores, score_network, segments
from engine.models.card import ROAD_CLASSES, MapClass
from engine.progress import Progress, Stage
from engine.rasters.cache import block_cache
from engine.rasters.features import Burner, Features, buffered, frame_of, is_vector, read_features
from engine.rasters.options import ReadOptions
from engine.rasters.result import NODATA, Legend, ResultWriter
from engine.rasters.road_map import RoadMap
from engine.rasters.saved_map import SavedMap
from engine.rasters.source import files_of
from engine.reports.pages import write_page
from engine.vectors.settings import VectorSettings

AGREES = MapClass(0, "agrees", "#000000")
COVER_LEGEND = Legend("disagreement", (AGREES, MapClass(1, "disagrees", "#ff00ff")), clear_zero=True)
ROAD_LEGEND = Legend(
    "disagreement",
    (AGREES, MapClass(1, "missed road", "#ff00ff"), MapClass(2, "false road", "#00c8ff")),
    clear_zero=True,
)
POINT_RADIUS_M = 5
"""A wrong point is drawn this large, so that it can be seen."""

NO_OVERLAP = "The reference covers none of the map's data. Check both, and their coordinate systems."


@dataclass(frozen=True)
class Comparison:
    result: str
    reference: str
    field: str | None = None
    width_m: float = 7.0
    skip_unmatched: bool = False
    report: Path | None = None
    disagreement: Path | None = None
    reading: ReadOptions | None = None
    reference_reading: ReadOptions | None = None


@dataclass(frozen=True)
class Assessment:
    scores: Scores
    names: list[str]
    """Of the confusion matrix's rows and columns."""
    unit: str
    left_out: list[str]
    matched_by_value: list[str]
    network: NetworkScores | None


@dataclass(frozen=True)
class _Truth:
    """A reference, made ready. `compare` gives a window's counts, and its marks for the disagreement layer."""

    compare: Callable[[Window], tuple[NDArray[np.int64] | int, NDArray[np.uint8]]]
    counts: NDArray[np.int64] | int = 0
    """Of points, which are counted all at once."""
    unit: str = "pixels"


def assess(job: Comparison, progress: Progress) -> Assessment:
    with ExitStack() as stack:
        result = stack.enter_context(closing(SavedMap(job.result, job.reading)))
        stack.enter_context(block_cache(result.dataset, 2048))
        features = read_features(job.reference, result.grid, job.field) if is_vector(job.reference) else None
        if features and not shapely.intersects(features.geometries, frame_of(result.grid)).any():
            raise InputError(NO_OVERLAP)
        lines = features if features and features.dimension == 1 else None
        matcher = Matcher(ROAD_CLASSES if lines else _classes_of(result))
        if roads := matcher.classes == ROAD_CLASSES:
            result = stack.enter_context(closing(RoadMap(job.result, job.reading)))
        if features:
            _check_outputs(job, result, None)
            truth = _from_features(features, job, matcher, result)
        else:
            raster = stack.enter_context(closing(_open_reference(job, RoadMap if roads else SavedMap)))
            _check_outputs(job, result, raster)
            truth = _by_pixel(RasterReference(raster, result.grid, matcher).read, result)

        writer = None
        if job.disagreement:
            scratch, legend = stack.enter_context(staged(job.disagreement)), ROAD_LEGEND if roads else COVER_LEGEND
            writer = stack.enter_context(closing(ResultWriter(scratch, job.disagreement, result.grid, legend, {})))
        counts, windows = np.zeros((256, 256), np.int64) + truth.counts, list(result.windows())
        for number, window in enumerate(windows, 1):
            more, marks = truth.compare(window)
            counts += more
            if writer:
                writer.write(window, marks)
            progress.advance(number / len(windows) / (2 if lines else 1))

        outcome = Assessment(
            scores=_score(counts, matcher, job),
            names=[each.name for each in matcher.classes],
            unit=truth.unit,
            left_out=sorted(matcher.unmatched),
            matched_by_value=sorted(matcher.by_value),
            network=_score_lines(lines, result, Stage(progress, 0.5, 1))
            if lines and isinstance(result, RoadMap)
            else None,
        )
        if writer:
            writer.finish()
        if job.report:
            name = Path(without_secrets(job.result)).name
            write_page("accuracy.html", job.report, result=name, width=job.width_m, **vars(outcome))
    return outcome


def _open_reference(job: Comparison, kind: type[SavedMap]) -> SavedMap:
    try:
        return kind(job.reference, job.reference_reading)
    except RasterOpenError as error:
        raise InputError(
            f"{job.reference} is neither a raster nor a vector layer that can be read. Check it."
        ) from error


def _check_outputs(job: Comparison, result: SavedMap, raster: SavedMap | None) -> None:
    if job.disagreement:
        check_suffix(job.disagreement, "a GeoTIFF", ".tif", ".tiff")
    if job.report:
        check_suffix(job.report, "a web page", ".html", ".htm")
    inputs = [*files_of(result.dataset), *(files_of(raster.dataset) if raster else ())]
    check_outputs([path for path in (job.report, job.disagreement) if path], inputs)


def _classes_of(result: SavedMap) -> tuple[MapClass, ...]:
    """A map that names no classes has its values for names, and is of roads if it is a mask."""
    if result.dataset.descriptions[0] == "road probability":
        return ROAD_CLASSES
    if named := result.classes:
        return tuple(named)
    present: set[float] = set()
    for window in result.windows():
        values, valid = result.read_values(window)
        present.update(np.unique(values[valid])[:300].tolist())
    if present <= {0, 1} or present <= {0, 255}:
        return ROAD_CLASSES
    if result.is_colour_picture() or result.dataset.units[0] == "percent" or not present <= set(range(256)):
        raise InputError(f"{result.dataset.name} is not a map of classes from 0 to 254. Choose a result raster.")
    return tuple(MapClass(int(value), f"{value:g}", "#808080") for value in sorted(present - {NODATA}))


def _truth_of(features: Features, matcher: Matcher) -> NDArray[np.uint8]:
    if features.labels is not None:
        return matcher.values_of(features.labels)
    if matcher.classes != ROAD_CLASSES:
        raise InputError(f"Name the field of the reference that holds its classes: one of {features.field_names}.")
    return np.ones(len(features.geometries), np.uint8)


def _from_features(features: Features, job: Comparison, matcher: Matcher, result: SavedMap) -> _Truth:
    if features.dimension == 1:
        surfaces = buffered(features.geometries, job.width_m / 2, result.pixel_size_m)
        return _by_pixel(Burner(surfaces, np.ones(len(surfaces), np.uint8), 0).read, result)
    truth = _truth_of(features, matcher)
    if features.dimension == 2:
        # Road polygons with no classes show every road. Polygons with classes say nothing of what lies between.
        between = 0 if features.labels is None else NODATA
        return _by_pixel(Burner.small_on_top(features.geometries, truth, between).read, result)
    found = result.sample(shapely.get_coordinates(features.geometries), result.read_classes)
    marks = _disagreement(truth, found, isinstance(result, RoadMap))
    wrong_last = np.argsort(marks, kind="stable")[: (marks != NODATA).sum()]
    discs = buffered(features.geometries[wrong_last], POINT_RADIUS_M, result.pixel_size_m)
    spots = Burner(discs, marks[wrong_last], NODATA)
    return _Truth(lambda window: (0, spots.read(window)), confusion_matrix(truth, found), "points")


def _by_pixel(read_truth: Callable[[Window], NDArray[np.uint8]], result: SavedMap) -> _Truth:
    def compare(window: Window) -> tuple[NDArray[np.int64], NDArray[np.uint8]]:
        truth, found = read_truth(window), result.read_classes(window)
        return confusion_matrix(truth, found), _disagreement(truth, found, isinstance(result, RoadMap))

    return _Truth(compare)


def _disagreement(truth: NDArray[np.uint8], found: NDArray[np.uint8], roads: bool) -> NDArray[np.uint8]:
    marks = (truth != found).astype(np.uint8)
    if roads:
        marks += found > truth
    marks[(truth == NODATA) | (found == NODATA)] = NODATA
    return marks


def _score(counts: NDArray[np.int64], matcher: Matcher, job: Comparison) -> Scores:
    values, names = [each.value for each in matcher.classes], [each.name for each in matcher.classes]
    if matcher.unmatched and not job.skip_unmatched:
        known = ", ".join(f"{each.value} {each.name}" for each in matcher.classes)
        raise InputError(
            f"The reference has classes that the map lacks: {', '.join(sorted(matcher.unmatched)[:20])}. "
            f"The map has: {known}. Rename them, or choose to skip unmatched classes."
        )
    scores = score(counts[np.ix_(values, values)], np.eye(len(values), dtype=bool), names)
    if not scores.classes:
        raise InputError(NO_OVERLAP)
    return scores


def _score_lines(features: Features, result: RoadMap, progress: Progress) -> NetworkScores:
    from engine.vectors.roads.centrelines import build_network, in_metres  # slow to import, and only lines need it

    # The grid joins a side road that was snapped onto another, but lies a rounding error off it.
    noded = shapely.union_all(features.geometries & frame_of(result.grid), grid_size=0.3)
    pieces = segments(shapely.get_parts(shapely.segmentize(noded, 8)))
    pieces = pieces[result.sample(shapely.get_coordinates(shapely.centroid(pieces))) != NODATA]
    truth = shapely.get_parts(shapely.line_merge(shapely.multilinestrings(pieces)))
    found = build_network(result, VectorSettings(), progress).lines
    return score_network(in_metres(truth, result), in_metres(found, result))
