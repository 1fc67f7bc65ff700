"""Run the benchmarks that are named, or all of them."""

import argparse
import sys
import tempfile
from pathlib import Path

from benchmarks.interfaces import qgis, tools
from benchmarks.prediction import gpu, scale, speed, stages
from benchmarks.training import teaching, training

BENCHMARKS = {each.__name__: each for each in (speed, stages, qgis, tools, training, teaching, scale, gpu)}

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(BENCHMARKS))
names = parser.parse_args().names or list(BENCHMARKS)
if unknown := set(names) - set(BENCHMARKS):
    parser.error(f"there is no benchmark named {min(unknown)}")
sys.stdout.reconfigure(line_buffering=True)  # type: ignore[union-attr]
with tempfile.TemporaryDirectory() as folder:
    for name in names:
        print(f"\n== {name}")
        BENCHMARKS[name](Path(folder))
