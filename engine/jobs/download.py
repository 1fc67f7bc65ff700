"""The pretrained weights that the shipped models need."""

import shutil
from dataclasses import KW_ONLY, dataclass
from pathlib import Path
from typing import Annotated

from engine.files import staged
from engine.jobs.job import Job, Request
from engine.options import Flag, Folder, options
from engine.progress import Progress


@options
class DownloadRequest(Request):
    """Fetch DINOv2-small, which the accurate models need, ahead of their first use."""

    _: KW_ONLY
    out: Folder | None = None
    """Also put a copy there, to carry to a computer with no internet."""
    carried: Annotated[Folder, Flag("DIR", "from")] | None = None
    """Take it from the copy in that folder, and not from the internet."""


@dataclass(frozen=True)
class DownloadResult:
    weights: Path
    """The verified file, in the Hugging Face cache."""


def run(request: DownloadRequest, progress: Progress) -> DownloadResult:
    from engine.models.downloads import DINOV2_SMALL, fetch, forget_failures, take_from

    forget_failures()
    weights = take_from(DINOV2_SMALL, request.carried) if request.carried else fetch(DINOV2_SMALL, progress)
    if request.out:
        with staged(request.out / "dinov2-small.safetensors") as scratch:
            shutil.copyfile(weights, scratch)
    progress.note(f"{DINOV2_SMALL} is here, and verified.")
    return DownloadResult(weights)


JOB = Job(DownloadRequest, run)
