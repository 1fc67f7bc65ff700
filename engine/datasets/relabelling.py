"""Partial labels, narrowed by a teacher that is slower or more specialised than the model to be trained."""

import json
import shutil
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from engine.datasets.folder import Sample, read_split
from engine.datasets.layouts import split_folder
from engine.datasets.scheme import LabelScheme
from engine.errors import DatasetError, OutputError
from engine.files import staged
from engine.inference.segmenter import Segmenter
from engine.inference.stream import Stream
from engine.models.card import name_key
from engine.progress import Progress
from engine.rasters.result import NODATA


def write_relabelled(teacher: Segmenter, classes: Sequence[str], data: Path, out: Path, progress: Progress) -> None:
    scheme = LabelScheme.read(data / "classes.json")
    taught = _taught(teacher, classes, scheme)
    if out.exists() or out.resolve().is_relative_to(data.resolve()):
        raise OutputError(f"{out} exists, or is inside the dataset. Name a new folder beside it.")
    if virtual := next(data.glob("*/*/*.[vV][rR][tT]"), None):
        raise DatasetError(f"A copy of {virtual} would lose the files that it points to. Save it as a GeoTIFF.")
    samples = read_split(data, "train", teacher.card.bands).samples
    table, added = narrowing(scheme, list(taught.values()))
    fields = json.loads((data / "classes.json").read_bytes())
    fields["partial"] = fields.get("partial", []) + [{"value": v, "any_of": sorted(n)} for v, n in added.items()]
    with staged(out, keep=False) as scratch:
        (scratch / "train" / "labels").mkdir(parents=True)
        for number, sample in enumerate(samples, 1):
            labels = table[_verdicts(teacher, sample, list(taught)), sample.read_labels()]
            Image.fromarray(labels).save(scratch / "train" / "labels" / f"{sample.name}.png")
            progress.advance(number / len(samples))
        for split, part in (("train", "images"), ("val", ""), ("test", "")):
            if (source := split_folder(data, split) / part).exists():
                shutil.copytree(source, scratch / split / part, copy_function=shutil.copyfile)
        (scratch / "classes.json").write_text(json.dumps(fields, indent=2, ensure_ascii=False), encoding="utf-8")
        scratch.rename(out)


def narrowing(scheme: LabelScheme, taught: Sequence[str]) -> tuple[NDArray[np.uint8], dict[int, frozenset[str]]]:
    """[verdicts, 256]: each label's new value. And the partial values that this adds to the scheme.

    A verdict is one of `taught`, then none of them, and then none at all. It never overrules a label.
    """
    everything = frozenset(name_key(each.name) for each in scheme.classes)
    verdicts = [frozenset([name]) for name in taught] + [everything - set(taught)]
    values = {names: value for value, names in reversed(scheme.meanings.items())}
    free = (value for value in range(1, 255) if value not in scheme.meanings)
    table = np.tile(np.arange(256, dtype=np.uint8), (len(verdicts) + 1, 1))
    for row, verdict in zip(table, verdicts, strict=False):
        for value, names in scheme.meanings.items():
            if (narrowed := (names or everything) & verdict) and narrowed != names:
                if narrowed not in values:
                    values[narrowed] = next(free, NODATA)
                    if values[narrowed] == NODATA:
                        raise DatasetError("classes.json has too few unused values for the new labels. Remove some.")
                row[value] = values[narrowed]
    return table, {value: names for names, value in values.items() if value not in scheme.meanings}


def _taught(teacher: Segmenter, classes: Sequence[str], scheme: LabelScheme) -> dict[int, str]:
    """By the teacher's values."""
    known = {name_key(each.name): each.value for each in teacher.card.classes}
    shared = [name for each in scheme.classes if (name := name_key(each.name)) in known]
    for name in classes:
        if name_key(name) not in shared:
            raise DatasetError(
                f"'{name}' is not a class of both the model and the dataset. Those are: {', '.join(shared)}."
            )
    return {known[name_key(name)]: name_key(name) for name in classes}


def _verdicts(teacher: Segmenter, sample: Sample, values: Sequence[int]) -> NDArray[np.uint8]:
    of_class = np.full(256, len(values), np.uint8)
    of_class[values], of_class[NODATA] = range(len(values)), len(values) + 1
    verdicts = np.full(sample.shape, of_class[NODATA])
    with sample.open() as imagery:
        for blocks, _ in Stream(imagery, teacher).blocks(["classes", "confidence"]):
            for block in blocks:
                found = of_class[block.layers["classes"]]
                if not teacher.task.fixed_classes:
                    # A class can win on a third of the odds where others share the rest, which fattens its shapes.
                    found[block.layers["confidence"] < 50] = len(values)
                verdicts[block.window.toslices()] = found
    return verdicts
