"""Run the benchmarks that are named, or all but the ablations, which train for an hour."""

import argparse
import sys
import tempfile
from pathlib import Path

from benchmarks.accuracy import ablations, precision
from benchmarks.changes import changes
from benchmarks.footprints import footprints
from benchmarks.interfaces import qgis, tools, web
from benchmarks.maps import abroad, exposure, val
from benchmarks.prediction import batch, gpu, scale, speed, stages
from benchmarks.road_updates import road_updates
from benchmarks.teaching import teach_panel, teaching
from benchmarks.training import training
from benchmarks.zones import zones

USUAL = (
    abroad,
    val,
    exposure,
    speed,
    batch,
    stages,
    qgis,
    tools,
    web,
    training,
    teaching,
    teach_panel,
    scale,
    footprints,
    zones,
    precision,
    road_updates,
    changes,
    gpu,
)
BENCHMARKS = {each.__name__: each for each in (*USUAL, ablations)}

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(BENCHMARKS))
names = parser.parse_args().names or [each.__name__ for each in USUAL]
if unknown := set(names) - set(BENCHMARKS):
    parser.error(f"there is no benchmark named {min(unknown)}")
sys.stdout.reconfigure(line_buffering=True)  # type: ignore[union-attr]
with tempfile.TemporaryDirectory() as folder:
    for name in names:
        print(f"\n== {name}")
        BENCHMARKS[name](Path(folder))
