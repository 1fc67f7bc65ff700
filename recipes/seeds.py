"""The weights that the runs start from: those of LandGraph 0.1.0, with new graph blocks."""

import subprocess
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
