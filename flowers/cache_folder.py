"""The cache folder: entries that are built once, checked on use, and can be listed and cleared."""

import json
import os
import tempfile
import zlib
from collections.abc import Callable
from contextlib import AbstractContextManager, suppress
from pathlib import Path
from typing import IO

import platformdirs

from flowers.storage import remove, short_hash, user_path

_MANIFEST = ".manifest"
_KINDS = ("weights", "engines", "models", "features", "datasets", "archives", "compiled")
_ENTRY_NAME = "*-" + "[0-9a-f]" * 16


def cache_root() -> Path:
    chosen = os.environ.get("FLOWERS_CACHE") or platformdirs.user_cache_dir("flowers")
    return user_path(chosen).absolute()


def scratch_file() -> IO[bytes]:
    """A nameless file that vanishes with the process. Not in /tmp, which is often memory."""
    cache_root().mkdir(parents=True, exist_ok=True)
    return tempfile.TemporaryFile(dir=cache_root())


def locked(folder: Path) -> AbstractContextManager[object]:
    """Wait until no other process is filling this cache entry."""
    from filelock import FileLock  # Slow to import, and a warm cache needs no lock.

    folder.parent.mkdir(parents=True, exist_ok=True)
    return FileLock(folder.with_name(f"{folder.name}.lock"))


def cache_entry(kind: str, name: str, key: object) -> Path:
    assert kind in _KINDS
    return cache_root() / kind / f"{name}-{short_hash(key)}"


def cached_folder(kind: str, name: str, key: object, build: Callable[[Path], object]) -> Path:
    """The folder that `build` fills: built once for each `key`, and again if it gets damaged."""
    folder = cache_entry(kind, name, key)
    if _is_intact(folder):
        return folder
    with locked(folder):
        if not _is_intact(folder):
            # The manifest comes last, so an interrupted build reads as a damaged one.
            remove(folder)
            folder.mkdir()
            try:
                build(folder)
                names = [path.relative_to(folder).as_posix() for path in _files(folder)]
                manifest = {name: _checksum(folder / name) for name in names}
                (folder / _MANIFEST).write_text(json.dumps(manifest))
            except BaseException:
                remove(folder)
                raise
    return folder


def cache_entries() -> dict[Path, list[Path]]:
    """Each entry of the cache, with the files in it that flowers wrote."""
    found = sorted(path for kind in _KINDS for path in (cache_root() / kind).glob(_ENTRY_NAME))
    return {
        entry: _own_files(entry) for entry in found if entry.is_dir() and not entry.is_symlink()
    }


def clear(entries: dict[Path, list[Path]]) -> None:
    """Remove those files, and then the folders that this leaves empty."""
    for kind in _KINDS:
        for lock in (cache_root() / kind).glob(f"{_ENTRY_NAME}.lock"):
            lock.unlink()
    for entry, files in entries.items():
        for path in files:
            path.unlink(missing_ok=True)
        for folder in (*sorted(entry.rglob("*"), reverse=True), entry, entry.parent):
            with suppress(OSError):
                folder.rmdir()


def _own_files(entry: Path) -> list[Path]:
    files = _files(entry)
    if entry.parent.name == "features":
        return [path for path in files if path.suffix in (".chunk", ".lock")]
    listed = _manifest(entry)
    if listed is None:  # An interrupted build, or a backend's compiled code.
        return files
    return [
        path
        for path in files
        if path.name == _MANIFEST or path.relative_to(entry).as_posix() in listed
    ]


def _files(folder: Path) -> list[Path]:
    return sorted(path for path in folder.rglob("*") if path.is_file())


def _manifest(folder: Path) -> dict[str, int] | None:
    try:
        return dict(json.loads((folder / _MANIFEST).read_bytes()))
    except (FileNotFoundError, ValueError, TypeError):
        return None


def _is_intact(folder: Path) -> bool:
    listed = _manifest(folder)
    return listed is not None and all(
        (folder / name).is_file() and _checksum(folder / name) == checksum
        for name, checksum in listed.items()
    )


def _checksum(path: Path) -> int:
    checksum = 0
    with path.open("rb") as file:
        while block := file.read(1 << 20):
            checksum = zlib.crc32(block, checksum)
    return checksum
