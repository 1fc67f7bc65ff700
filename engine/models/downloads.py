"""Pretrained weights that are too large to ship: fetched once into the Hugging Face cache, and verified."""

import contextlib
import hashlib
import os
import shutil
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from huggingface_hub import constants as hub_settings

from engine.errors import Cancelled, DownloadError
from engine.progress import Progress

FILE = "model.safetensors"
RETRY_SECONDS = 300
"""How long a failure is remembered, so that a batch does not wait for the network at each image."""


@dataclass(frozen=True)
class Download:
    name: str
    repository: str
    revision: str
    sha256: str
    size: int

    @property
    def path(self) -> Path:
        """Where the hub's client keeps it, so that a copy which another program fetched serves too."""
        folder = "--".join(["models", *self.repository.split("/")])
        return Path(hub_settings.HF_HUB_CACHE, folder, "snapshots", self.revision, FILE)

    def __str__(self) -> str:
        return f"{self.name} ({self.size / 1e6:.0f} MB)"


DINOV2_SMALL = Download(
    "DINOv2-small",
    "facebook/dinov2-small",
    "ed25f3a31f01632728cabb09d1542f84ab7b0056",  # pragma: allowlist secret
    "ae1e99fcefd534ed978cdeb8326f08030c96e28b7a81ffcbc98a857c84d14be1",  # pragma: allowlist secret
    88_249_960,
)
IMAGENET_MOBILENET = Download(
    "the ImageNet weights",
    "timm/mobilenetv4_conv_small.e2400_r224_in1k",
    "331fb803779522b685cf942e15f914fb6741c1eb",  # pragma: allowlist secret
    "7a7102ec18f62bbfb555b6fe829bbb5af749516b84174926c29ffdfdfc03aec4",  # pragma: allowlist secret
    15_223_016,
)

_failures: dict[Download, tuple[float, str]] = {}


def is_fetched(download: Download) -> bool:
    """Whether a sound copy is here. It is hashed once, and again only if its size or time changes."""
    if not download.path.is_file():
        return False
    status = download.path.stat()
    state = os.fsencode(f"{status.st_size} {status.st_mtime_ns} {download.path}")
    record = Path(hub_settings.HF_ASSETS_CACHE, "landgraph", "verified", download.sha256)
    if record.is_file() and record.read_bytes() == state:
        return True
    if not _matches(download, download.path):
        return False
    with contextlib.suppress(OSError):  # a cache that is shared may be read-only
        record.parent.mkdir(parents=True, exist_ok=True)
        record.write_bytes(state)
    return True


def fetch(download: Download, progress: Progress) -> Path:
    """The verified file, downloaded if need be."""
    if is_fetched(download):
        return download.path
    failed_at, cause = _failures.get(download, (0, ""))
    if not cause or time.monotonic() - failed_at > RETRY_SECONDS:
        try:
            _download(download, progress)
        except Cancelled:
            raise
        except Exception as error:  # each version of the client has its own errors
            cause = str(error).partition("\n")[0].rstrip(".") or type(error).__name__
        else:
            if is_fetched(download):
                return download.path
            cause = "what arrived does not match its checksum"
        _failures[download] = time.monotonic(), cause
    raise DownloadError(
        f"Cannot download {download} from {hub_settings.ENDPOINT.partition('://')[2]}: {cause}. Connect to the "
        "internet and run `landgraph download`, or test the engine in LandGraph's settings in QGIS. "
        "The page docs/install.md covers computers with no internet."
    )


def forget_failures() -> None:
    """Have the next `fetch` ask the network, even if that has just failed."""
    _failures.clear()


def take_from(download: Download, folder: Path) -> Path:
    """Install a copy that was carried over in `folder`, under any name."""
    for carried in sorted(folder.rglob("*.safetensors")):
        if not is_fetched(download) and _matches(download, carried):
            download.path.parent.mkdir(parents=True, exist_ok=True)
            os.replace(shutil.copyfile(carried, download.path.with_suffix(f".{os.getpid()}")), download.path)
    if not is_fetched(download):
        raise DownloadError(
            f"{folder} has no sound copy of {download}. "
            "Make one on a connected computer with `landgraph download --out FOLDER`."
        )
    return download.path


def _matches(download: Download, path: Path) -> bool:
    if path.stat().st_size != download.size:
        return False
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest() == download.sha256


def _download(download: Download, progress: Progress) -> None:
    import huggingface_hub as hub
    from tqdm import tqdm

    class Bar(tqdm):
        def __init__(self, *_: Any, initial: int = 0, **__: Any) -> None:
            super().__init__(disable=True, initial=initial)

        def update(self, n: float | None = 1) -> None:
            self.n += n or 0
            progress.advance(min(self.n / download.size, 1), f"downloading {download.name}")

    with _client_settings():
        # One request with no retries, which fails at once and with its cause where there is no network.
        address = hub.hf_hub_url(download.repository, FILE, revision=download.revision)
        hub.get_hf_file_metadata(address, token=False, timeout=hub_settings.HF_HUB_ETAG_TIMEOUT)
        progress.note(f"Downloading {download}. This happens once.")
        hub.hf_hub_download(
            download.repository,
            FILE,
            revision=download.revision,
            token=False,
            force_download=download.path.exists(),
            tqdm_class=Bar,
        )  # nosec B615


@contextlib.contextmanager
def _client_settings() -> Iterator[None]:
    """For this download alone, as a notebook may use the client for other things."""
    from unittest.mock import patch

    from huggingface_hub import logging as hub_log

    with (
        patch.multiple(
            hub_settings,
            HF_HUB_DISABLE_TELEMETRY=True,
            HF_HUB_DISABLE_SYMLINKS_WARNING=True,
            HF_HUB_DISABLE_XET=True,  # that transfer has a network stack of its own, which Cancel does not reach
            DOWNLOAD_CHUNK_SIZE=2**18,
        ),
        contextlib.ExitStack() as stack,
    ):
        stack.callback(hub_log.set_verbosity, hub_log.get_verbosity())
        hub_log.set_verbosity_error()
        yield
