"""What the leading plugins run: U-Net on ResNet-34, in ONNX Runtime fp32, on 512-pixel tiles at stride 436."""

import contextlib
import io
import warnings

import numpy as np
import onnxruntime
import torch
from torch import Tensor, nn

from benchmarks.measure import best_seconds
from engine.networks.layers import ConvNorm
from engine.parallel import cores

TILE, STRIDE = 512, 436


class BasicBlock(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        stride = outputs // inputs
        self.body = nn.Sequential(ConvNorm(inputs, outputs, 3, stride), ConvNorm(outputs, outputs, 3, linear=True))
        self.shortcut = ConvNorm(inputs, outputs, 1, stride, linear=True) if stride > 1 else nn.Identity()

    def forward(self, x: Tensor) -> Tensor:
        return (self.body(x) + self.shortcut(x)).relu()


class UNetResNet34(nn.Module):
    """24.4 million parameters, and 120 GMAC a megapixel."""

    def __init__(self) -> None:
        super().__init__()
        self.stem, self.pool = ConvNorm(3, 64, 7, 2), nn.MaxPool2d(3, 2, 1)
        self.stages = nn.ModuleList(
            nn.Sequential(BasicBlock(inputs, width), *(BasicBlock(width, width) for _ in range(depth - 1)))
            for inputs, width, depth in ((64, 64, 3), (64, 128, 4), (128, 256, 6), (256, 512, 3))
        )
        self.decoder = nn.ModuleList(
            nn.Sequential(ConvNorm(inputs, width, 3), ConvNorm(width, width, 3))
            for inputs, width in ((768, 256), (384, 128), (192, 64), (128, 32), (32, 16))
        )
        self.head = nn.Conv2d(16, 1, 3, padding=1)

    def forward(self, image: Tensor) -> Tensor:
        skips = [self.stem(image)]
        x = self.pool(skips[0])
        for stage in self.stages:
            skips.append(x := stage(x))
        skips.pop()
        for block in self.decoder:
            x = nn.functional.interpolate(x, scale_factor=2)
            x = block(torch.cat([x, skips.pop()], 1) if skips else x)
        return self.head(x)


def megapixels_a_second() -> tuple[float, float]:
    """In ONNX Runtime and float32, and as a well-tuned peer would run it. Both count forward passes alone."""
    graph, tile = io.BytesIO(), np.random.default_rng(0).random((1, 3, TILE, TILE), np.float32)
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(UNetResNet34().eval(), (torch.from_numpy(tile),), graph, input_names=["image"], dynamo=False)  # type: ignore[arg-type]
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = cores()
    session = onnxruntime.InferenceSession(graph.getvalue(), options, ["CPUExecutionProvider"])
    plain = best_seconds(lambda: session.run(None, {"image": tile}), 10)
    return STRIDE**2 / 1e6 / plain, STRIDE**2 / 1e6 / _seconds_in_int8(graph.getvalue(), tile)


def _seconds_in_int8(graph: bytes, tile: np.ndarray) -> float:
    """In OpenVINO, quantised by its makers' own tool, with a tile to each core."""
    from engine.runtimes.openvino_library import openvino  # isort: skip, as it turns telemetry off for both

    import nncf

    core = openvino.Core()
    with contextlib.redirect_stdout(io.StringIO()):
        model = nncf.quantize(core.read_model(graph), nncf.Dataset([tile]), subset_size=1, fast_bias_correction=True)
    queue = openvino.AsyncInferQueue(core.compile_model(model, "CPU", {"PERFORMANCE_HINT": "THROUGHPUT"}))

    def several() -> None:
        for _ in range(4 * cores()):
            queue.start_async([tile])
        queue.wait_all()

    return best_seconds(several, 5) / (4 * cores())
