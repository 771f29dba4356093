"""Unpacks a .zip or .tar archive into the cache, safely and within limits."""

import io
import lzma
import shutil
import tarfile
import zipfile
import zlib
from collections.abc import Iterator
from functools import partial
from pathlib import Path, PurePosixPath
from typing import IO

from flowers.data.sources import files
from flowers.errors import FlowersError
from flowers.system import cache_folder, console, storage

MOST_EXPANSION = 100
ALWAYS_ALLOWED_BYTES = 1 << 30
MOST_MEMBERS = 5_000_000
_SUFFIXES = (".zip", ".tar", ".tgz", ".tar.gz", ".tar.bz2", ".tar.xz")
# A zip method that Python lacks, or a password, gives a kind of RuntimeError.
DAMAGE = (zipfile.BadZipFile, tarfile.TarError, EOFError, zlib.error, lzma.LZMAError, RuntimeError)

Member = tuple[str, int, IO[bytes]]
"""Name, size and content."""


def is_archive(path: Path) -> bool:
    if not path.is_file():
        return False
    # A download link often gives a name without a suffix.
    return path.name.lower().endswith(_SUFFIXES) or (not path.suffix and zipfile.is_zipfile(path))


def unpacked(archive: Path) -> Path:
    """The archive's content, without any folder that merely wraps it."""
    key = storage.file_sha256(archive)
    return unwrapped(
        cache_folder.cached_folder("archives", "archive", key, partial(unpack, archive))
    )


def unwrapped(folder: Path) -> Path:
    """The first folder, from this one down, that holds more than another folder and a README."""
    content = [path for path in files.visible(folder) if not _is_paperwork(path)]
    return unwrapped(content[0]) if len(content) == 1 and content[0].is_dir() else folder


def _is_paperwork(path: Path) -> bool:
    return path.is_file() and path.name.lower().startswith(("readme", "licen", "copying"))


def expansion_limit(packed: Path) -> int:
    """The most bytes that a compressed file may expand to."""
    return max(ALWAYS_ALLOWED_BYTES, MOST_EXPANSION * packed.stat().st_size)


def expands_too_far(packed: Path) -> FlowersError:
    return FlowersError(
        f"{packed} expands past the limit of {MOST_EXPANSION} times its size. "
        "If you trust it, decompress it yourself and use the result."
    )


def unpack(archive: Path, folder: Path) -> None:
    """Write the archive's regular files, and nothing else, below `folder`."""
    room, is_zip = expansion_limit(archive), archive.suffix.lower() in (".zip", "")
    members = _zip_members(archive) if is_zip else _tar_members(archive)
    try:
        for number, (name, size, content) in enumerate(console.progress("Unpacking", members)):
            room -= size
            if room < 0 or number >= MOST_MEMBERS:
                raise _too_large(archive)
            parts = PurePosixPath(name.replace("\\", "/")).parts
            if not parts or parts[0] == "/" or ".." in parts or parts[0].endswith(":"):
                raise _refused(archive, f"its member {name} points outside it")
            if not any(map(files.is_clutter, parts)):
                target = folder.joinpath(*parts)
                target.parent.mkdir(parents=True, exist_ok=True)
                with target.open("wb") as file:
                    shutil.copyfileobj(content, file)
    except UnicodeDecodeError as error:
        raise _refused(archive, "its file names aren't UTF-8") from error
    except (*DAMAGE, ValueError) as error:
        raise _refused(archive, f"it is damaged or encrypted ({error})") from error


def _zip_members(archive: Path) -> Iterator[Member]:
    # macOS writes UTF-8 names without saying so.
    with zipfile.ZipFile(archive, metadata_encoding="utf-8") as opened:
        if sum(member.file_size for member in opened.infolist()) > expansion_limit(archive):
            raise _too_large(archive)
        for member in opened.infolist():
            if not member.filename.endswith(("/", "\\")):
                with opened.open(member) as content:
                    yield member.filename, member.file_size, content


def _tar_members(archive: Path) -> Iterator[Member]:
    with tarfile.open(archive) as opened:
        for member in opened:
            if member.isdir():
                continue
            try:
                # A link yields the member that it names, and never a file outside the archive.
                content = opened.extractfile(member)
            except (KeyError, RecursionError):
                content = None
            if content is None:
                console.warn(f"Passed over {member.name} in {archive.name}: it isn't a file.")
            else:
                size = content.seek(0, io.SEEK_END)  # For a link, that of the file that it names.
                content.seek(0)
                yield member.name, size, content


def _too_large(archive: Path) -> FlowersError:
    limit = f"{MOST_EXPANSION} times its size, or {MOST_MEMBERS:,} files"
    return _refused(archive, f"it expands past the limit of {limit}")


def _refused(archive: Path, cause: str) -> FlowersError:
    return FlowersError(
        f"Can't unpack {archive}: {cause}. If you trust it, unpack it yourself and use the folder."
    )
