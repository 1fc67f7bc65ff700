"""How a dataset lies on disk: LandGraph's own folders, or a public benchmark as it is distributed."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from engine.datasets.scheme import LabelScheme
from engine.errors import DatasetError
from engine.models.card import MapClass, name_key

RASTER_SUFFIXES = {".tif", ".tiff", ".png", ".jpg", ".jpeg", ".jp2", ".vrt", ".img", ".bmp", ".webp"}

Pairs = dict[Path, Path | None]
"""Each image's label, if it has one."""


@dataclass(frozen=True)
class Layout:
    scheme: LabelScheme
    find: Callable[[Path, str], Pairs]
    """Takes the dataset's folder, and train, val or test."""
    is_benchmark: bool = True
    """Its files' own georeference is not to be trusted, and its scheme's pixel size is."""
    white_is_blank: bool = False


def layout_of(folder: Path) -> Layout:
    if not (folder / "classes.json").exists():
        for sign, layout in BENCHMARKS.items():
            if next(folder.glob(sign), None):
                return layout
    return Layout(LabelScheme.read(folder / "classes.json"), _own, is_benchmark=False)


def _rasters(folder: Path) -> dict[str, Path]:
    found: dict[str, Path] = {}
    for path in sorted(folder.glob("[!.]*")):
        if path.suffix.lower() in RASTER_SUFFIXES and found.setdefault(path.stem, path) != path:
            raise DatasetError(f"{found[path.stem]} and {path.name} have the same name. Remove one.")
    return found


def _paired(folders: Sequence[Path], images: str, labels: str) -> Pairs:
    pairs: Pairs = {}
    for folder in sorted(folders):
        by_stem = _rasters(folder / labels)
        pairs |= {image: by_stem.get(stem) for stem, image in _rasters(folder / images).items()}
    return pairs


def _own(folder: Path, split: str) -> Pairs:
    return _paired([folder / split], "images", "labels")


def _loveda(folder: Path, split: str) -> Pairs:
    # Its zips unpack to Train/Urban, or with some tools to Train/Train/Urban.
    return _paired([each.parent for each in (folder / split.title()).rglob("images_png")], "images_png", "masks_png")


def _uavid(folder: Path, split: str) -> Pairs:
    return _paired(list(folder.glob(f"uavid_{split}/seq*")), "Images", "Labels")


def _massachusetts(folder: Path, split: str) -> Pairs:
    return _paired([folder / ("valid" if split == "val" else split)], "sat", "map")


def _isprs(pattern: str, held_out: dict[str, str], folder: Path, split: str) -> Pairs:
    """Training has the full labels and scoring the eroded ones, as published figures do, where both are there."""
    files: dict[str, dict[str, Path]] = {}
    for path in sorted(folder.rglob("top_*.tif")):
        if found := re.fullmatch(pattern, path.stem):
            # Vaihingen's images and full labels have the same names, and differ by folder.
            kind = found[2] or ("_RGB" if path.parent.name == "top" else "_label")
            files.setdefault(found[1], {})["eroded" if kind.endswith("noBoundary") else kind] = path
    pairs: Pairs = {}
    for tile, kinds in files.items():
        own_split = next((name for name, tiles in held_out.items() if tile in tiles.split()), "train")
        if own_split == split and (image := kinds.get("_RGB") or kinds.get("_RGBIR")):
            labels = [kinds.get("_label"), kinds.get("eroded")]
            pairs[image] = next(filter(None, labels if split == "train" else labels[::-1]), None)
    return pairs


def _scheme(pixel_size_m: float, colours: dict[str, str], **more: bool | frozenset[str]) -> LabelScheme:
    classes = tuple(MapClass(value, name, colour) for value, (name, colour) in enumerate(colours.items(), 1))
    meanings = {0: frozenset[str]()} | {each.value: frozenset([name_key(each.name)]) for each in classes}
    return LabelScheme(classes, meanings, pixel_size_m, **more)  # type: ignore[arg-type]


_LOVEDA = {
    "background": "#ffffff", "building": "#ff0000", "road": "#ffff00", "water": "#0000ff", "barren": "#9f81b7",
    "forest": "#00ff00", "agriculture": "#ffc380",
}  # fmt: skip
_UAVID = {
    "building": "#800000", "road": "#804080", "tree": "#008000", "low vegetation": "#808000", "moving car": "#400080",
    "static car": "#c000c0", "human": "#404000", "clutter": "#000000",
}  # fmt: skip
_ISPRS = {
    "impervious": "#ffffff", "building": "#0000ff", "low vegetation": "#00ffff", "tree": "#00ff00", "car": "#ffff00",
    "clutter": "#ff0000",
}  # fmt: skip
_POTSDAM_SPLITS = {
    "test": "2_13 2_14 3_13 3_14 4_13 4_14 4_15 5_13 5_14 5_15 6_13 6_14 6_15 7_13",
    "val": "2_10",
    "known to be mislabelled": "7_10",
}
_VAIHINGEN_SPLITS = {"test": "2 4 6 8 10 12 14 16 20 22 24 27 29 31 33 35 38", "val": "30"}
_ROADS = (MapClass(0, "background", "#000000"), MapClass(255, "road", "#ffb000"))

BENCHMARKS = {
    "[TV]*/**/images_png": Layout(_scheme(0.3, _LOVEDA), _loveda),
    # Its views are oblique, and have no one pixel size.
    "uavid_*/seq*": Layout(_scheme(0.1, _UAVID, by_colour=True), _uavid),
    "*/sat": Layout(
        LabelScheme(_ROADS, {each.value: frozenset([each.name]) for each in _ROADS}, 1.0),
        _massachusetts,
        white_is_blank=True,
    ),
    "**/top_potsdam_*.tif": Layout(
        _scheme(0.05, _ISPRS, by_colour=True, unscored=frozenset(["clutter"])),
        partial(_isprs, r"top_potsdam_(\d+_\d+)(_RGB|_RGBIR|_label|_label_noBoundary)", _POTSDAM_SPLITS),
    ),
    "**/top_mosaic_09cm_area*.tif": Layout(
        _scheme(0.09, _ISPRS, by_colour=True, unscored=frozenset(["clutter"])),
        partial(_isprs, r"top_mosaic_09cm_area(\d+)(_noBoundary)?", _VAIHINGEN_SPLITS),
    ),
}
"""Each by a path that only it has."""
