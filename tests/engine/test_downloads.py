import hashlib
import http.server
import threading
from types import SimpleNamespace

import numpy as np
import pytest
from huggingface_hub import constants, hf_hub_url
from scenes import run

from engine.errors import Cancelled, DownloadError
from engine.models import downloads
from engine.models.downloads import Download, fetch, is_fetched, take_from
from engine.progress import Progress

CONTENT = np.random.default_rng(0).bytes(2**20)
WEIGHTS = Download("Weights", "someone/weights", "a" * 40, hashlib.sha256(CONTENT).hexdigest(), len(CONTENT))


class Recorded(Progress):
    def __init__(self, cancel=False):
        self.steps, self.cancel = [], cancel

    def advance(self, done, detail=""):
        self.steps.append(done)
        if self.cancel:
            raise Cancelled


@pytest.fixture
def hub(tmp_path, monkeypatch):
    state = SimpleNamespace(content=CONTENT, status=200, requests=[])

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_HEAD(self):
            state.requests.append((self.command, self.path, self.headers))
            self.send_response(state.status)
            self.send_header("Content-Length", len(state.content))
            self.send_header("ETag", f'"{WEIGHTS.sha256}"')
            self.send_header("X-Repo-Commit", WEIGHTS.revision)
            self.end_headers()

        def do_GET(self):
            self.do_HEAD()
            self.wfile.write(state.content)

        def log_message(self, *_):
            pass

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        address = f"http://127.0.0.1:{server.server_port}"
        template = constants.HUGGINGFACE_CO_URL_TEMPLATE.replace(constants.ENDPOINT, address)
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        monkeypatch.setattr(constants, "ENDPOINT", address)
        assert hf_hub_url(WEIGHTS.repository, "file").startswith(address)
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
        monkeypatch.setattr(constants, "HF_ASSETS_CACHE", str(tmp_path / "assets"))
        monkeypatch.setattr(downloads, "_failures", {})
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield state
        server.shutdown()


def test_the_pinned_revision_is_fetched_and_hashed_once(hub, monkeypatch):
    monkeypatch.setenv("HF_TOKEN", "private")
    assert not is_fetched(WEIGHTS) and not hub.requests
    progress = Recorded()
    assert fetch(WEIGHTS, progress).read_bytes() == CONTENT
    assert progress.steps == [0.25, 0.5, 0.75, 1]
    for _, path, headers in hub.requests:
        assert path == f"/someone/weights/resolve/{WEIGHTS.revision}/model.safetensors"
        assert "torch" not in headers["User-Agent"] and "Authorization" not in headers

    hub.requests.clear()
    monkeypatch.delattr(downloads, "_matches")
    assert fetch(WEIGHTS, Progress()) == WEIGHTS.path and not hub.requests


def test_a_wrong_or_damaged_file_is_never_used(hub):
    hub.content = CONTENT[::-1]
    with pytest.raises(DownloadError, match="checksum"):
        fetch(WEIGHTS, Progress())
    assert not is_fetched(WEIGHTS)
    hub.content = CONTENT
    downloads.forget_failures()
    fetch(WEIGHTS, Progress()).write_bytes(CONTENT[:1000])
    assert not is_fetched(WEIGHTS)
    assert fetch(WEIGHTS, Progress()).read_bytes() == CONTENT


def test_cancel_stops_the_download_and_is_no_failure(hub):
    progress = Recorded(cancel=True)
    with pytest.raises(Cancelled):
        fetch(WEIGHTS, progress)
    assert progress.steps == [0.25] and not is_fetched(WEIGHTS)
    assert fetch(WEIGHTS, Progress()).read_bytes() == CONTENT


def test_a_failure_costs_a_batch_one_request(hub):
    hub.status = 503
    for _ in range(3):
        with pytest.raises(DownloadError, match=r"503.*landgraph download"):
            fetch(WEIGHTS, Progress())
    assert len(hub.requests) == 1


def test_a_carried_copy_is_verified_and_needs_no_network(hub, tmp_path):
    (tmp_path / "wheels").mkdir()
    (tmp_path / "wheels/other.safetensors").write_bytes(CONTENT[::-1])
    with pytest.raises(DownloadError, match="no sound copy"):
        take_from(WEIGHTS, tmp_path / "wheels")
    (tmp_path / "wheels/model (1).safetensors").write_bytes(CONTENT)
    take_from(WEIGHTS, tmp_path / "wheels")
    assert fetch(WEIGHTS, Progress()).read_bytes() == CONTENT and not hub.requests


def test_the_command_makes_a_copy_that_another_computer_takes(hub, tmp_path, monkeypatch):
    monkeypatch.setattr(downloads, "DINOV2_SMALL", WEIGHTS)
    run("download", "--out", tmp_path / "wheels")
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "offline"))
    hub.requests.clear()
    assert run("download", "--from", tmp_path / "wheels").result.weights.read_bytes() == CONTENT
    assert not hub.requests and WEIGHTS.path.is_relative_to(tmp_path / "offline")
