"""The cache folder, and writes that appear whole or not at all."""

import hashlib
import os
import secrets
import shutil
import tempfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import IO

import platformdirs

from flowers.errors import FlowersError

_CHECKSUM = ".checksum"


def cache_root() -> Path:
    chosen = os.environ.get("FLOWERS_CACHE") or platformdirs.user_cache_dir("flowers")
    return Path(chosen).expanduser().absolute()


def short_hash(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]


def file_sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a hidden path to write a file or folder to. It becomes `path` if all goes well."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".partial-{secrets.token_hex(4)}{path.suffix}")
    try:
        yield partial
        partial.replace(path)
    except OSError as error:
        error.filename = error.filename or str(path)
        raise
    finally:
        remove(partial)


def require_replaceable(path: Path, force: bool) -> None:
    if os.path.lexists(path) and not force:
        raise FlowersError(f"{path} already exists. Choose another name, or add --force.")


def write_text(path: Path, text: str) -> None:
    with atomic(path) as partial:
        partial.write_text(text, encoding="utf-8", errors="backslashreplace", newline="\n")


def scratch_file() -> IO[bytes]:
    """A nameless file that vanishes with the process. Not in /tmp, which is often memory."""
    cache_root().mkdir(parents=True, exist_ok=True)
    return tempfile.TemporaryFile(dir=cache_root())


def reserve(file: IO[bytes], size: int) -> None:
    """Claim disk space now, where the system allows that."""
    if hasattr(os, "posix_fallocate"):
        os.posix_fallocate(file.fileno(), 0, size)
    else:
        file.truncate(size)


def locked(folder: Path) -> AbstractContextManager[object]:
    """Wait until no other process is filling this cache entry."""
    from filelock import FileLock  # Slow to import, and a warm cache needs no lock.

    folder.parent.mkdir(parents=True, exist_ok=True)
    return FileLock(folder.with_name(f"{folder.name}.lock"))


def cached_folder(kind: str, name: str, key: object, build: Callable[[Path], object]) -> Path:
    """The folder that `build` fills: built once for each `key`, and again if it gets damaged."""
    folder = cache_root() / kind / f"{name}-{short_hash(key)}"
    if _is_intact(folder):
        return folder
    with locked(folder):
        if not _is_intact(folder):
            # The checksum comes last, so an interrupted build reads as a damaged one.
            remove(folder)
            folder.mkdir()
            try:
                build(folder)
                (folder / _CHECKSUM).write_bytes(_checksum(folder))
            except BaseException:
                remove(folder)
                raise
    return folder


def _is_intact(folder: Path) -> bool:
    try:
        return (folder / _CHECKSUM).read_bytes() == _checksum(folder)
    except FileNotFoundError:
        return False


def _checksum(folder: Path) -> bytes:
    checksum = 0
    for path in sorted(folder.rglob("[!.]*")):
        if path.is_file():
            checksum = zlib.crc32(bytes(path.relative_to(folder)), checksum)
            with path.open("rb") as file:
                while block := file.read(1 << 20):
                    checksum = zlib.crc32(block, checksum)
    return b"%08x" % checksum
