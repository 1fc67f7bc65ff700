"""The training runs, in order. Each is a plan for `engine.train`."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from engine.training.plan import Plan

FAVOUR = {
    "roofs/building": 5, "roofs/*_roofs": 3, "massachusetts-roofs/building": 4, "shanghai/water": 2, "traced/road": 2,
    "drawn/building": 5, "drawn/road": 2, "dubai/building": 4, "drawn/tree": 1.5,
    "towns/building": 2, "towns/road": 2, "towns/*kampala*": 2, "towns/*nepal*": 2, "towns/*philippines*": 3,
}  # fmt: skip
TASKS: dict[str, dict[str, Any]] = {
    "gib-rss": {"pixel_size_m": [0.3, 1.0], "val": ["world-landcover", "mixed-landcover"]},
    "hns-gnn": {"pixel_size_m": [0.5, 1.0], "val": ["world-landcover", "massachusetts-roads"]},
}
SCORED = {
    "landcover": ("world-landcover", "mixed-landcover", "massachusetts-landcover", "dubai-landcover"),
    "roads": ("world-landcover", "massachusetts-roads", "dubai-landcover"),
}
"""The datasets whose val scores go in each card."""
OPEN_ROADS = ("roofs", "usa", "drone", "vegas", "shanghai")
"""The groups whose labels leave roads, or their width, to a teacher."""


@dataclass(frozen=True)
class Stage:
    name: str
    architecture: str
    start: str
    """An earlier stage."""
    labels: str
    """The step that made them."""
    shares: dict[str, float]
    """By group of sources."""
    settings: dict[str, Any] = field(default_factory=dict)
    """Other fields of the plan."""

    def plan(self, data: Path, work: Path) -> Plan:
        fields: dict[str, Any] = {"optimiser": "muon"} | TASKS[self.architecture] | self.settings
        favour = {name: factor for name, factor in FAVOUR.items() if name.partition("/")[0] in self.shares}
        if self.architecture == "hns-gnn":
            favour = {name: factor for name, factor in favour.items() if "*" in name}
            favour |= {f"{group}/road": 2 for group in self.shares}
        fields |= {"val": [str(data / name) for name in fields["val"]], "favour": favour}
        return Plan(
            self.architecture,
            [str(work / ("" if group.startswith("drawn") else self.labels) / group) for group in self.shares],
            list(self.shares.values()),
            **fields,
            start=str(work / f"{self.start}.safetensors"),
        )


def _shares(text: str) -> dict[str, float]:
    return {group: float(share) for group, _, share in (each.partition("=") for each in text.split())}


TEACHER = Stage(
    "teacher", "gib-rss", "", "open",
    _shares("drawn=25 roofs=25 towns=12 massachusetts-roofs=5 traced=10 vegas=4 shanghai=4 massachusetts=3 dubai=2 "
            "usa=8 drone=2"),
    {"augment": 0.7, "synthesis": 0.4, "zoom": 1.1},
)  # fmt: skip
SMALL = {"crop": 320, "batch": 6, "encoder_rate": 0.9, "augment": 0.55, "synthesis": 0.4, "zoom": 1.1}
"""A small network underfits the full augmentation."""
HYBRID = {"settings": {"encoder": "dinov2"}, "encoder_rate": 0.9, "augment": 0.7, "synthesis": 0.4, "zoom": 1.1}
JOINED = {"loss": {"gaps": 0.08}, "grey": 0.1}
LANDCOVER_SHARES = _shares(
    "drawn=22 roofs=13 towns=8 massachusetts-roofs=7 traced=5 vegas=8 shanghai=5 massachusetts=6 dubai=10 usa=13 "
    "drone=5"
)
SMALL_LANDCOVER = Stage(
    "landcover-small", "gib-rss", "landcover-seed", "taught", LANDCOVER_SHARES,
    SMALL | {"steps": 3500, "crop": 224, "batch": 12, "learning_rate": 0.0024, "augment": 0.65, "zoom": 1.2},
)  # fmt: skip
SMALL_ROADS = Stage(
    "roads-small", "hns-gnn", "roads-seed", "probed",
    _shares("more-roads=36 massachusetts=12 drawn-roads=15 traced=10 towns=6 vegas=8 shanghai=6 dubai=4 usa=3"),
    SMALL | JOINED | {"steps": 4200, "learning_rate": 0.0016},
)  # fmt: skip
BROAD_LANDCOVER = Stage(
    "landcover-broad", "gib-rss", SMALL_LANDCOVER.name, "taught", LANDCOVER_SHARES,
    HYBRID | {"steps": 2200, "learning_rate": 0.0016, "augment": 0.8, "zoom": 1.25, "seed": 1},
)  # fmt: skip
BROAD_ROADS = Stage(
    "roads-broad", "hns-gnn", SMALL_ROADS.name, "taught",
    _shares("more-roads=32 massachusetts=10 drawn-roads=14 traced=10 towns=6 vegas=8 shanghai=6 dubai=4 usa=7 drone=3"),
    HYBRID | JOINED | {"steps": 3000, "learning_rate": 0.0012, "seed": 1},
)  # fmt: skip
# In a small crop the deepest layers always reach its edge, and then go astray in the middle of a large tile.
WIDE = {"crop": 512, "batch": 2, "keep_statistics": True, "learning_rate": 0.0005, "seed": 3}
LANDCOVER = Stage(
    "landcover-accurate", "gib-rss", BROAD_LANDCOVER.name, "taught", LANDCOVER_SHARES,
    BROAD_LANDCOVER.settings | WIDE | {"steps": 1000},
)  # fmt: skip
ROADS = Stage(
    "roads-accurate", "hns-gnn", BROAD_ROADS.name, "taught", BROAD_ROADS.shares,
    BROAD_ROADS.settings | WIDE | {"steps": 1200, "augment": 0.55},
)  # fmt: skip
FAST_LANDCOVER = Stage(
    "landcover-fast", "gib-rss", SMALL_LANDCOVER.name, "distilled", LANDCOVER_SHARES,
    SMALL | WIDE | {"steps": 1500, "augment": 0.7, "zoom": 1.25},
)  # fmt: skip
FAST_ROADS = Stage(
    "roads-fast", "hns-gnn", SMALL_ROADS.name, "distilled-roads", ROADS.shares,
    SMALL | JOINED | WIDE | {"steps": 2000},
)  # fmt: skip
