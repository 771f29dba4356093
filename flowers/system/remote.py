"""Copies in the cache of files at https://, s3:// and gs://, fetched again when they change."""

import json
import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING
from urllib.parse import unquote, urlsplit

from flowers.errors import FlowersError
from flowers.system import cache_folder, console, extras, storage, urls
from flowers.system.parallel import ordered_map
from flowers.system.storage import JsonObject

if TYPE_CHECKING:
    from fsspec import AbstractFileSystem

_CLIENTS = {"http": "aiohttp", "https": "aiohttp", "s3": "s3fs", "gs": "gcsfs", "gcs": "gcsfs"}
_SIGNS_OF_CHANGE = ("ETag", "etag", "generation", "md5Hash", "Last-Modified", "LastModified")
_INDEX = ".index.json"
_DOWNLOADS_AT_ONCE = 16
_TIMEOUT_SECONDS = 30

Beside = Callable[[str], list[str]]
"""From the stem of a file's name to the names of other files that belong to it, if they exist."""


@dataclass(frozen=True)
class _File:
    address: str
    version: str | None
    """It changes whenever the content does. None if the server doesn't say."""


def local_file(url: str) -> Path:
    folder, names = local_copy(url)
    return folder / names[0]


def local_copy(url: str, beside: Beside = lambda stem: []) -> tuple[Path, list[str]]:
    """A folder with the file, folder or glob at this address, and the names of those files."""
    folder = cache_folder.free_folder("remote", urlsplit(url).scheme.lower(), url)
    with cache_folder.locked(folder.parent):
        earlier = _read_index(folder)
        try:
            with _explained(url):
                system, wanted, others = _listing(url, beside)
        except _Unreachable as error:
            if not _is_whole(folder, earlier):
                raise
            console.warn(f"{error} Using the copy in the cache, which may be out of date.")
            return folder, earlier["names"]
        with _explained(url):
            versions = _update(system, wanted | others, folder, earlier.get("versions", {}))
        storage.write_json(folder / _INDEX, {"names": list(wanted), "versions": versions})
    return folder, list(wanted)


class _Unreachable(FlowersError):
    """The server gave no answer, as opposed to a refusal."""


def _read_index(folder: Path) -> JsonObject:
    with suppress(FileNotFoundError, ValueError):
        return json.loads((folder / _INDEX).read_bytes())
    return {}


def _is_whole(folder: Path, index: JsonObject) -> bool:
    return "names" in index and all((folder / name).is_file() for name in index["names"])


def _listing(
    url: str, beside: Beside
) -> tuple["AbstractFileSystem", dict[str, _File], dict[str, _File]]:
    """The file system, then the files asked for and those beside them, each by its local name."""
    scheme = urlsplit(url).scheme.lower()
    os.environ["GCSFS_NO_TELEMETRY"] = "true"  # Google's client reports usage by default.
    # Its experimental half also asks a second service, which a plain read has no need of.
    os.environ.setdefault("GCSFS_EXPERIMENTAL_ZB_HNS_SUPPORT", "false")
    client = extras.load(_CLIENTS[scheme], "cloud", f"Reading {scheme}://")
    fsspec = extras.load("fsspec", "cloud", f"Reading {scheme}://")
    options = {"skip_instance_cache": True, "use_listings_cache": False}
    if scheme.startswith("http"):
        timeout = client.ClientTimeout(sock_connect=_TIMEOUT_SECONDS, sock_read=_TIMEOUT_SECONDS)
        session = {"timeout": timeout, "trust_env": True}  # The latter is for proxies.
        system = fsspec.filesystem("http", client_kwargs=session, **options)
        name = PurePosixPath(unquote(urlsplit(url).path)).name.lstrip(".") or "download"
        return system, {name: _File(url, _version(system.info(url)))}, {}
    system, path = fsspec.url_to_fs(url, **options)
    try:
        return system, *_bucket_listing(system, path, beside)
    except Exception as error:
        if type(error).__name__ != "NoCredentialsError":  # S3's client won't try without by itself.
            raise
    system, path = fsspec.url_to_fs(url, anon=True, **options)
    return system, *_bucket_listing(system, path, beside)


def _bucket_listing(
    system: "AbstractFileSystem", path: str, beside: Beside
) -> tuple[dict[str, _File], dict[str, _File]]:
    fixed = re.split(r"[*?\[]", path)[0]
    if fixed == path:
        found = system.find(path, detail=True)
    else:
        found = system.glob(path, detail=True)
        for key in [key for key, info in found.items() if info["type"] == "directory"]:
            found |= system.find(key, detail=True)
    is_folder = fixed == path and path not in found
    root = path.rstrip("/") if is_folder else fixed.rpartition("/")[0]
    others = {}
    for name in [] if is_folder else beside(PurePosixPath(path).stem if fixed == path else ""):
        with suppress(OSError):
            others[f"{root}/{name}"] = system.info(f"{root}/{name}")
    if wanted := _by_name(found, root):
        return wanted, _by_name(others, root)
    raise FileNotFoundError(path)


def _by_name(found: dict[str, JsonObject], root: str) -> dict[str, _File]:
    """Hidden files are clutter, and a key with `..` or a backslash could lead out of the copy."""
    files = {}
    for key, info in sorted(found.items()):
        name = key.removeprefix(f"{root}/")
        is_plain = all(re.fullmatch(r"[^.\\][^\\]*", part) for part in name.split("/"))
        if info["type"] == "file" and is_plain and not Path(name).anchor:
            files[name] = _File(key, _version(info))
    return files


def _version(info: JsonObject) -> str | None:
    signs = [str(info[key]) for key in _SIGNS_OF_CHANGE if info.get(key)]
    return " ".join([*signs, str(info.get("size"))]) if signs else None


def _update(
    system: "AbstractFileSystem", files: dict[str, _File], folder: Path, earlier: JsonObject
) -> JsonObject:
    """Fetch what is new or changed, drop what is gone, and return each file's version and size."""

    def state(name: str) -> list[object]:
        path = folder / name
        return [files[name].version, path.stat().st_size if path.is_file() else None]

    def fetch(name: str) -> None:
        with storage.atomic(folder / name) as partial:
            system.get_file(files[name].address, str(partial))

    stale = [name for name in files if not files[name].version or earlier.get(name) != state(name)]
    gone = set(storage.files_below(folder)) - {folder / name for name in (*files, _INDEX)}
    storage.remove_files(gone, within=folder)
    if stale:
        console.say(f"Downloading {console.count(len(stale), 'file')} into the cache.")
        # Until all have come, the copy mustn't pass for a whole one.
        storage.write_json(folder / _INDEX, {"versions": earlier})
        fetching = ordered_map(fetch, stale, _DOWNLOADS_AT_ONCE)
        list(console.progress("Downloading", fetching, total=len(stale), unit=" files"))
    return {name: state(name) for name in files}


@contextmanager
def _explained(url: str) -> Iterator[None]:
    try:
        yield
    except FlowersError:
        raise
    except Exception as error:  # Each client has errors of its own.
        cause = error.__cause__ or error
        problem = urls.without_secrets(f"Can't fetch {url} ({type(cause).__name__}: {cause}).")
        if re.search("Connect|Timeout", type(cause).__name__):
            raise _Unreachable(f"{problem} Check the connection.") from error
        raise FlowersError(f"{problem} Check the address, and your credentials for it.") from error
