"""A model as an ONNX file."""

from dataclasses import KW_ONLY, dataclass
from pathlib import Path
from typing import Annotated

from pydantic import Field

from engine.jobs.job import Job
from engine.jobs.shared import NamesModel
from engine.options import File, Flag, options
from engine.progress import Progress


@options
class ExportRequest(NamesModel):
    """Export a model to ONNX, for use without LandGraph."""

    _: KW_ONLY
    out: Annotated[File, Flag("X.onnx")]
    """The exported model."""
    size: Annotated[int, Field(gt=0, le=4096, multiple_of=32), Flag("PIXELS")] = 1024
    """The side of the tiles that it will take."""


@dataclass(frozen=True)
class ExportResult:
    out: Path
    agreement: float
    """The share of a test scene's pixels on which ONNX Runtime and torch agree."""


def run(request: ExportRequest, progress: Progress) -> ExportResult:
    from engine.files import check_suffix
    from engine.inference.onnx_export import export
    from engine.models import catalogue
    from engine.models import file as model_file

    check_suffix(request.out, "an ONNX model", ".onnx")
    model = model_file.load(catalogue.choose(request.model, None, progress).path, progress)
    agreement = export(model, request.size, request.out)
    progress.note(f"Wrote {request.out}. ONNX Runtime and torch agree on {agreement:.3%} of a test scene's pixels.")
    return ExportResult(request.out, agreement)


JOB = Job(ExportRequest, run)
