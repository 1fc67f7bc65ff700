"""A torch network as an OpenVINO graph, by tracing it. No network is written a second time."""

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import NDArray
from torch import Tensor, nn

from engine.models.file import Model
from engine.runtimes.device import Device
from engine.runtimes.openvino_library import openvino
from engine.runtimes.quantisation import quantised
from engine.runtimes.torch_runtime import TorchRuntime

PAST_THE_REACH = (32, 96)
"""The traced input is this much larger than a graph. With cells that are part padding, the trace holds for any size."""
MAX_ERROR = 0.05
"""Of a conversion's logits, against their size, besides what rounding explains."""


class Conversion(nn.Module):
    """From uint8 pixels of any size to the logits, the finest borders if any, and perhaps the features."""

    def __init__(self, model: Model, weight_levels: int, *, features: bool) -> None:
        """Takes the network over."""
        super().__init__()
        self.runtime = TorchRuntime(model, Device("cpu", torch.float32))
        self.network, self.card, self.features = self.runtime.network, model.card, features
        self.rounding = quantised(self.network, model.ranges, weight_levels)

    def forward(self, pixels: Tensor) -> tuple[Tensor, ...]:
        with self.rounding:
            output = self.runtime.unchecked(pixels)
        return output.logits, *output.borders[-1:], *(output.features if self.features else ())

    def graph(self) -> Any:
        from openvino._offline_transformations import apply_moc_transformations
        from openvino.frontend import ConversionExtension, FrontEndManager
        from openvino.frontend.pytorch.ts_decoder import TorchScriptPythonDecoder

        example = self._picture(*(self.card.network_settings.reach + more for more in PAST_THE_REACH))
        with torch.no_grad(), warnings.catch_warnings(action="ignore"):
            trace = torch.jit.trace(self, example, check_trace=False)
            decoder = TorchScriptPythonDecoder(trace, example_input=(example,))  # `load` does not keep it alive
            # The front end itself, as `convert_model` reports each use to its makers.
            front_end = FrontEndManager().load_by_framework("pytorch")
            front_end.add_extension(ConversionExtension("aten::mT", _transposed))
            front_end.add_extension(ConversionExtension("aten::pixel_shuffle", _shuffled))
            source = front_end.load(decoder)
            (pixels,) = source.get_inputs()
            source.set_element_type(pixels, openvino.Type.u8)
            source.set_partial_shape(pixels, openvino.PartialShape([1, len(self.card.bands), -1, -1]))
            graph = front_end.convert(source)
        apply_moc_transformations(graph, cf=False)
        return graph

    @torch.no_grad()
    def check(self, logits_of: Callable[[NDArray[np.uint8]], NDArray[np.float32]]) -> None:
        """On a size that was not traced."""
        pixels = self._picture(160, 416)
        exact, found = self.runtime.unchecked(pixels).logits, torch.from_numpy(logits_of(pixels[0].numpy()))
        error, rounding, size = (each.abs().mean() for each in (found - exact, self(pixels)[0] - exact, exact))
        if not error <= 2 * rounding + MAX_ERROR * size:
            raise RuntimeError("its output differs from torch's.")

    def _picture(self, height: int, width: int) -> Tensor:
        cells = torch.rand(1, len(self.card.bands), 9, 14, generator=torch.Generator().manual_seed(0))
        return (
            40 + 90 * F.interpolate(cells, (height, width)) + 60 * F.interpolate(cells[:, :1].mT, (height, width))
        ).byte()


def _shuffled(node: Any) -> Any:
    """OpenVINO's own translation takes a fifth of the whole pass."""
    factor = node.get_input(1).get_node().data.item()
    return openvino.opset13.depth_to_space(node.get_input(0), "depth_first", factor).outputs()


def _transposed(node: Any) -> Any:
    ops, x = openvino.opset13, node.get_input(0)
    *others, rows, columns = range(x.get_partial_shape().rank.get_length())
    return ops.transpose(x, [*others, columns, rows]).outputs()
