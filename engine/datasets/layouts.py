"""How a dataset lies on disk: LandGraph's own folders, or a public benchmark as it is downloaded."""

import os
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from engine.datasets.benchmarks import BENCHMARKS, SPLITS, Benchmark
from engine.datasets.scheme import LabelScheme
from engine.errors import DatasetError

RASTER_SUFFIXES = {".tif", ".tiff", ".png", ".jpg", ".jpeg", ".jp2", ".vrt", ".img", ".bmp", ".webp"}
MAX_DEPTH = 7
"""Of folders, down to which a benchmark is looked for. Archives unpack into folders of their own."""

Pairs = dict[Path, Path | None]
"""Each image's label, if it has one."""


@dataclass(frozen=True)
class Layout:
    scheme: LabelScheme
    pairs: Pairs
    benchmark: Benchmark | None = None
    """Its files' own georeference is not to be trusted, and its scheme's pixel size is."""


def find_split(folder: Path, split: str) -> Layout:
    """`split` is train, val or test."""
    if not folder.is_dir():
        raise DatasetError(f"There is no folder at {folder}. Check the path, and unpack an archive first.")
    if (folder / "classes.json").exists():
        return Layout(LabelScheme.read(folder / "classes.json"), _own_pairs(folder, split))
    files = list(_rasters_under(folder))
    for benchmark in BENCHMARKS:
        tiles: dict[tuple[str, str], dict[str, Path]] = defaultdict(dict)
        for path in files:
            if found := benchmark.identify(path.relative_to(folder).with_suffix("").as_posix()):
                tiles[found[:2]].setdefault(found[2], path)
        if _is_there(benchmark, list(tiles.values())):
            return Layout(benchmark.scheme, _benchmark_pairs(benchmark, tiles, folder, split), benchmark)
    examples = "; ".join(f"{each.name} ({each.example})" for each in BENCHMARKS)
    raise DatasetError(
        f"{folder} has no classes.json, with train/images and train/labels. Nor is it a benchmark: looked for "
        f"{examples}. Unpack any archives, or arrange it in one of these ways."
    )


def _is_there(benchmark: Benchmark, tiles: list[dict[str, Path]]) -> bool:
    """Massachusetts' folders have common names, so only its labels show that it is there."""
    return any("label" in each for each in tiles) if benchmark.white_is_blank else bool(tiles)


def _rasters_under(folder: Path) -> Iterator[Path]:
    for parent, folders, names in os.walk(folder, followlinks=True):
        deep = len(Path(parent).relative_to(folder).parts) >= MAX_DEPTH
        folders[:] = [] if deep else sorted(name for name in folders if not name.startswith((".", "__MACOSX")))
        yield from (Path(parent, name) for name in sorted(names) if _is_raster(Path(name)))


def _is_raster(path: Path) -> bool:
    return path.suffix.lower() in RASTER_SUFFIXES and not path.name.startswith(".")


def _benchmark_pairs(
    benchmark: Benchmark, tiles: dict[tuple[str, str], dict[str, Path]], folder: Path, split: str
) -> Pairs:
    """Training has the full labels and scoring the eroded ones, as published figures do, where both are there."""
    order = ("label", "eroded") if split == "train" else ("eroded", "label")
    pairs = {
        files["image"]: files.get(order[0]) or files.get(order[1])
        for (own_split, _), files in tiles.items()
        if own_split == split and "image" in files
    }
    if not pairs:
        listed = f", of the tiles {benchmark.held_out[split]}" if split in benchmark.held_out else ""
        raise DatasetError(
            f"{folder} is taken for {benchmark.name}, but has no images for {split}. Looked for files like "
            f"{benchmark.example}{listed}. Unpack them there."
        )
    # Massachusetts Buildings, and other sets from Kaggle, lie in the same folders.
    top = next(iter(pairs)).parents[1]
    for legend in (top / "label_class_dict.csv", top.parent / "label_class_dict.csv", top / "class_dict.csv"):
        if benchmark.white_is_blank and legend.exists() and b"road" not in legend.read_bytes().lower():
            raise DatasetError(
                f"{legend} names no roads, so this is not {benchmark.name}. "
                "Arrange it as train/images and train/labels, with a classes.json."
            )
    return dict(sorted(pairs.items()))


def split_folder(folder: Path, split: str) -> Path:
    """In a dataset of LandGraph's own layout, where it may also be called Training or valid."""
    named = (each for each in sorted(folder.iterdir()) if SPLITS.get(each.name.lower()) == split)
    return folder / split if (folder / split).is_dir() else next(named, folder / split)


def _own_pairs(folder: Path, split: str) -> Pairs:
    parent = split_folder(folder, split)
    images, labels = _by_stem(parent / "images"), _by_stem(parent / "labels")
    if not images:
        raise DatasetError(f"There are no images in {parent / 'images'}. Add some, or name another folder.")
    return {image: labels.get(stem) for stem, image in images.items()}


def _by_stem(folder: Path) -> dict[str, Path]:
    found: dict[str, Path] = {}
    for path in sorted(folder.glob("*")):
        if _is_raster(path) and found.setdefault(path.stem, path) != path:
            raise DatasetError(f"{found[path.stem]} and {path.name} have the same name. Remove one.")
    return found
