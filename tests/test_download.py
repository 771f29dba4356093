import functools
import hashlib
import http.server
import shutil
import threading
from dataclasses import replace
from pathlib import Path

import pytest
from helpers import free_port, source

from flowers import FlowersError
from flowers.data import builtin


@pytest.fixture
def server(photos, tmp_path, monkeypatch):
    """Serves a small flower_photos.tgz in place of the real one."""
    shutil.copytree(photos, "site/flower_photos")
    content = Path(
        shutil.make_archive("site/photos", "gztar", "site", "flower_photos")
    ).read_bytes()
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path / "site")
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as running:
        threading.Thread(target=running.serve_forever, daemon=True).start()
        url, sha256 = (
            f"http://127.0.0.1:{running.server_port}/photos.tar.gz",
            hashlib.sha256(content).hexdigest(),
        )
        monkeypatch.setattr(
            builtin, "PHOTOS", replace(builtin.PHOTOS, url=url, sha256=sha256, size=len(content))
        )
        monkeypatch.setenv("FLOWERS_CACHE", str(tmp_path / "cache"))
        monkeypatch.setenv("NO_PROXY", "127.0.0.1")
        yield running
        running.shutdown()


def test_the_photos_download_once_and_are_written_in_every_form(server):
    builtin.prepare("flower_photos", "auto")
    shutil.rmtree("site")
    for kind in ("directory", "tfrecord", "npy", "csv"):
        path = builtin.prepare("flower_photos", kind)
        written = path.stat().st_mtime_ns
        found = source(builtin.prepare("flower_photos", kind), kind=kind)
        assert (len(found.samples), found.classes) == (36, ["daisy", "roses", "tulips"])
        assert path.stat().st_mtime_ns == written


@pytest.mark.parametrize(("field", "error"), [("sha256", "checksum"), ("url", "answered 404")])
def test_a_bad_download_leaves_nothing(server, monkeypatch, field, error):
    spoilt = replace(builtin.PHOTOS, **{field: getattr(builtin.PHOTOS, field) + "0"})
    monkeypatch.setattr(builtin, "PHOTOS", spoilt)
    with pytest.raises(FlowersError, match=error):
        builtin.prepare("flower_photos", "auto")
    assert not any(path.is_dir() for path in Path("cache/datasets").iterdir())


def test_no_weights_and_no_network(photos, cli, monkeypatch):
    monkeypatch.setenv("FLOWERS_CACHE", "empty")
    monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{free_port()}")
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    assert "model.weights=FILE" in cli("train", f"data.path={photos}", fails=True).err
