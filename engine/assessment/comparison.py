"""A map against a reference raster, polygons, points or road lines."""

from collections.abc import Callable
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import shapely
from numpy.typing import NDArray
from rasterio.windows import Window

from engine.assessment.references import Matcher, RasterReference
from engine.errors import Refusal, Unopenable
from engine.files import check_outputs, check_suffix, staged
from engine.metrics.counts import Scores, score, tally
from engine.metrics.networks import NetworkScores, score_network, segments
from engine.models.card import ROAD_CLASSES, MapClass
from engine.progress import Progress, Stage
from engine.rasters.cache import block_cache
from engine.rasters.features import Burner, Features, buffered, is_vector, read_features
from engine.rasters.result import NODATA, Legend, ResultWriter
from engine.rasters.saved_map import RoadMap, SavedMap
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

Reader = Callable[[Window], NDArray[np.uint8]]


@dataclass(frozen=True)
class Comparison:
    result: str
    reference: str
    field: str | None = None
    width_m: float = 7.0
    skip_unmatched: bool = False
    report: Path | None = None
    disagreement: Path | None = None


@dataclass(frozen=True)
class Assessment:
    scores: Scores
    names: list[str]
    """Of the confusion matrix's rows and columns."""
    unit: str
    left_out: list[str]
    network: NetworkScores | None


def assess(job: Comparison, progress: Progress) -> Assessment:
    with ExitStack() as stack:
        result = stack.enter_context(closing(SavedMap(job.result)))
        stack.enter_context(block_cache(result.dataset, 2048))
        raster = None if is_vector(job.reference) else stack.enter_context(closing(_open_reference(job.reference)))
        _check_outputs(job, result, raster)
        features = None if raster else read_features(job.reference, result.grid, job.field).of_main_kind(job.reference)
        dimension = features.dimension if features else None
        classes = ROAD_CLASSES if dimension == 1 else _classes_of(result)
        if roads := classes == ROAD_CLASSES:
            result = stack.enter_context(closing(RoadMap(job.result)))
        read_map: Reader = result.read_mask if isinstance(result, RoadMap) else result.read
        matcher, counts = Matcher(classes), np.zeros((256, 256), np.int64)

        writer = None
        if job.disagreement:
            scratch = stack.enter_context(staged(job.disagreement))
            legend = ROAD_LEGEND if roads else COVER_LEGEND
            writer = stack.enter_context(closing(ResultWriter(scratch, job.disagreement, result.grid, legend, {})))
        if features and dimension == 0:
            truth = _truth_of(features, job, matcher)
            found = result.sample(shapely.get_coordinates(features.geometries), read_map)
            counts += tally(truth, found)
            marks = _disagreement(truth, found, roads)
            # Wrong points go last, and so on top.
            order = np.argsort(marks, kind="stable")[: (marks != NODATA).sum()]
            spots = Burner(
                buffered(features.geometries[order], POINT_RADIUS_M, result.pixel_size_m), marks[order], NODATA
            )
            for window in result.windows() if writer else ():
                writer.write(window, spots.read(window))  # type: ignore[union-attr]
        else:
            read_truth = (
                RasterReference(raster, result.grid, matcher).read
                if raster
                else _burner(features, job, matcher, result)
            )
            windows = list(result.windows())
            for number, window in enumerate(windows, 1):
                truth, found = read_truth(window), read_map(window)
                counts += tally(truth, found)
                if writer:
                    writer.write(window, _disagreement(truth, found, roads))
                progress.advance(number / len(windows) / (2 if dimension == 1 else 1))

        scores = _score(counts, matcher, job)
        network = None
        if features and dimension == 1 and isinstance(result, RoadMap):
            network = _score_lines(features, result, Stage(progress, 0.5, 1))
        unit = "points" if dimension == 0 else "pixels"
        outcome = Assessment(scores, [each.name for each in classes], unit, sorted(matcher.unmatched), network)
        if writer:
            writer.finish()
        if job.report:
            write_page(
                "accuracy.html",
                job.report,
                result=Path(job.result).name.partition("?")[0],
                width=job.width_m,
                **vars(outcome),
            )
    return outcome


def _open_reference(source: str) -> SavedMap:
    try:
        return SavedMap(source)
    except Unopenable as error:
        raise Refusal(f"{source} is neither a raster nor a vector layer that can be read. Check it.") from error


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
        raise Refusal(f"{result.dataset.name} is not a map of classes from 0 to 254. Choose a result raster.")
    return tuple(MapClass(int(value), f"{value:g}", "#808080") for value in sorted(present - {NODATA}))


def _truth_of(features: Features, job: Comparison, matcher: Matcher) -> NDArray[np.uint8]:
    if features.labels is not None:
        return matcher.values_of(features.labels)
    if matcher.classes != ROAD_CLASSES:
        raise Refusal(f"Name the field of the reference that holds its classes: one of {features.field_names}.")
    return np.ones(len(features.geometries), np.uint8)


def _burner(features: Features | None, job: Comparison, matcher: Matcher, result: SavedMap) -> Reader:
    if features is None:
        raise ValueError("a reference is a raster or features")
    if features.dimension == 1:
        surfaces = buffered(features.geometries, job.width_m / 2, result.pixel_size_m)
        return Burner(surfaces, np.ones(len(surfaces), np.uint8), 0).read
    # Road polygons with no classes show every road. Polygons with classes say nothing of what lies between.
    return Burner.small_on_top(
        features.geometries, _truth_of(features, job, matcher), 0 if features.labels is None else NODATA
    ).read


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
        raise Refusal(
            f"The reference has classes that the map lacks: {', '.join(sorted(matcher.unmatched)[:20])}. "
            f"The map has: {known}. Rename them, or choose to skip unmatched classes."
        )
    scores = score(counts[np.ix_(values, values)], np.eye(len(values), dtype=bool), names)
    # Lines that miss the map altogether leave it all "background".
    if not scores.classes or (
        matcher.classes == ROAD_CLASSES
        and job.field is None
        and "road" not in scores.classes
        and is_vector(job.reference)
    ):
        raise Refusal("The reference covers none of the map's data. Check both, and their coordinate systems.")
    return scores


def _score_lines(features: Features, result: RoadMap, progress: Progress) -> NetworkScores:
    from engine.vectors.centrelines import build_network, in_metres  # slow to import, and only lines need it

    frame = shapely.box(0, 0, result.grid.width, result.grid.height)
    pieces = segments(shapely.get_parts(shapely.segmentize(shapely.union_all(features.geometries) & frame, 8)))
    pieces = pieces[result.sample(shapely.get_coordinates(shapely.centroid(pieces))) != NODATA]
    truth = shapely.get_parts(shapely.line_merge(shapely.multilinestrings(pieces)))
    found = build_network(result, VectorSettings(), progress).lines
    return score_network(in_metres(truth, result), in_metres(found, result))
