"""Train the shipped models from the labelled imagery. A second run goes on from where the first stopped."""

import argparse
from pathlib import Path

from recipes.steps import Recipe

parser = argparse.ArgumentParser(prog="python -m recipes", description=__doc__)
parser.add_argument("data", type=Path, help="the folder of datasets")
parser.add_argument("--work", type=Path, default=Path("runs/shipped"), help="for labels, runs and the models")
parser.add_argument("--only", nargs="+", metavar="STEP", help="run just these steps")
given = parser.parse_args()
steps = Recipe(given.data.resolve(), given.work.resolve()).steps()
if unknown := set(given.only or ()) - set(steps):
    parser.error(f"there is no step {min(unknown)}. There are: {', '.join(steps)}")
given.work.mkdir(parents=True, exist_ok=True)
for name in given.only or steps:
    if not (finished := given.work / f"{name}.done").exists():
        print(f"== {name}", flush=True)
        steps[name]()
        finished.touch()
