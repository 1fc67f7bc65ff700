"""The public benchmarks, in the forms in which they are downloaded."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field

from engine.datasets.scheme import LabelScheme
from engine.models.card import MapClass, name_key

SPLITS = {
    "train": "train", "training": "train", "val": "val", "valid": "val", "validation": "val", "test": "test",
    "testing": "test",
}  # fmt: skip
_SPLIT = f"(?P<split>{'|'.join(SPLITS)})"


@dataclass(frozen=True)
class Benchmark:
    name: str
    example: str
    """For messages."""
    scheme: LabelScheme
    image: str
    label: str
    """Patterns for the end of a path, in lower case and with no suffix. A pair shares its named groups."""
    held_out: Mapping[str, str] = field(default_factory=dict)
    """Each split's tiles, where paths do not give the split. The rest are for training."""
    white_is_blank: bool = False

    def identify(self, path: str) -> tuple[str, str, str] | None:
        """The split, the tile, and image, label or eroded."""
        for role, pattern in (("label", self.label), ("image", self.image)):
            if found := re.search(f"(?:^|/)(?:{pattern})$", path.lower()):
                parts = found.groupdict()
                tile = f"{parts.get('place') or ''}/{parts['tile']}"
                listed = (name for name, tiles in self.held_out.items() if parts["tile"] in tiles.split())
                split = SPLITS[parts["split"]] if "split" in parts else next(listed, "train")
                return split, tile, "eroded" if parts.get("eroded") else role
        return None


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

_STEM = "(?P<tile>[^/]+)"
# Vaihingen's images and full labels have the same names, and differ by folder.
_LABEL_FOLDER = r"(?:(?![^/]*label[il]*ing)[^/]*label[^/]*|[^/]*(?:gts|ground.?truth|mask|annot|ann_dir)[^/]*|gt)"
_VAIHINGEN_TILE = r"top_mosaic_09cm_area(?P<tile>\d+)"

BENCHMARKS = (
    Benchmark(
        "Potsdam",
        "top_potsdam_2_11_RGB.tif with top_potsdam_2_11_label.tif",
        _scheme(0.05, _ISPRS, by_colour=True, unscored=frozenset(["clutter"])),
        r"top_potsdam_(?P<tile>\d+_\d+)_rgb(?:ir)?",
        r"top_potsdam_(?P<tile>\d+_\d+)_label(?P<eroded>_noboundary)?",
        _POTSDAM_SPLITS,
    ),
    Benchmark(
        "Vaihingen",
        "top/top_mosaic_09cm_area1.tif with gts_for_participants/top_mosaic_09cm_area1.tif",
        _scheme(0.09, _ISPRS, by_colour=True, unscored=frozenset(["clutter"])),
        rf"(?:top|[^/]*(?:image|img|ortho|irrg)[^/]*)/(?:(?:train|val|test)/)?{_VAIHINGEN_TILE}",
        rf"(?:{_LABEL_FOLDER}/(?:(?:train|val|test)/)?|(?=[^/]*_noboundary$)){_VAIHINGEN_TILE}(?P<eroded>_noboundary)?",
        _VAIHINGEN_SPLITS,
    ),
    Benchmark(
        "LoveDA",
        "Train/Urban/images_png with masks_png",
        _scheme(0.3, _LOVEDA),
        f"{_SPLIT}/(?P<place>urban|rural)/images(?:_png)?/{_STEM}",
        f"{_SPLIT}/(?P<place>urban|rural)/masks(?:_png)?/{_STEM}",
    ),
    Benchmark(
        "UAVid",
        "uavid_train/seq1/Images with Labels",
        _scheme(0.1, _UAVID, by_colour=True),  # its views are oblique, and have no one pixel size
        rf"(?:uavid_)?{_SPLIT}/(?P<place>seq\d+)/images/{_STEM}",
        rf"(?:uavid_)?{_SPLIT}/(?P<place>seq\d+)/labels/{_STEM}",
    ),
    *(
        Benchmark(
            "Massachusetts Roads",
            f"train{images} with train{labels}",
            LabelScheme(_ROADS, {each.value: frozenset([each.name]) for each in _ROADS}, 1.0),
            f"{_SPLIT}{images}/{_STEM}",
            f"{_SPLIT}{labels}/{_STEM}",
            white_is_blank=True,
        )
        for images, labels in (("/sat", "/map"), ("/input", "/output"), ("", "_labels"))
    ),
)
