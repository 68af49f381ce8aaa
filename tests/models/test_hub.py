import hashlib
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest
import safetensors.numpy
from helpers import run_command
from huggingface_hub import try_to_load_from_cache  # reads HF_* before a test changes them

from chromist import ModelError
from chromist.models import hub

CONTENT = safetensors.numpy.save({"weight": np.arange(50_000, dtype=np.float32)})
MODEL = hub.HubModel(
    "owner/name", "a" * 40, hashlib.sha256(CONTENT).hexdigest(), len(CONTENT), "CHROMIST_TEST_MODEL"
)


class MockHubHandler(BaseHTTPRequestHandler):
    """Serves `server.responses` in order: a status code, a body, "truncate" or "stall"."""

    def do_GET(self):
        self.server.paths.append(self.path)
        response = self.server.responses.pop(0)
        if isinstance(response, int):
            self.send_error(response)
            return
        self.send_response(200)
        self.send_header("Content-Length", str(len(CONTENT)))
        self.end_headers()
        self.wfile.write(response if isinstance(response, bytes) else CONTENT[:1000])
        if response == "stall":
            self.server.finished.wait()

    def log_message(self, *_):
        pass


@pytest.fixture
def cache_directory(tmp_path, monkeypatch):
    monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def server(cache_directory, monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), MockHubHandler) as server:
        server.paths, server.responses, server.finished = [], [CONTENT], threading.Event()
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setattr(hub, "_RETRY_DELAYS_S", (0, 0))
        yield server
        server.finished.set()
        server.shutdown()


def list_files(directory):
    return [path for path in directory.rglob("*") if path.is_file() and path.suffix != ".lock"]


def test_download_requests_pinned_revision(server):
    hub.download_missing_models([MODEL])
    assert server.paths == [f"/owner/name/resolve/{MODEL.revision}/model.safetensors"]


def test_download_is_visible_to_hub_client(server, cache_directory):
    hub.download_missing_models([MODEL])
    path = try_to_load_from_cache("owner/name", "model.safetensors", cache_directory, "a" * 40)
    assert path == str(hub.find_local_weights(MODEL))


def test_cached_weights_need_no_request(server):
    hub.download_missing_models([MODEL])
    assert hub.load_weights(MODEL)["weight"][-1] == 49_999
    assert len(server.paths) == 1


def test_concurrent_callers_share_one_download(server):
    server.responses, barrier = [CONTENT] * 4, threading.Barrier(4)

    def download_model(_):
        barrier.wait()
        hub.download_missing_models([MODEL])

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(download_model, range(4)))
    assert len(server.paths) == 1


def test_progress_increases_to_total(server):
    reports = []
    hub.download_missing_models([MODEL], progress=lambda *counts: reports.append(counts))
    assert reports == sorted(reports)
    assert (reports[0], reports[-1]) == ((0, len(CONTENT)), (len(CONTENT), len(CONTENT)))


@pytest.mark.parametrize("failure", [503, 429, "truncate"])
def test_transient_failure_is_retried(server, failure):
    server.responses = [failure, failure, CONTENT]
    hub.download_missing_models([MODEL])
    assert hub.find_local_weights(MODEL).read_bytes() == CONTENT


@pytest.mark.parametrize("responses", [[503] * 3, [404]])
def test_persistent_failure_names_status_code(server, responses):
    server.responses = list(responses)
    with pytest.raises(hub.WeightsUnavailableError, match=f"HTTP {responses[0]}"):
        hub.download_missing_models([MODEL])
    assert len(server.paths) == len(responses)


def test_hash_mismatch_leaves_no_file(server, cache_directory):
    server.responses = [CONTENT[::-1]]
    with pytest.raises(hub.WeightsUnavailableError, match=f"expected {MODEL.sha256}"):
        hub.download_missing_models([MODEL])
    assert list_files(cache_directory) == []


def test_stalled_download_can_be_cancelled(server, cache_directory):
    server.responses, cancel = ["stall"], threading.Event()

    def cancel_after_first_chunk(byte_count, _):
        if byte_count:
            threading.Timer(0.05, cancel.set).start()

    with pytest.raises(hub.DownloadCancelledError):
        hub.download_missing_models([MODEL], progress=cancel_after_first_chunk, cancel=cancel)
    assert list_files(cache_directory) == []


def test_unwritable_cache_error_names_cache(server, cache_directory):
    cache_directory.write_text("a file where the directory should be")
    with pytest.raises(hub.WeightsUnavailableError, match=r"cannot write .* HF_HUB_CACHE"):
        hub.download_missing_models([MODEL])


def test_unreachable_hub_error_names_remedies(cache_directory, monkeypatch):
    with socket.socket() as closed_port:
        closed_port.bind(("127.0.0.1", 0))
        monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{closed_port.getsockname()[1]}")
        with pytest.raises(ModelError, match=r"chromist models --fetch.*CHROMIST_TEST_MODEL"):
            hub.download_missing_models([MODEL])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (None, "has no model.safetensors"),
        (b"junk", "is corrupt"),
        (safetensors.numpy.save({"other": np.zeros(1)}), "is not owner/name"),
    ],
)
def test_invalid_weights_directory_is_rejected(tmp_path, monkeypatch, content, message):
    monkeypatch.setenv(MODEL.directory_variable, str(tmp_path))
    if content:
        (tmp_path / "model.safetensors").write_bytes(content)
    with pytest.raises(ModelError, match=message):
        hub.load_weights(MODEL, ["weight"])


def test_models_command_lists_missing_and_local_weights(cache_directory, tmp_path, monkeypatch):
    (tmp_path / "model.safetensors").write_bytes(CONTENT)
    monkeypatch.setenv("CHROMIST_SAM2", str(tmp_path))
    monkeypatch.delenv("CHROMIST_DINOV2", raising=False)
    rows = dict(line.split(maxsplit=1) for line in run_command("models").stdout.splitlines())
    assert rows["facebook/dinov2-small"].startswith("missing")
    assert rows["facebook/sam2.1-hiera-tiny"].endswith(str(tmp_path / "model.safetensors"))
