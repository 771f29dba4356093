"""Paths, hashes, and writes that appear whole or not at all."""

import hashlib
import json
import os
import secrets
import shutil
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any

from flowers.errors import FlowersError

LOCK = ".flowers-lock"

JsonObject = dict[str, Any]


def user_path(typed: str | os.PathLike[str]) -> Path:
    """Expands `~`. Unlike `Path.expanduser`, it leaves a name such as `~photos` alone."""
    return Path(os.path.expanduser(typed))  # noqa: PTH111


def short_hash(*parts: object) -> str:
    """Sixteen hexadecimal digits that stand for the `repr` of the parts."""
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]


def file_sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def checksum(path: Path, extend: Callable[[bytes, int], int] = zlib.crc32) -> int:
    """A file's CRC. `extend` takes a block and the CRC so far."""
    crc = 0
    with path.open("rb") as file:
        while block := file.read(1 << 20):
            crc = extend(block, crc)
    return crc


def identity(path: Path) -> tuple[int, int]:
    """The same for every path that leads to one file or folder."""
    status = path.stat()
    return status.st_dev, status.st_ino


def remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def files_below(folder: Path) -> list[Path]:
    return sorted(path for path in folder.rglob("*") if path.is_file())


def is_empty_file(path: Path) -> bool:
    return path.is_file() and not path.is_symlink() and path.stat().st_size == 0


def remove_files(paths: Iterable[Path], within: Path) -> None:
    """Remove these files, and the folders below `within` that this leaves empty."""
    folders: set[Path] = set()
    for path in paths:
        path.unlink(missing_ok=True)
        folders.update(path.relative_to(within).parents[:-1])
    for folder in sorted(folders, reverse=True):
        with suppress(OSError):
            (within / folder).rmdir()


def move_into(staged: Path, folder: Path) -> None:
    """Move all that `staged` holds into `folder`, merging the folders that both have."""
    for path in sorted(staged.iterdir()):
        target = folder / path.name
        if path.is_dir() and target.is_dir():
            move_into(path, target)
        else:
            path.replace(target)


@contextmanager
def exclusive(folder: Path, refusal: str) -> Iterator[None]:
    """Hold a folder, or refuse if another program does. A killed program holds nothing."""
    from filelock import FileLock, Timeout  # Slow to import, and most commands need no lock.

    folder.mkdir(parents=True, exist_ok=True)
    lock = FileLock(folder / LOCK)
    try:
        lock.acquire(timeout=0)
    except Timeout as error:
        raise FlowersError(refusal) from error
    try:
        yield
    finally:
        with suppress(OSError):
            (folder / LOCK).unlink()
        lock.release()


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


def remove_partials(folder: Path) -> None:
    """What `atomic` was writing when its process was killed."""
    for path in folder.glob(f".partial-{'[0-9a-f]' * 8}.*"):
        remove(path)


def require_replaceable(path: Path, force: bool) -> None:
    if os.path.lexists(path) and not force:
        raise FlowersError(f"{path} already exists. Choose another name, or add --force.")


def write_text(path: Path, text: str) -> None:
    with atomic(path) as partial:
        partial.write_text(text, encoding="utf-8", errors="backslashreplace", newline="\n")


def write_json(path: Path, content: JsonObject) -> None:
    write_text(path, json.dumps(content, indent=2) + "\n")


def reserve(file: IO[bytes], size: int) -> None:
    """Claim disk space now, where the system allows that."""
    if hasattr(os, "posix_fallocate"):
        os.posix_fallocate(file.fileno(), 0, size)
    else:
        file.truncate(size)
