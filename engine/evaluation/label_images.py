"""A split's predictions as label images, in the dataset's own values or colours."""

from pathlib import Path

import numpy as np
from PIL import Image

from engine.datasets.benchmarks import BENCHMARKS
from engine.datasets.folder import Split
from engine.errors import OutputError
from engine.files import check_outputs, staged
from engine.inference.segmenter import Segmenter
from engine.inference.stream import Stream
from engine.progress import Progress


def write_label_images(segmenter: Segmenter, split: Split, data: Path, out: Path, progress: Progress) -> None:
    scheme, classes = split.scheme, segmenter.card.classes
    allowed = scheme.allowed(classes)
    table = np.zeros((256, 3) if scheme.by_colour else 256, np.uint8)
    if not scheme.by_colour:
        table[:] = next((value for value, names in scheme.meanings.items() if not names), 0)
    # The narrowest label that covers a class is written last.
    for each in sorted(scheme.classes, key=lambda each: allowed[each.value].sum())[::-1]:
        if not allowed[each.value].all():
            table[np.array([own.value for own in classes])[allowed[each.value]]] = (
                each.rgb if scheme.by_colour else each.value
            )
    paths = [out / f"{sample.name}.png" for sample in split.samples]
    files = [path for sample in split.samples for path in (sample.image, sample.label) if path]
    if out.resolve() in {path.parent.resolve() for path in files} or _would_join(data, paths[0]):
        raise OutputError(f"Predictions in {out} would be taken for the dataset's own files. Choose another folder.")
    check_outputs(paths, files)
    for number, (sample, path) in enumerate(zip(split.samples, paths, strict=True), 1):
        with sample.open() as imagery, staged(path) as scratch:
            Image.fromarray(table[Stream(imagery, segmenter).whole("classes")]).save(scratch)
        progress.advance(number / len(paths))


def _would_join(data: Path, path: Path) -> bool:
    """Whether a file there would be read as an image or a label of any split."""
    if not path.resolve().is_relative_to(data.resolve()):
        return False
    inside = path.resolve().relative_to(data.resolve())
    name = inside.with_suffix("").as_posix()
    return inside.parent.name.lower() in ("images", "labels") or any(each.identify(name) for each in BENCHMARKS)
