"""The cache folder: entries that are built once, checked on use, and can be listed and cleared."""

import json
import os
import tempfile
from collections.abc import Callable
from contextlib import AbstractContextManager
from pathlib import Path
from typing import IO

import platformdirs

from flowers.system import chunks, storage
from flowers.system.storage import short_hash, user_path

_MANIFEST = ".manifest"
_KINDS = (
    *("weights", "engines", "models", "features", "compiled", "devices"),
    *("datasets", "archives", "remote"),
)
_UNLISTED = ".unlisted"
"""Inside an entry, the folder that a build or another library is filling."""
_HASH = "[0-9a-f]" * 16
_ENTRY_NAME = f"*-{_HASH}"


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
    """The folder for `key`, whose `repr` must tell it from every other. It may not exist yet."""
    assert kind in _KINDS
    return cache_root() / kind / f"{name}-{short_hash(key)}"


def cached_folder(kind: str, name: str, key: object, build: Callable[[Path], object]) -> Path:
    """The folder with what `build` writes: built once for each `key`, and again if damaged."""
    folder = cache_entry(kind, name, key)
    if not _is_intact(folder):
        with locked(folder):
            if not _is_intact(folder):
                _rebuild(folder, build)
    return folder


def free_folder(kind: str, name: str, key: object) -> Path:
    """A folder to fill as time goes by. Whatever it comes to hold counts as the cache's."""
    folder = cache_entry(kind, name, key)
    if not (folder / _UNLISTED).is_dir():
        _begin(folder)
    return folder / _UNLISTED


def cache_entries() -> dict[Path, list[Path]]:
    """Each entry of the cache, with the files in it that flowers wrote."""
    found = sorted(path for kind in _KINDS for path in (cache_root() / kind).glob(_ENTRY_NAME))
    folders = (path for path in found if path.is_dir() and not path.is_symlink())
    entries = {folder: _own_files(folder) for folder in folders}
    return {folder: files for folder, files in entries.items() if files}


def clear(entries: dict[Path, list[Path]]) -> None:
    """Remove those files, and then the folders that this leaves empty."""
    for kind in _KINDS:
        locks = (cache_root() / kind).glob(f"{_ENTRY_NAME}.lock")
        storage.remove_files(filter(storage.is_empty_file, locks), within=cache_root())
    for entry, files in entries.items():
        if _manifest(entry) is not None:
            storage.remove(entry / _UNLISTED)
        storage.remove_files(files, within=cache_root())


def _begin(folder: Path) -> None:
    """An empty manifest marks the entry as flowers's own, and as unfinished."""
    folder.mkdir(parents=True, exist_ok=True)
    (folder / _MANIFEST).write_text("{}")
    (folder / _UNLISTED).mkdir(exist_ok=True)


def _rebuild(folder: Path, build: Callable[[Path], object]) -> None:
    staged = folder / _UNLISTED
    storage.remove_files(_own_files(folder), within=folder)
    storage.remove(staged)
    try:
        _begin(folder)
        build(staged)
        paths = storage.files_below(staged)
        manifest = {path.relative_to(staged).as_posix(): storage.checksum(path) for path in paths}
        (folder / _MANIFEST).write_text(json.dumps(manifest))
        storage.move_into(staged, folder)
    except BaseException:
        storage.remove(staged)
        storage.remove_files([folder / _MANIFEST], within=folder.parent)
        raise
    storage.remove(staged)


def _own_files(entry: Path) -> list[Path]:
    if entry.parent.name == "features":
        locks = filter(storage.is_empty_file, entry.glob(f"{_HASH}.lock"))
        return [*filter(chunks.is_chunk, entry.glob("*.chunk")), *locks]
    listed = _manifest(entry)
    if listed is None:
        return []
    names = {_MANIFEST, *listed}
    return [
        path
        for path in storage.files_below(entry)
        if path.relative_to(entry).as_posix() in names or path.is_relative_to(entry / _UNLISTED)
    ]


def _manifest(folder: Path) -> dict[str, int] | None:
    try:
        return dict(json.loads((folder / _MANIFEST).read_bytes()))
    except (FileNotFoundError, ValueError, TypeError):
        return None


def _is_intact(folder: Path) -> bool:
    listed = _manifest(folder) or {}
    return bool(listed) and all(
        (folder / name).is_file() and storage.checksum(folder / name) == checksum
        for name, checksum in listed.items()
    )
