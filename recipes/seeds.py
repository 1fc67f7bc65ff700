"""The weights that the runs start from: those of LandGraph 0.1.0, with new graph blocks."""

import subprocess
from dataclasses import replace
from pathlib import Path

from engine.models import file as model_file
from engine.models.file import Model

RELEASE = "617573b"


def released(task: str, work: Path) -> Model:
    """Its graph blocks had next to no effect, so they start again."""
    path, shown = work / f"{task}-0.1.0.safetensors", f"{RELEASE}:engine/weights/{task}.safetensors"
    path.write_bytes(subprocess.check_output(["git", "show", shown], cwd=Path(__file__).parent))
    model = model_file.load(path)
    new = model_file.build(model.card).network.state_dict()
    graphs = {name: tensor for name, tensor in new.items() if name.startswith("graphs.") or ".gnn." in name}
    model.network.load_state_dict(graphs, strict=False)
    return model


def with_adapter(model: Model, donor: Model) -> Model:
    """With DINOv2 beside its encoder, read as `donor` has learned to read it."""
    joined = model_file.build(replace(model.card, settings=model.card.settings | {"encoder": "dinov2"}))
    adapter = {name: each for name, each in donor.network.state_dict().items() if name.startswith("encoder.adapter.")}
    joined.network.load_state_dict(model.network.state_dict() | adapter, strict=False)
    return joined
