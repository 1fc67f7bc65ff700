"""A map against a reference raster, polygons, points or road lines."""

from collections.abc import Callable
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import shapely
from numpy.typing import NDArray
from rasterio.windows import Window

from engine.errors import InputError, RasterOpenError, without_secrets
from engine.evaluation.areas import estimate_from_points
from engine.evaluation.buildings import among, count_buildings, patches_of, where_labelled
from engine.evaluation.matching import Matcher
from engine.evaluation.references import RasterReference
from engine.files import check_outputs, check_suffix, staged
from engine.metrics.area_estimates import AreaEstimates
from engine.metrics.buildings import BuildingCount
from engine.metrics.counts import Scores, confusion_matrix
from engine.metrics.networks import NetworkScores, score_network, segments
from engine.models.broad_classes import HIGHWAYS
from engine.models.card import ROAD_CLASSES, ROAD_NAMES, MapClass, name_key
from engine.progress import Progress, Stage
from engine.rasters.cache import block_cache
from engine.rasters.class_map import unnamed_classes
from engine.rasters.features import Burner, Features, as_surfaces, buffered, frame_of, read_features
from engine.rasters.options import ReadOptions
from engine.rasters.result import NODATA, Legend, ResultWriter
from engine.rasters.road_map import GRADED_LEVELS, RoadMap
from engine.rasters.saved_map import SavedMap
from engine.rasters.source import files_of
from engine.rasters.vector_layer import is_vector
from engine.reports.pages import write_page
from engine.vectors import sampling
from engine.vectors.footprints.roof_map import ROOF_CLASSES, RoofMap, building_class, opened_confidence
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
    buildings: bool = False
    """The reference has no classes, and shows every building."""
    confidence: str | None = None


@dataclass(frozen=True)
class Assessment:
    scores: Scores
    names: list[str]
    """Of the confusion matrix's rows and columns."""
    unit: str
    left_out: list[str]
    matched_by_value: list[str]
    network: NetworkScores | None
    buildings: BuildingCount | None
    """If the reference has buildings, as polygons or pixels."""
    area_weighted: AreaEstimates | None
    """If the reference is points."""
    unlabelled_points: int


@dataclass(frozen=True)
class _Truth:
    """A reference, made ready. `compare` gives a window's counts, and its marks for the disagreement layer."""

    compare: Callable[[Window], tuple[NDArray[np.int64] | int, NDArray[np.uint8]]]
    counts: NDArray[np.int64] | int = 0
    """Of points, which are counted all at once."""
    unit: str = "pixels"
    read: Callable[[Window], NDArray[np.uint8]] | None = None
    """The reference's classes, unless it is points."""


def assess(job: Comparison, progress: Progress) -> Assessment:
    with ExitStack() as stack:
        result = stack.enter_context(closing(SavedMap(job.result, job.reading)))
        stack.enter_context(block_cache(result.dataset, 2048))
        features = _read_reference(job, result) if is_vector(job.reference) else None
        if job.buildings:
            matcher = Matcher(ROOF_CLASSES, used={each.value: each.name for each in ROOF_CLASSES})
            result = stack.enter_context(closing(RoofMap(job.result, options=job.reading)))
        else:
            matcher = Matcher(ROAD_CLASSES if features and _is_of_roads(features, result) else _classes_of(result))
        if roads := matcher.classes == ROAD_CLASSES:
            result = stack.enter_context(closing(RoadMap(job.result, job.reading)))
        lines = _road_lines(features, matcher) if features and roads else None
        if features:
            _check_outputs(job, result, None)
            truth = _from_features(features, job, matcher, result)
            reference: Features | RasterReference = features
        else:
            raster = stack.enter_context(closing(_open_reference(job, type(result))))
            _check_outputs(job, result, raster)
            reference = RasterReference(raster, result.grid, matcher)
            truth = _by_pixel(reference.read, result, matcher)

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
            progress.advance(number / len(windows) / 2)

        scores, rest = _score(counts, matcher, job), Stage(progress, 0.5, 1)
        points = features if features and truth.unit == "points" else None
        outcome = Assessment(
            scores=scores,
            names=scores.names,
            unit=truth.unit,
            left_out=sorted(matcher.unmatched),
            matched_by_value=sorted(matcher.by_value),
            network=_score_lines(lines, result, rest) if lines and isinstance(result, RoadMap) else None,
            buildings=_count_buildings(reference, truth, matcher, job, rest),
            area_weighted=estimate_from_points(counts, matcher, result, rest) if points else None,
            unlabelled_points=int((points.labels == "").sum()) if points and points.labels is not None else 0,
        )
        progress.advance(1)
        if writer:
            writer.finish()
        if job.report:
            name = Path(without_secrets(job.result)).name
            write_page("accuracy.html", job.report, result=name, width=job.width_m, **vars(outcome))
    return outcome


def _read_reference(job: Comparison, result: SavedMap) -> Features:
    features = read_features(job.reference, result.grid, job.field, (job.reference_reading or ReadOptions()).crs)
    if not shapely.intersects(features.geometries, frame_of(result.grid)).any():
        unplaced = f"{job.result} has no georeference, so {job.reference} cannot be placed on it. Georeference it."
        raise InputError(NO_OVERLAP if result.grid.is_placed else unplaced)
    if job.buildings:
        if features.dimension != 2:
            raise InputError(f"{job.reference} has no polygons. Choose the outlines of buildings, or a mask of them.")
        return replace(features.of_dimension(2), labels=None)
    if features.labels is None:
        # The points that `sample` draws have their classes here.
        is_sample = features.dimension == 0 and sampling.FIELD in features.field_names.split(", ")
        return _read_reference(replace(job, field=sampling.FIELD), result) if is_sample else features
    if not np.char.str_len(features.labels).any():
        raise InputError(f"Nothing in the reference has a class yet. Fill in its field '{job.field}' first.")
    own = {name_key(each.name) for each in result.classes}
    highways = [
        key for key in set(features.labels.tolist()) if HIGHWAYS.fullmatch(name_key(key)) and name_key(key) not in own
    ]
    is_road = np.isin(features.labels, highways) & (shapely.get_dimensions(features.geometries) == 1)
    return replace(features, labels=np.where(is_road, "road", features.labels))


def _is_of_roads(features: Features, result: SavedMap) -> bool:
    """Lines that name none of a map's other classes are scored against its roads alone, as a network."""
    lines = features.of_dimension(1)
    if not len(lines.geometries):
        return False
    if features.labels is None:
        return len(lines.geometries) >= len(features.of_dimension(2).geometries)
    if not result.classes:  # it may be probabilities
        return bool(ROAD_NAMES & set(map(name_key, set(features.labels.tolist()))))
    trial = Matcher(result.classes)
    trial.values_of(features.labels)
    return set(map(name_key, trial.used.values())) <= ROAD_NAMES | {"background"}


def _road_lines(features: Features, matcher: Matcher) -> Features | None:
    lines = features.where((_truth_of(features, matcher) == 1) & (shapely.get_dimensions(features.geometries) == 1))
    return lines if len(lines.geometries) else None


def _open_reference(job: Comparison, kind: type[SavedMap]) -> SavedMap:
    try:
        return kind(job.reference, options=job.reference_reading)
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
    classes = tuple(result.classes or unnamed_classes(result))
    return ROAD_CLASSES if not result.classes and {each.value for each in classes} <= {0, 1} else classes


def _truth_of(features: Features, matcher: Matcher) -> NDArray[np.uint8]:
    if features.labels is not None:
        return matcher.values_of(features.labels)
    if matcher.classes not in (ROAD_CLASSES, ROOF_CLASSES):
        raise InputError(
            f"Name the field of the reference that holds its classes: one of {features.field_names}. "
            "If it is of buildings alone, choose the buildings option instead."
        )
    return np.ones(len(features.geometries), np.uint8)


def _from_features(features: Features, job: Comparison, matcher: Matcher, result: SavedMap) -> _Truth:
    truth = _truth_of(features, matcher)
    if features.dimension == 0:
        return _from_points(features, truth, matcher, result)
    # Road lines, and road polygons with no classes, show every road. Other shapes say nothing of what lies between.
    shows_all = isinstance(result, RoadMap) and (features.labels is None or _road_lines(features, matcher))
    surfaces = as_surfaces(features.geometries, job.width_m, result.pixel_size_m)
    # On top: a house in a field, a line across either, and a road where it bridges another line.
    is_road = np.isin(truth, [each.value for each in matcher.classes if name_key(each.name) in ROAD_NAMES])
    dimensions = shapely.get_dimensions(features.geometries)
    order = np.lexsort((-shapely.area(surfaces), is_road & (dimensions == 1), -dimensions))
    return _by_pixel(
        Burner(surfaces[order], truth[order], 0 if shows_all or job.buildings else NODATA).read, result, matcher
    )


def _from_points(features: Features, truth: NDArray[np.uint8], matcher: Matcher, result: SavedMap) -> _Truth:
    found = result.sample(shapely.get_coordinates(features.geometries), result.read_classes)
    marks = _disagreement(truth, found, matcher)
    wrong_last = np.argsort(marks, kind="stable")[: (marks != NODATA).sum()]
    discs = buffered(features.geometries[wrong_last], POINT_RADIUS_M, result.pixel_size_m)
    spots = Burner(discs, marks[wrong_last], NODATA)
    return _Truth(lambda window: (0, spots.read(window)), confusion_matrix(truth, found), "points")


def _by_pixel(read_truth: Callable[[Window], NDArray[np.uint8]], result: SavedMap, matcher: Matcher) -> _Truth:
    def compare(window: Window) -> tuple[NDArray[np.int64], NDArray[np.uint8]]:
        truth, found = read_truth(window), result.read_classes(window)
        return confusion_matrix(truth, found), _disagreement(truth, found, matcher)

    return _Truth(compare, read=read_truth)


def _disagreement(truth: NDArray[np.uint8], found: NDArray[np.uint8], matcher: Matcher) -> NDArray[np.uint8]:
    marks = (~matcher.agrees(truth, found)).astype(np.uint8)
    if matcher.classes == ROAD_CLASSES:
        marks += found > truth
    marks[(truth == NODATA) | (found == NODATA)] = NODATA
    return marks


def _score(counts: NDArray[np.int64], matcher: Matcher, job: Comparison) -> Scores:
    if matcher.unmatched and not job.skip_unmatched:
        known = ", ".join(f"{each.value} {each.name}" for each in matcher.classes)
        raise InputError(
            f"The reference has classes that the map lacks: {', '.join(sorted(matcher.unmatched)[:20])}. "
            f"The map has: {known}. Rename them, or choose to skip unmatched classes."
        )
    if len(matcher.classes) >= GRADED_LEVELS and set(matcher.used.values()) <= {"0", "1"}:
        raise InputError(
            f"{job.result} has {len(matcher.classes)} values, as probabilities do, and the reference is a mask. "
            "Make the map a mask too, or score it against road lines."
        )
    scores = matcher.score(counts)
    if not scores.classes:
        raise InputError(NO_OVERLAP)
    return scores


def _count_buildings(
    reference: Features | RasterReference, truth: _Truth, matcher: Matcher, job: Comparison, progress: Progress
) -> BuildingCount | None:
    building, read = building_class(matcher.classes), truth.read
    if not (building and read and building.value in matcher.used):
        return None
    with closing(RoofMap(job.result, options=job.reading)) as roofs, opened_confidence(job.confidence, roofs) as sure:
        if isinstance(reference, RasterReference):
            true = patches_of(lambda window: read(window) == building.value, roofs, Stage(progress, 0, 0.4))
            covers = where_labelled(reference.read_labelled, roofs)
        else:
            polygons = reference.of_dimension(2)
            true = polygons.geometries[_truth_of(polygons, matcher) == building.value]
            covers = among(true, roofs) if len(matcher.used) == 1 else where_labelled(read, roofs)
        return count_buildings(roofs, sure, true, covers, Stage(progress, 0.4, 1)) if len(true) else None


def _score_lines(features: Features, result: RoadMap, progress: Progress) -> NetworkScores:
    from engine.vectors.roads.centrelines import build_network, in_metres  # slow to import, and only lines need it

    # The grid joins a side road that was snapped onto another, but lies a rounding error off it.
    noded = shapely.union_all(features.geometries & frame_of(result.grid), grid_size=0.3)
    pieces = segments(shapely.get_parts(shapely.segmentize(noded, 8)))
    pieces = pieces[result.sample(shapely.get_coordinates(shapely.centroid(pieces))) != NODATA]
    truth = shapely.get_parts(shapely.line_merge(shapely.multilinestrings(pieces)))
    found = build_network(result, VectorSettings(), progress)
    return score_network(in_metres(truth, result), in_metres(found.lines, result), found.bridged)
