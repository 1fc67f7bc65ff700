"""The papers' recipes, as fields of a plan."""

from typing import Any

from engine.training.plan import LossWeights

_GIB_RSS: dict[str, Any] = {
    "architecture": "gib-rss",
    "settings": {"width": 1.75, "finest_graph": 8},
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

PRESETS: dict[str, dict[str, Any]] = {
    "loveda": _GIB_RSS | {"crop": 1024},
    "uavid": _GIB_RSS | {"crop": 1024},
    "potsdam": _GIB_RSS | {"crop": 512},
    "vaihingen": _GIB_RSS | {"crop": 512},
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
