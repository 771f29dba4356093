"""Data on a server. One on loopback answers as a web server, as S3 and as Google's storage."""

import hashlib
import json
import shutil
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qs, unquote, urlsplit
from xml.sax.saxutils import escape

import fsspec
import pytest
from helpers import encode, labelled, noise, put, source, tree

from flowers import FlowersError, records
from flowers.config.command import Command


def tag(path):
    return hashlib.md5(path.read_bytes()).hexdigest()


class Storage(BaseHTTPRequestHandler):
    def do_HEAD(self):
        self.do_GET()

    def do_GET(self):
        url = urlsplit(self.path)
        query = {key: values[0] for key, values in parse_qs(url.query).items()}
        self.server.headers += self.headers.keys()
        is_google = "/storage/v1/b/bucket/o" in url.path
        name = unquote(url.path.partition("/bucket/o" if is_google else "/bucket")[2]).strip("/")
        path = self.server.bucket / name
        if not name:
            self.answer(self.listing(query, is_google).encode())
        elif not path.is_file():
            self.answer(b"{}", 404)
        elif is_google and query.get("alt") != "media":
            self.answer(json.dumps(self.about(path)).encode())
        else:
            self.server.fetched += [name] * (self.command == "GET" and "Range" not in self.headers)
            self.answer(path.read_bytes(), ETag=f'"{tag(path)}"')

    def about(self, path):
        name = path.relative_to(self.server.bucket).as_posix()
        return {"name": name, "size": str(path.stat().st_size), "etag": tag(path)}

    def listing(self, query, is_google):
        prefix = query.get("prefix", "")
        found = [self.about(path) for path in self.server.bucket.rglob("*") if path.is_file()]
        items = [item for item in found if item["name"].startswith(prefix)]
        below = [
            item for item in items if query.get("delimiter", "\0") in item["name"][len(prefix) :]
        ]
        folders = {prefix + item["name"][len(prefix) :].split("/")[0] + "/" for item in below}
        items = [item for item in items if item not in below]
        if is_google:
            return json.dumps({"items": items, "prefixes": sorted(folders)})
        parts = [
            f"<Contents><Key>{escape(item['name'])}</Key><Size>{item['size']}</Size>"
            f"<ETag>{item['etag']}</ETag></Contents>"
            for item in items
        ]
        parts += [f"<CommonPrefixes><Prefix>{one}</Prefix></CommonPrefixes>" for one in folders]
        parts.append(f"<KeyCount>{len(parts)}</KeyCount>")
        return f"<ListBucketResult>{''.join(parts)}</ListBucketResult>"

    def answer(self, content, status=200, **headers):
        self.send_response(status)
        for name, value in {**headers, "Content-Length": len(content)}.items():
            self.send_header(name, value)
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(content)

    def log_message(self, *_):
        pass


@pytest.fixture
def server(tmp_path, monkeypatch):
    server = ThreadingHTTPServer(("127.0.0.1", 0), Storage)
    server.bucket, server.fetched, server.headers = tmp_path / "bucket", [], []
    server.url = f"http://127.0.0.1:{server.server_port}"
    for name, value in {
        "FLOWERS_CACHE": str(tmp_path / "cache"),
        "NO_PROXY": "127.0.0.1",
        "no_proxy": "127.0.0.1",
        "AWS_ENDPOINT_URL": server.url,
        "AWS_ACCESS_KEY_ID": "made-up",
        "AWS_SECRET_ACCESS_KEY": "made-up",
        "AWS_EC2_METADATA_DISABLED": "true",
        "STORAGE_EMULATOR_HOST": server.url,
        "NO_GCE_CHECK": "true",
    }.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setitem(fsspec.config.conf, "gs", {"token": "anon"})
    threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
    yield server
    server.shutdown()
    server.server_close()


@pytest.mark.parametrize("scheme", ["s3", "gs"])
def test_a_folder_is_copied_once_and_follows_its_original(server, scheme):
    tree("bucket/photos", "a/1.png", "a/2.png", "b/my 1.png")
    url = f"{scheme}://bucket/photos"
    assert labelled(url) == labelled("bucket/photos")
    server.fetched.clear()
    assert len(source(url).samples) == 3 and not server.fetched
    changed = put("bucket/photos/a/1.png", encode(noise(7)))
    Path("bucket/photos/a/2.png").unlink()
    first, _ = source(url).samples
    assert first.content() == changed.read_bytes() and server.fetched == ["photos/a/1.png"]
    assert not any("gcsfs" in name.lower() for name in server.headers)  # Its report of usage.
    with pytest.raises(FlowersError, match="Check the address"):
        source(f"{scheme}://bucket/nothing")


def test_a_public_buckets_shards_come_with_their_labels_file(server, monkeypatch):
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    monkeypatch.delenv("AWS_SECRET_ACCESS_KEY")
    examples = [{"image": encode(noise(label)), "label": label} for label in (0, 1)]
    records.write("bucket/set/x.tfrecords", examples, shards=2)
    put("bucket/set/labels.txt", "rose\ndaisy")
    assert source("s3://bucket/set/x.*").classes == ["rose", "daisy"]


def test_a_link_is_fetched_again_when_it_changes_and_its_key_is_never_shown(server, capfd):
    url = f"{server.url}/bucket/export?key=hunter2"
    for names in (["a/1.png", "b/1.png"], ["c/1.png"]):
        packed = shutil.make_archive("packed", "zip", tree("photos", *names))
        put("bucket/export", Path(packed).read_bytes())
        assert labelled(url) == labelled(url) == labelled("photos")
    assert server.fetched == ["export"] * 2
    server.shutdown()
    server.server_close()
    assert source(url).classes == ["a", "b", "c"]
    told = capfd.readouterr().err
    assert "Using the copy in the cache" in told
    assert "hunter2" not in told + str(Command((f"data.path='{url}'",)))
