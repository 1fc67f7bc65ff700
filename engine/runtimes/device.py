"""Where a network runs, and in what precision."""

import re
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

import torch
import torch.nn.functional as F
from torch.overrides import TorchFunctionMode

from engine.errors import DeviceError
from engine.runtimes.gpus import IDLE_GPU, has_nvidia_gpu


def _best() -> str:
    # A GPU that torch was built for but cannot start is chosen all the same, so that the cause is reported.
    if torch.cuda.is_available() or (torch.version.cuda and has_nvidia_gpu()):
        return "cuda"
    return "mps" if torch.backends.mps.is_available() else "cpu"


def device_names(asked: str) -> list[str]:
    """Every CUDA GPU for auto or cuda, or else those of a list with commas."""
    if asked in ("auto", "cuda") and torch.cuda.device_count() > 1:
        return [f"cuda:{index}" for index in range(torch.cuda.device_count())]
    return [name.strip() for name in asked.split(",")]


def cuda_precision(capability: tuple[int, int], name: str) -> torch.dtype:
    if capability >= (8, 0):
        return torch.bfloat16
    # Turing cards with no tensor cores (GTX 16, MX, and Quadro T400 to T2000) can give NaN in float16, and gain little.
    has_tensor_cores = (7, 0) <= capability < (7, 5) or re.search(r"\bRTX\b|\bT(4|4G|10|40)\b", name)
    return torch.float16 if has_tensor_cores else torch.float32


def is_finite(tensor: torch.Tensor) -> bool:
    return bool(tensor.sum(dtype=torch.float32).isfinite())  # one pass, and no mask


class _ContiguousInputs(TorchFunctionMode):
    """On Apple's GPU these layers' backward passes are wrong, or crash, for an input that has its channels last."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func in (F.batch_norm, F.avg_pool2d, F.adaptive_avg_pool2d, F.max_pool2d):
            args = (args[0].contiguous(), *args[1:])
        return func(*args, **(kwargs or {}))


class Device:
    def __init__(self, asked: str = "auto", precision: torch.dtype | None = None) -> None:
        name = _best() if asked == "auto" else asked
        try:
            self.place = torch.device(name)
            torch.ones(1, device=self.place).add_(1).cpu()
        except (RuntimeError, AssertionError, ImportError) as error:
            cause = str(error).partition("\n")[0].partition(". ")[0].rstrip(".")
            raise DeviceError(f"Cannot use the device '{name}': {cause}. Choose the device cpu instead.") from error
        self.idle_gpu = asked == "auto" and self.is_cpu and has_nvidia_gpu()
        self.precision = precision or self._fast_precision()
        self.training_layout = torch.contiguous_format if self.place.type == "mps" else torch.channels_last

    def _fast_precision(self) -> torch.dtype:
        if self.place.type == "cuda":
            return cuda_precision(torch.cuda.get_device_capability(self.place), torch.cuda.get_device_name(self.place))
        if self.place.type == "mps":
            return torch.float16
        # Without these instructions bfloat16 is emulated, ten times slower than float32.
        return torch.bfloat16 if torch.cpu.get_capabilities().get("avx512_bf16") else torch.float32

    @property
    def is_cpu(self) -> bool:
        return self.place.type == "cpu"

    def autocast(self) -> torch.autocast:
        return torch.autocast(self.place.type, self.precision, enabled=self.precision != torch.float32)

    @contextmanager
    def training_pass(self) -> Iterator[None]:
        """For a forward pass that gradients will go back through. Graph blocks put channels last, whatever came in."""
        with self.autocast(), nullcontext() if self.training_layout == torch.channels_last else _ContiguousInputs():
            yield

    def __str__(self) -> str:
        if self.place.type == "cuda":
            name = f"{torch.cuda.get_device_name(self.place)} (CUDA)"
        else:
            name = "the CPU" if self.is_cpu else "the Apple GPU"
        return f"{name}, in {str(self.precision).removeprefix('torch.')}{IDLE_GPU * self.idle_gpu}"
