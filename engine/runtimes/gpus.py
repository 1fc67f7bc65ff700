"""What can be known of this machine's GPUs without importing torch."""

import os
import shutil
import subprocess  # nosec B404

IDLE_GPU = " (the NVIDIA GPU is idle, as this build of torch is for the CPU alone)"


def has_nvidia_gpu() -> bool:
    """As the driver's own tool sees it, and not hidden on purpose."""
    tool = shutil.which("nvidia-smi")
    if not tool or os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1"):
        return False
    return subprocess.run([tool, "-L"], capture_output=True, timeout=30, check=False).stdout.startswith(b"GPU")  # nosec B603
