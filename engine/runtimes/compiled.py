"""Networks compiled by OpenVINO for this CPU, and kept on disk. Opening one needs no torch."""

import contextlib
import copy
import functools
import hashlib
import io
import json
import os
import threading
import zlib
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import platformdirs
from numpy.typing import NDArray

from engine.errors import OutputError
from engine.files import staged
from engine.models.card import ModelCard
from engine.parallel import cores, usable_cores
from engine.progress import Progress
from engine.runtimes.openvino_library import openvino

if TYPE_CHECKING:
    from engine.models.file import Model

MAX_KEPT = 16
SOURCES = ("models", "networks", "runtimes")
"""The engine's packages that a conversion depends on."""

_converting = threading.Lock()


@dataclass(frozen=True)
class _Stored:
    card: ModelCard
    alignment: int
    blob: bytes
    """Empty if the conversion failed, so that it is not tried again."""

    def to_bytes(self) -> bytes:
        content = json.dumps([self.card.to_json(), self.alignment]).encode() + b"\n" + self.blob
        return content + zlib.crc32(content).to_bytes(4)

    @staticmethod
    def read(path: Path) -> "_Stored | None":
        """None if it is missing or damaged."""
        with contextlib.suppress(OSError), path.open("rb") as file:
            header, blob, checksum = file.readline(), file.read(path.stat().st_size - file.tell() - 4), file.read()
            if header and zlib.crc32(blob, zlib.crc32(header)).to_bytes(4) == checksum:
                card, alignment = json.loads(header)
                return _Stored(ModelCard(**json.loads(card)), alignment, blob)
        return None


class Compiled:
    def __init__(self, stored: _Stored) -> None:
        self.card, self.alignment, self._blob = stored.card, stored.alignment, stored.blob
        self._lock, self._threads, self._model, self._idle = threading.Lock(), 0, None, list[Any]()

    def run(self, pixels: NDArray[np.uint8], threads: int) -> list[NDArray[np.float32]]:
        """One image, on so many threads. As many may be under way as the cores allow."""
        with self._lock:
            if threads != self._threads:
                self._threads, self._idle = threads, []
                self._model = _core().import_model(self._blob, "CPU", _settings(threads))
            idle = self._idle
            request = idle.pop() if idle else self._model.create_infer_request()  # type: ignore[attr-defined]
        outputs = list(request.infer([pixels[None]], share_inputs=True).to_tuple())
        idle.append(request)
        return outputs

    def rest(self) -> None:
        """It holds a tile's worth of memory for each core that it has used."""
        with self._lock:
            self._threads, self._model, self._idle = 0, None, []


def compiled(
    identity: bytes, load: Callable[[], "Model | None"], progress: Progress, *, features: bool = False
) -> Compiled | None:
    """`identity` tells the model from all others, and `load` gives it if it must be converted. None if it cannot be."""
    path = _path(identity, features)
    with _converting:
        if stored := _Stored.read(path):
            with contextlib.suppress(OSError):
                path.touch()
        elif model := load():
            _keep(stored := _converted(model, progress, features), path)
    return Compiled(stored) if stored and stored.blob else None


def _converted(model: "Model", progress: Progress, features: bool) -> _Stored:
    from engine.runtimes.conversion import Conversion

    progress.note("Preparing the model for this CPU, which is done once.")
    conversion, blob = Conversion(copy.deepcopy(model), _weight_levels(), features=features), io.BytesIO()
    try:
        _core().compile_model(conversion.graph(), "CPU", _settings(cores())).export_model(blob)
        stored = _Stored(model.card, conversion.runtime.alignment, blob.getvalue())
        conversion.check(lambda pixels: Compiled(stored).run(pixels, cores())[0])
    except MemoryError:
        raise
    except Exception as error:  # its errors have no base of their own
        cause = str(error).strip().rpartition("\n")[2]
        progress.warn(f"OpenVINO cannot run this model, so torch runs it, more slowly. The cause: {cause}")
        return _Stored(model.card, 0, b"")
    return stored


def _keep(stored: _Stored, path: Path) -> None:
    with contextlib.suppress(OSError, OutputError):  # with nowhere to keep it, it is made again next time
        with staged(path, protect=False) as scratch:
            scratch.write_bytes(stored.to_bytes())
        for old in sorted(path.parent.glob("*.blob"), key=os.path.getmtime)[:-MAX_KEPT]:
            old.unlink()


@functools.cache
def _core() -> Any:
    return openvino.Core()


def _settings(threads: int) -> dict[str, Any]:
    # Dask limits each job to a core, and runs several in one process.
    streams = usable_cores() if threads == 1 else max(1, cores() // threads)
    settings = {"NUM_STREAMS": str(streams), "INFERENCE_NUM_THREADS": streams * threads, "ENABLE_CPU_PINNING": False}
    return settings | {"INFERENCE_PRECISION_HINT": "f32"} if _held_to_avx2() else settings


def _held_to_avx2() -> bool:
    """Its kernels obey this variable, but its choice of precision does not."""
    return os.environ.get("ONEDNN_MAX_CPU_ISA", "").upper() == "AVX2"


def _weight_levels() -> int:
    """Without VNNI, two products are added in 16 bits, which 8-bit weights would overflow."""
    import torch

    found = torch.cpu.get_capabilities()
    return 127 if (found.get("avx512_vnni") or found.get("avx_vnni")) and not _held_to_avx2() else 63


def _path(identity: bytes, features: bool) -> Path:
    name = hashlib.sha256(_circumstances() + bytes([features]) + identity).hexdigest()[:32]
    return platformdirs.user_cache_path("landgraph", appauthor=False) / "compiled" / f"{name}.blob"


def is_loadable() -> bool:
    with contextlib.suppress(RuntimeError):
        return bool(_circumstances())
    return False


@functools.cache
def _circumstances() -> bytes:
    """A home folder may serve several machines, and several versions."""
    cpu = [_core().get_property("CPU", each) for each in ("FULL_DEVICE_NAME", "OPTIMIZATION_CAPABILITIES")]
    flags = [name for name, found in np._core._multiarray_umath.__cpu_features__.items() if found]  # type: ignore[attr-defined]
    files = sorted(file for package in SOURCES for file in (Path(__file__).parents[1] / package).rglob("*.py"))
    versions = repr((cpu, flags, _held_to_avx2(), openvino.get_version()))
    return versions.encode() + b"".join(file.read_bytes() for file in files)
