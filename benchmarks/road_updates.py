"""How well the roads that a layer lacks are recovered, and how many bridged gaps are right."""

from contextlib import closing
from pathlib import Path

import numpy as np
import pyogrio.raw
import shapely
from numpy.typing import NDArray

from benchmarks.measure import DATA, job
from engine.metrics.networks import share_near
from engine.models.catalogue import CATALOGUE
from engine.rasters.saved_map import SavedMap

DELETED_SHARE = 0.25
Lines = NDArray[np.object_]


def road_updates(folder: Path) -> None:
    dataset = DATA / "massachusetts-roads"
    if not dataset.is_dir():
        print(f"Not measured: there is no {dataset}.")
        return
    masks = sorted(dataset.glob("val/labels/*.tif"))
    print(f"From true masks: {_recovery(masks, masks, folder)}")
    for model in (each for each in CATALOGUE.values() if each.task == "roads" and each.path.is_file()):
        images = [dataset / "val/images" / mask.name for mask in masks]
        job("predict", task="roads", images=images, out=folder / "maps", confidence=folder / "maps", model=model.tier)
        found = [folder / "maps" / f"{mask.stem}_roads_confidence.tif" for mask in masks]
        print(f"From images, {model.tier}: {_recovery(found, masks, folder)}")
        scores = job("evaluate", model=model.name, data=dataset).networks
        right, bridges = scores["cleaned"]["right_bridges"], scores["cleaned"]["bridges"]
        print(
            f"{model.tier}: APLS {scores['cleaned']['apls']:.3f} ({scores['skeleton']['apls']:.3f} for the plain "
            f"skeleton); {right} of {bridges} bridges are right ({right / max(bridges, 1):.0%})"
        )


def _recovery(maps: list[Path], masks: list[Path], folder: Path) -> str:
    """A quarter of each true network's lines are deleted, and the rest are shifted by 2 to 3 m."""
    totals, out, theirs = np.zeros(5), folder / "update.gpkg", folder / "existing.gpkg"
    for seed, (roads, mask) in enumerate(zip(maps, masks, strict=True)):
        job("network", roads=mask, out=out, max_gap=0)
        rng, truth = np.random.default_rng(seed), _lines(out, "centrelines")
        gone, turn = rng.random(len(truth)) < DELETED_SHARE, rng.uniform(0, 2 * np.pi)
        shift = rng.uniform(2, 3) * np.array([np.cos(turn), np.sin(turn)])
        kept = shapely.transform(truth[~gone], shift.__add__)
        with closing(SavedMap(mask)) as raster:
            pyogrio.raw.write(
                theirs, shapely.to_wkb(kept), [], [], crs=str(raster.grid.crs), geometry_type="LineString"
            )
        job("network", roads=roads, out=out, existing=theirs)
        missing = _lines(out, "missing_roads")
        deleted_m, missing_m = shapely.length(truth[gone]).sum(), shapely.length(missing).sum()
        # The ends at which a deleted line met one that stayed, and whether a missing road ends on their lines there.
        meetings = _ends(truth[gone])[shapely.intersects(_ends(truth[gone]), shapely.multilinestrings(truth[~gone]))]
        on_theirs = _ends(missing)[shapely.dwithin(_ends(missing), shapely.multilinestrings(kept), 0.001)]
        totals += (
            deleted_m,
            deleted_m * share_near(truth[gone], missing),
            missing_m * (1 - share_near(missing, truth[gone])),
            len(meetings),
            shapely.dwithin(meetings, shapely.multipoints(on_theirs), 10).sum(),
        )
    deleted_m, recovered, extra, ends, joined = totals
    return (
        f"{recovered / deleted_m:.1%} of {deleted_m / 1000:.1f} km recovered, {extra / deleted_m:.1%} extra, "
        f"{joined / ends:.1%} of {ends:.0f} ends joined"
    )


def _lines(path: Path, layer: str) -> Lines:
    return shapely.from_wkb(pyogrio.raw.read(path, layer)[2])


def _ends(lines: Lines) -> Lines:
    return np.concatenate([shapely.get_point(lines, 0), shapely.get_point(lines, -1)])
