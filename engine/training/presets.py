"""The papers' recipes, as fields of a plan."""

from typing import Any, Literal

from engine.tasks.loss_weights import LossWeights

_GIB_RSS: dict[str, Any] = {
    "architecture": "gib-rss",
    "start": "scratch",
    "epochs": 80,
    "batch": 32,
    "learning_rate": 5e-4,
    "encoder_rate": 1.0,
    "weight_decay": 0.01,
    "schedule": "cosine",
    "plain_crops": True,
    "augment": 0.0,
    "loss": LossWeights(dice=0),
}


def _gib_rss(crop: int) -> dict[str, Any]:
    """The paper's graphs span the crop."""
    return _GIB_RSS | {"crop": crop, "settings": {"width": 1.75, "finest_graph": 8, "reach": crop}}


PresetName = Literal["loveda", "uavid", "potsdam", "vaihingen", "massachusetts"]
PRESETS: dict[str, dict[str, Any]] = {
    "loveda": _gib_rss(1024),
    "uavid": _gib_rss(1024),
    "potsdam": _gib_rss(512),
    "vaihingen": _gib_rss(512),
    "massachusetts": _GIB_RSS
    | {
        "architecture": "hns-gnn",
        "settings": {"width": 2.0},
        "epochs": 50,
        "batch": 20,
        "learning_rate": 1e-3,
        "weight_decay": 0.0,
        "schedule": "constant",
        "loss": LossWeights(dice=0, balance=1, border=1, consistency=1),
    },
}
