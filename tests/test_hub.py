"""Weights from a local stand-in for the Hugging Face hub, with a made-up token."""

import hashlib
import http.server
import sys
import threading
from pathlib import Path

import pytest
from helpers import process, put

from flowers import FlowersError
from flowers.backbones.weights import HubWeights, locate
from flowers.system import download

CONTENT = bytes(range(256)) * 2000
WEIGHTS = HubWeights("someone/net", "a" * 40, hashlib.sha256(CONTENT).hexdigest(), len(CONTENT))


class Hub(http.server.BaseHTTPRequestHandler):
    """Each request takes the next of `server.faults`, and then all goes well."""

    def do_GET(self):
        self.server.requests.append(self)
        fault = self.server.faults.pop(0) if self.server.faults else None
        start = int(self.headers.get("Range", "bytes=0-")[6:-1]) if fault != "no ranges" else 0
        body = b"" if isinstance(fault, int) else CONTENT[start:]
        self.send_response(fault if isinstance(fault, int) else 206 if start else 200)
        self.send_header("Content-Length", str(len(body)))
        if fault == 429:
            self.send_header("Retry-After", "7")
        self.end_headers()
        self.wfile.write(body[:150_000] if fault == "cut" else body)

    def log_message(self, *_):
        pass


@pytest.fixture
def hub(tmp_path, monkeypatch):
    with http.server.HTTPServer(("127.0.0.1", 0), Hub) as server:
        server.requests, server.faults, server.waits = [], [], []
        server.address = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setenv("HF_ENDPOINT", server.address)
        monkeypatch.setenv("HF_TOKEN", "hf_made_up")
        monkeypatch.setenv("FLOWERS_CACHE", str(tmp_path / "cache"))
        for name in ("no_proxy", "NO_PROXY"):
            monkeypatch.setenv(name, "127.0.0.1")
        monkeypatch.setattr(download, "sleep", server.waits.append)
        yield server
        server.shutdown()


def test_a_download_survives_a_busy_server_and_cut_connections(hub):
    hub.faults += [429, 503, "cut", "cut", 502]
    assert locate(WEIGHTS, None)[0].read_bytes() == CONTENT
    assert hub.waits[0] == 7 and len(hub.waits) == 5
    last = hub.requests[-1]
    assert last.path == f"/someone/net/resolve/{'a' * 40}/model.safetensors"
    assert int(last.headers["Range"][6:-1]) > 200_000
    assert last.headers["Authorization"] == "Bearer hf_made_up"
    assert len(last.headers["User-Agent"].split()) == 1  # It says nothing of this machine.


def test_a_server_without_ranges_starts_again(hub):
    hub.faults += ["cut", "no ranges"]
    assert locate(WEIGHTS, None)[0].read_bytes() == CONTENT


@pytest.mark.parametrize(("faults", "message"), [([503] * 9, "answered 503"), ([401], "token")])
def test_a_lasting_failure_is_explained_and_keeps_the_token_secret(hub, faults, message):
    hub.faults += faults
    with pytest.raises(FlowersError, match=message) as raised:
        locate(WEIGHTS, None)
    assert "hf_made_up" not in str(raised.value)


def test_the_proxy_of_the_environment_is_used(hub, monkeypatch):
    monkeypatch.setenv("HF_ENDPOINT", "http://hub.invalid")
    monkeypatch.setenv("http_proxy", hub.address)
    locate(WEIGHTS, None)
    assert hub.requests[0].path.startswith("http://hub.invalid/someone/net")


@pytest.mark.parametrize("is_intact", [True, False])
def test_an_intact_copy_in_the_users_hub_cache_is_used(hub, is_intact):
    snapshot = Path("hub/models--someone--net/snapshots", WEIGHTS.revision, "model.safetensors")
    put(snapshot, CONTENT if is_intact else b"damaged")
    script = f"from flowers.backbones.weights import *; print(locate({WEIGHTS!r}, None)[0])"
    path = process(sys.executable, "-c", script, HF_HUB_CACHE="hub").stdout.strip()
    assert Path(path).read_bytes() == CONTENT and len(hub.requests) == (0 if is_intact else 1)
