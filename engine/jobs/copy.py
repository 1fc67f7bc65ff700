"""The plugin's way to put a file that it holds under a name that the user chose."""

import shutil
from pathlib import Path

from engine.files import check_outputs, staged
from engine.jobs.job import Job, Request
from engine.options import options
from engine.progress import Progress


@options
class CopyRequest(Request):
    """Copy files to outputs. With a file that is not there yet, only check that its output may be written."""

    copies: list[tuple[Path, Path]]
    """Each file, and its output."""


def run(request: CopyRequest, progress: Progress) -> CopyRequest:
    check_outputs([out for _, out in request.copies], [])
    for source, out in request.copies:
        with staged(out, keep=source.exists()) as scratch:
            if source.exists():
                shutil.copyfile(source, scratch)
    return request


JOB = Job(CopyRequest, run)
