"""Pseudo-labels for a dataset whose labels are partial."""

from dataclasses import KW_ONLY, dataclass
from pathlib import Path
from typing import Annotated

from engine.jobs.job import Job
from engine.jobs.shared import RunsModel
from engine.options import Flag, Folder, Many, options
from engine.progress import Progress


@options
class RelabelRequest(RunsModel):
    """Copy a dataset, with a model settling what its training labels leave open."""

    _: KW_ONLY
    data: Folder
    """The dataset."""
    classes: Annotated[Many[str], Flag("NAME")]
    """The classes that the model is good at."""
    out: Folder
    """A new folder for the copy."""


@dataclass(frozen=True)
class RelabelResult:
    out: Path


def run(request: RelabelRequest, progress: Progress) -> RelabelResult:
    from engine.datasets.relabelling import write_relabelled
    from engine.inference.segmenter import load_segmenter
    from engine.models import catalogue

    model = catalogue.choose(request.model, None, progress)
    teacher = load_segmenter(model.path, request.device, progress, flips=request.flips)
    write_relabelled(teacher, request.classes, request.data, request.out, progress)
    progress.note(f"Wrote {request.out}. Its train labels are partly model-labelled, and its others are unchanged.")
    return RelabelResult(request.out)


JOB = Job(RelabelRequest, run)
