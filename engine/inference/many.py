"""One prediction for each of many rasters."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from engine.errors import BatchError, InputError, OptionError, Refusal, without_secrets
from engine.files import check_outputs
from engine.inference.prediction import Prediction, predict
from engine.progress import Progress, Stage


def predict_many(folders: Prediction, images: Sequence[str], progress: Progress) -> None:
    """Each of `folders`' outputs is a folder, which may be the same one. A bad image does not stop the rest."""
    for folder in (*folders.rasters.values(), folders.vectors):
        if folder and folder.suffix.lower() in (".tif", ".tiff", ".gpkg"):
            raise OptionError(
                f"With several images each output is a folder, and {folder} is a file name. Name a folder."
            )
    stems = [Path(without_secrets(image)).stem for image in images]
    stem, times = Counter(each.casefold() for each in stems).most_common(1)[0]
    if times > 1:
        raise InputError(f"{times} images are named {stem}, and so would their results be. Map them in separate runs.")
    jobs = []
    for image, stem in zip(images, stems, strict=True):
        name = f"{stem}_{folders.task}"
        rasters = {
            layer: folder / (f"{name}.tif" if layer == "classes" else f"{name}_{layer}.tif")
            for layer, folder in folders.rasters.items()
        }
        jobs.append(
            replace(folders, image=image, rasters=rasters, vectors=folders.vectors and folders.vectors / f"{name}.gpkg")
        )
    check_outputs([path for job in jobs for path in job.rasters.values()], images)

    failures = []
    for number, job in enumerate(jobs):
        try:
            predict(job, Stage(progress, number / len(jobs), (number + 1) / len(jobs)))
        except Refusal as refusal:
            failures.append(f"{job.image}: {refusal}")
            progress.note(f"Skipped {failures[-1]}")
    if failures:
        raise BatchError(f"{len(failures)} of {len(jobs)} images were not mapped. The first: {failures[0]}")
