"""Where a network runs, and in what precision."""

import torch

from engine.errors import Refusal


class Device:
    def __init__(self, name: str = "auto") -> None:
        if name == "auto":
            name = "cuda" if torch.cuda.is_available() else "mps" if torch.backends.mps.is_available() else "cpu"
        try:
            self.place = torch.device(name)
            torch.ones(1, device=self.place).add_(1).cpu()
        except (RuntimeError, AssertionError, ImportError) as error:
            cause = str(error).partition("\n")[0].partition(". ")[0].rstrip(".")
            raise Refusal(f"Cannot use the device '{name}': {cause}. Choose the device cpu instead.") from error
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
        return f"{name}, in {str(self.precision).removeprefix('torch.')}"
