"""The training runs, in order. Each is a plan for `engine.train`."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from engine.training.plan import Plan

FAVOUR = {
    "roofs/building": 5, "roofs/*_roofs": 3, "massachusetts-roofs/building": 4, "shanghai/water": 2, "traced/road": 2,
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
        fields: dict[str, Any] = {"synthesis": 1.0, "zoom": 1.2, "encoder_rate": 0.6}
        fields |= TASKS[self.architecture] | self.settings
        favour = {name: factor for name, factor in FAVOUR.items() if name.partition("/")[0] in self.shares}
        if self.architecture == "hns-gnn":
            favour = {name: factor for name, factor in favour.items() if "*" in name}
            favour |= {f"{group}/road": 2 for group in self.shares}
        fields |= {"val": [str(data / name) for name in fields["val"]], "favour": favour}
        return Plan(
            self.architecture,
            [str(work / self.labels / group) for group in self.shares],
            list(self.shares.values()),
            **fields,
            start=str(work / f"{self.start}.safetensors"),
        )


def _shares(text: str) -> dict[str, float]:
    return {group: float(share) for group, _, share in (each.partition("=") for each in text.split())}


GROUND = Stage(
    "ground", "gib-rss", "landcover-seed", "probed",
    _shares("roofs=16 towns=15 massachusetts-roofs=4 traced=12 vegas=7 shanghai=9 massachusetts=8 dubai=6 usa=13 "
            "drone=10"),
    {"steps": 1500, "settings": {"encoder": "dinov2"}},
)  # fmt: skip
OUTLINES = Stage(
    "outlines", "gib-rss", "ground", "probed",
    _shares("roofs=38 towns=26 massachusetts-roofs=12 traced=8 shanghai=3 massachusetts=3 dubai=2 usa=8"),
    {"steps": 1300, "learning_rate": 0.0016, "seed": 1},
)  # fmt: skip
LANDCOVER = Stage(
    "landcover-accurate", "gib-rss", "outlines", "taught",
    _shares("roofs=20 towns=15 massachusetts-roofs=7 traced=9 vegas=9 shanghai=8 massachusetts=7 dubai=9 usa=12 "
            "drone=8"),
    {"steps": 2800, "learning_rate": 0.0014, "seed": 2},
)  # fmt: skip
ROADS = Stage(
    "roads-accurate-broad", "hns-gnn", "roads-seed", "taught",
    _shares("traced=17 towns=13 vegas=12 shanghai=8 massachusetts=7 more-roads=19 dubai=8 usa=11 drone=4 roofs=3"),
    {"steps": 2400, "learning_rate": 0.0016, "augment": 0.9, "grey": 0.1},
)  # fmt: skip
FAST = {"crop": 320, "batch": 6, "encoder_rate": 0.9, "augment": 0.65, "synthesis": 0.8}
"""A small network underfits the full augmentation. Crops are larger, as it sees no windows' edges in use."""
FAST_LANDCOVER = Stage(
    "landcover-fast", "gib-rss", LANDCOVER.name, "distilled",
    _shares("roofs=18 towns=12 massachusetts-roofs=7 traced=9 vegas=10 shanghai=8 massachusetts=8 dubai=10 usa=13 "
            "drone=8"),
    FAST | {"steps": 5400, "seed": 3, "settings": {"encoder": "mobilenet"}},
)  # fmt: skip
FAST_ROADS = Stage(
    "roads-fast-broad", "hns-gnn", "roads-fast-seed", "distilled-roads",
    _shares("traced=15 towns=11 vegas=10 shanghai=7 massachusetts=3 more-roads=33 dubai=7 usa=9 drone=3 roofs=2"),
    FAST | {"steps": 2700, "learning_rate": 0.0013, "grey": 0.2, "seed": 1},
)  # fmt: skip
# Only Massachusetts' labels follow a road under trees, and without a finish on them networks come out in pieces.
JOINED = _shares("more-roads=58 traced=11 towns=9 vegas=7 shanghai=5 dubai=5 usa=5")
FINISH = {"learning_rate": 0.0007, "augment": 0.5, "synthesis": 0.6, "zoom": 1.05, "seed": 5}
JOINED_ROADS = Stage("roads-accurate", "hns-gnn", ROADS.name, "distilled-roads", JOINED, FINISH | {"steps": 520})
JOINED_FAST_ROADS = Stage(
    "roads-fast", "hns-gnn", FAST_ROADS.name, "distilled-roads", JOINED, FAST | FINISH | {"steps": 900, "grey": 0.25}
)
