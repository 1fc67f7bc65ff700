"""Which build of PyTorch this computer can use.

uv's own choice goes by the driver alone, so an old card gets a build with no kernels for it. With Intel graphics it
takes a large build that the engine never uses.
"""

from __future__ import annotations

import math
import re
import shutil
import sys
from dataclasses import dataclass

from qgis.core import QgsProcessingFeedback

from .. import processes
from ..resources import tr

CPU = "cpu"


@dataclass(frozen=True)
class Build:
    name: str
    min_driver: int
    min_capability: float
    max_capability: float = math.inf


CUDA_BUILDS = (Build("cu130", 580, 7.5), Build("cu126", 525, 5.0, 9.0), Build("cu128", 570, 7.5))
"""From PyTorch's support matrix, best first. cu128 ends at PyTorch 2.11, and serves new cards with an older driver."""


def choose(gpu: bool, feedback: QgsProcessingFeedback) -> str:
    """A value for uv's --torch-backend. The CPU build for a Mac includes its GPU."""
    if not gpu:
        return CPU
    if tool := shutil.which("nvidia-smi"):
        answer = processes.output_of([tool, "--query-gpu=compute_cap,driver_version", "--format=csv,noheader"])
        cards = [(float(capability), int(driver)) for capability, driver in re.findall(r"(\d+\.\d+), (\d+)", answer)]

        def cards_served(build: Build) -> int:
            return sum(
                build.min_capability <= capability <= build.max_capability and driver >= build.min_driver
                for capability, driver in cards
            )

        best = max(CUDA_BUILDS, key=cards_served)
        if cards_served(best):
            return best.name
        feedback.pushWarning(
            tr(
                "The NVIDIA card or its driver is too old for PyTorch, or does not answer, so the CPU will be used. "
                "For a GTX 900 or later, update the driver and set up again."
            )
        )
    # uv matches AMD's cards to a build by their architecture.
    return "auto" if sys.platform == "linux" and shutil.which("rocm_agent_enumerator") else CPU
