"""Where a network runs, and in what precision."""

import os
import shutil
import subprocess  # nosec B404

import torch

from engine.errors import DeviceError


def has_nvidia_gpu() -> bool:
    """As the driver's own tool sees it, and not hidden on purpose."""
    tool = shutil.which("nvidia-smi")
    if not tool or os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1"):
        return False
    return subprocess.run([tool, "-L"], capture_output=True, timeout=30, check=False).stdout.startswith(b"GPU")  # nosec B603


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


class Device:
    def __init__(self, asked: str = "auto") -> None:
        name = _best() if asked == "auto" else asked
        try:
            self.place = torch.device(name)
            torch.ones(1, device=self.place).add_(1).cpu()
        except (RuntimeError, AssertionError, ImportError) as error:
            cause = str(error).partition("\n")[0].partition(". ")[0].rstrip(".")
            raise DeviceError(f"Cannot use the device '{name}': {cause}. Choose the device cpu instead.") from error
        self.idle_gpu = asked == "auto" and self.is_cpu and has_nvidia_gpu()
        self.precision = self._fast_precision()

    def _fast_precision(self) -> torch.dtype:
        if self.place.type == "cuda":
            generation = torch.cuda.get_device_capability(self.place)[0]
            return torch.bfloat16 if generation >= 8 else torch.float16 if generation == 7 else torch.float32
        if self.place.type == "mps":
            return torch.float16
        # Without these instructions bfloat16 is emulated, ten times slower than float32.
        return torch.bfloat16 if torch.cpu.get_capabilities().get("avx512_bf16") else torch.float32

    @property
    def is_cpu(self) -> bool:
        return self.place.type == "cpu"

    def autocast(self) -> torch.autocast:
        return torch.autocast(self.place.type, self.precision, enabled=self.precision != torch.float32)

    def __str__(self) -> str:
        if self.place.type == "cuda":
            name = f"{torch.cuda.get_device_name(self.place)} (CUDA)"
        else:
            name = "the CPU" if self.is_cpu else "the Apple GPU"
        idle = " (the NVIDIA GPU is idle, as this build of torch is for the CPU alone)" * self.idle_gpu
        return f"{name}, in {str(self.precision).removeprefix('torch.')}{idle}"
