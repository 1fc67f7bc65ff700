"""OpenVINO, imported without its telemetry."""

import sys

# With no such module, it uses a stub that sends nothing and writes nothing.
sys.modules.setdefault("openvino_telemetry", None)  # type: ignore[arg-type]

import openvino.frontend  # noqa: E402

__all__ = ["openvino"]
