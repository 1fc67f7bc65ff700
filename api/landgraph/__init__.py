"""Land cover and roads from aerial imagery. There is a function for each command."""

from engine import __version__ as __version__
from engine.api import function as _function
from engine.errors import *  # noqa: F403
from engine.jobs import assess as _assess
from engine.jobs import change as _change
from engine.jobs import check as _check
from engine.jobs import demo as _demo
from engine.jobs import download as _download
from engine.jobs import evaluate as _evaluate
from engine.jobs import export as _export
from engine.jobs import footprints as _footprints
from engine.jobs import network as _network
from engine.jobs import relabel as _relabel
from engine.jobs import sample as _sample
from engine.jobs import train as _train
from engine.jobs import zones as _zones
from engine.progress import Progress as Progress
from landgraph._predict import predict as predict

network = _function(_network.JOB)
footprints = _function(_footprints.JOB)
zones = _function(_zones.JOB)
sample = _function(_sample.JOB)
change = _function(_change.JOB)
assess = _function(_assess.JOB)
train = _function(_train.JOB)
evaluate = _function(_evaluate.JOB)
relabel = _function(_relabel.JOB)
export = _function(_export.JOB)
download = _function(_download.JOB)
check = _function(_check.JOB)
demo = _function(_demo.JOB)
