"""Opening .npy and .npz files: mapped into memory, and never running their code."""

import io
import math
import pickle
import shutil
import struct
import zipfile
from pathlib import Path
from tokenize import TokenError
from typing import IO, Literal

import numpy as np

from flowers.data.sources import archive
from flowers.data.sources.arrays import pickles
from flowers.data.sources.arrays.pickles import Array
from flowers.errors import FlowersError
from flowers.system import cache_folder

_DAMAGE = (ValueError, TypeError, IndexError, KeyError, AttributeError, OverflowError, EOFError)
_ZIP_NAME_LENGTHS_OFFSET = 26


def load(path: Path) -> Array:
    with path.open("rb") as file:
        return _load(file, str(path))


def load_archive(path: Path) -> dict[str, Array]:
    try:
        with zipfile.ZipFile(path) as npz:
            members = [member for member in npz.infolist() if member.filename.endswith(".npy")]
            if sum(member.file_size for member in members) > archive.expansion_limit(path):
                raise FlowersError(
                    f"{path} expands past the limit of {archive.MOST_EXPANSION} times its size. "
                    "If you trust it, save it with numpy.savez, which doesn't compress."
                )
            return {
                member.filename.removesuffix(".npy"): _load_member(path, npz, member)
                for member in members
            }
    except (*archive.DAMAGE, ValueError, struct.error) as error:
        raise _damaged(str(path), error) from error


def _load_member(path: Path, npz: zipfile.ZipFile, member: zipfile.ZipInfo) -> Array:
    origin = f"{path} ({member.filename})"
    if member.compress_type == zipfile.ZIP_STORED:
        with npz.open(member) as content:
            while content.read(1 << 20):  # Reading to the end verifies the checksum.
                pass
        with path.open("rb") as file:
            file.seek(member.header_offset + _ZIP_NAME_LENGTHS_OFFSET)
            name_length, extra_length = struct.unpack("<HH", file.read(4))
            file.seek(name_length + extra_length, io.SEEK_CUR)
            return _load(file, origin)
    with npz.open(member) as content, cache_folder.scratch_file() as scratch:
        shutil.copyfileobj(content, scratch, 1 << 20)
        scratch.seek(0)
        return _load(scratch, origin)


def _load(file: IO[bytes], origin: str) -> Array:
    """The array that starts at the file's position."""
    try:
        npy = np.lib.format
        is_first_version = npy.read_magic(file) == (1, 0)
        read_header = npy.read_array_header_1_0 if is_first_version else npy.read_array_header_2_0
        shape, is_fortran, dtype = read_header(file)
        if dtype.hasobject:
            return pickles.load(file)
        if math.prod(shape) == 0:
            return np.empty(shape, dtype)
        order: Literal["C", "F"] = "F" if is_fortran else "C"
        return np.asarray(np.memmap(file, dtype, "r", file.tell(), shape or 1, order))
    except pickles.Forbidden as error:
        raise FlowersError(
            f"Refused {origin}: it is a pickle that holds {error}, and only NumPy arrays are "
            "allowed, since anything else could run code. Save the arrays with numpy.savez."
        ) from error
    except (
        *_DAMAGE,
        pickle.UnpicklingError,
        struct.error,
        MemoryError,
        SyntaxError,
        TokenError,
    ) as error:
        raise _damaged(origin, error) from error


def _damaged(origin: str, error: Exception) -> FlowersError:
    return FlowersError(f"{origin} is damaged, or isn't a NumPy file ({error}). Save it again.")
