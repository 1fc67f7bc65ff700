"""A model as an ONNX graph from pixels to probabilities, checked against torch before it is kept."""

import logging
import warnings
from pathlib import Path

import numpy as np
import rasterio
import torch
from torch import Tensor, nn

from engine.drawn_scene import draw_scene
from engine.errors import MissingDependencyError, ModelError
from engine.files import staged
from engine.models.file import CARD_KEY, Model
from engine.networks.layers import upsample
from engine.networks.strides import OUTPUT_STRIDE
from engine.runtimes.device import Device
from engine.runtimes.torch_runtime import TorchRuntime
from engine.tasks.registry import TASKS

try:
    import onnxruntime
    import onnxscript  # noqa: F401  # torch's exporter needs it
except ImportError as error:
    raise MissingDependencyError("Export needs ONNX's libraries. Install the engine's 'onnx' extra.") from error

MIN_AGREEMENT = 0.998


class Deployed(nn.Module):
    """[1, bands, size, size], from 0 to 255, to [1, classes, size, size]. The largest probability is the class."""

    def __init__(self, runtime: TorchRuntime) -> None:
        super().__init__()
        self.runtime, self.network, self.task = runtime, runtime.network, TASKS[runtime.card.task]

    def forward(self, image: Tensor) -> Tensor:
        return self.task.probabilities(upsample(self.runtime.unchecked(image).logits, OUTPUT_STRIDE), self.runtime.card)


def export(model: Model, size: int, out: Path) -> float:
    """Returns the share of a test scene's pixels on which both runtimes agree."""
    deployed = Deployed(TorchRuntime(model, Device("cpu", torch.float32))).eval()
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with staged(out) as scratch, torch.no_grad(), warnings.catch_warnings(action="ignore"):
        draw_scene(scratch.with_suffix(".tif"), max(size, 128))
        with rasterio.open(scratch.with_suffix(".tif")) as scene:
            bands = [1 + index % 3 for index in range(len(model.card.bands))]
            image = torch.from_numpy(scene.read(bands, out_dtype="float32")[None, :, :size, :size].copy())
        expected = deployed(image).numpy()  # before tracing, as the first pass loads any frozen encoder
        program = torch.onnx.export(
            deployed, (image,), input_names=["image"], output_names=["probability"], verbose=False
        )
        if program is None:
            raise MissingDependencyError("This torch cannot export to ONNX. Update it.")
        for node in program.model.graph.all_nodes():
            node.metadata_props.clear()  # stack traces, with this machine's paths
        program.model.metadata_props[CARD_KEY] = model.card.to_json()
        program.save(scratch, external_data=False)
        (found,) = onnxruntime.InferenceSession(scratch.read_bytes()).run(None, {"image": image.numpy()})
        agreement = float(np.mean(found.argmax(1) == expected.argmax(1)))
        if agreement < MIN_AGREEMENT:
            raise ModelError(f"The export agrees with torch on only {agreement:.1%} of pixels, and was not kept.")
    return agreement
