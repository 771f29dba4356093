"""Opening .npy and .npz files: mapped into memory where plain, and never running their code."""

import io
import math
import pickle
import shutil
import zipfile
import zlib
from pathlib import Path
from typing import IO, Any

import numpy as np

from flowers import cache_folder
from flowers.data import archive
from flowers.errors import FlowersError

Array = np.ndarray | list[Any]
"""A pickled array of objects becomes a list."""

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
            return {member.filename[:-4]: _load_member(path, npz, member) for member in members}
    except (zipfile.BadZipFile, zlib.error, EOFError) as error:
        raise _damaged(str(path), error) from error


def _load_member(path: Path, npz: zipfile.ZipFile, member: zipfile.ZipInfo) -> Array:
    origin = f"{path} ({member.filename})"
    if member.compress_type == zipfile.ZIP_STORED:
        with npz.open(member) as content:
            while content.read(1 << 20):  # Reading to the end verifies the checksum.
                pass
        with path.open("rb") as file:
            file.seek(member.header_offset + _ZIP_NAME_LENGTHS_OFFSET)
            file.seek(int(np.frombuffer(file.read(4), "<u2").sum()), io.SEEK_CUR)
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
            return _plain(_Unpickler(file, encoding="bytes").load(), depth=0)
        if math.prod(shape) == 0:
            return np.empty(shape, dtype)
        order: Any = "F" if is_fortran else "C"
        return np.asarray(np.memmap(file, dtype, "r", file.tell(), shape or 1, order))
    except _Forbidden as error:
        raise FlowersError(
            f"Refused {origin}: it is a pickle that holds {error}, and only NumPy arrays are "
            "allowed, since anything else could run code. Save the arrays with numpy.savez."
        ) from error
    except (*_DAMAGE, pickle.UnpicklingError, MemoryError) as error:
        raise _damaged(origin, error) from error


def _damaged(origin: str, error: Exception) -> FlowersError:
    return FlowersError(f"{origin} is damaged, or isn't a NumPy file ({error}). Save it again.")


class _Forbidden(Exception):
    pass


def _text(value: str | bytes) -> str:
    return value.decode("ascii") if isinstance(value, bytes) else value


# The pickle never reaches NumPy's own constructors, which trust their arguments. These stand-ins
# also share the pickle's bytes rather than copy them, which halves the memory of a large bundle.
class _DataType:
    def __init__(self, code: str | bytes, *_: object) -> None:
        self.dtype = np.dtype(_text(code))
        if self.dtype.kind not in "biufSUO":
            raise _Forbidden(f"values of type {self.dtype}")

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self.dtype = self.dtype.newbyteorder(_text(state[1]))  # type: ignore[arg-type]


class _Array:
    def __init__(self, *_: object) -> None:
        self.value: Array = []

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        shape, kind, is_fortran, content = state[-4:]
        if kind.dtype.hasobject:
            self.value = _nested(list(content), shape)
        else:
            self.value = _from_buffer(content, kind, shape, "F" if is_fortran else "C")


def _from_buffer(content: bytes, kind: _DataType, shape: tuple[int, ...], order: Any) -> np.ndarray:
    return np.frombuffer(content, kind.dtype).reshape(shape, order=order)


def _scalar(kind: _DataType, content: bytes) -> object:
    return np.frombuffer(content, kind.dtype)[0].item() if content else ""


def _latin1(text: str = "", *_: object) -> bytes:
    """How Python 3 spells bytes in protocol 2."""
    return text.encode("latin1")


def _nested(items: list[Any], shape: tuple[int, ...]) -> list[Any]:
    if len(shape) < 2 or not items:
        return items
    size = len(items) // shape[0]
    return [_nested(items[start : start + size], shape[1:]) for start in range(0, len(items), size)]


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        match module.replace("._core", ".core"), name:
            case ("numpy.core.multiarray", "_reconstruct") | ("numpy", "ndarray"):
                return lambda *_: _Array()
            case "numpy", "dtype":
                return lambda *arguments: _DataType(*arguments)
            case "numpy.core.multiarray", "scalar":
                return lambda *arguments: _scalar(*arguments)
            case "numpy.core.numeric", "_frombuffer":
                return lambda *arguments: _from_buffer(*arguments)
            case ("_codecs", "encode") | ("__builtin__", "bytes"):
                return lambda *arguments: _latin1(*arguments)
        raise _Forbidden(f"{module}.{name}")


def _plain(value: object, depth: int) -> Any:
    """Replace the stand-ins, and refuse all but arrays, lists, numbers and text."""
    if isinstance(value, _Array):
        value = value.value
    if isinstance(value, list | tuple) and depth < 6:
        return [_plain(item, depth + 1) for item in value]
    if isinstance(value, np.ndarray | int | float | str | bytes) and depth > 0:
        return value
    raise _Forbidden(f"a {type(value).__name__}")
