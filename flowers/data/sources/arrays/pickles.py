"""Pickled arrays, read without running their code and without holding their pixels in memory."""

import io
import mmap
import pickle
from collections.abc import Callable
from typing import IO, Any, ClassVar, Literal

import numpy as np

Array = np.ndarray | list[Any]
"""A pickled array of objects becomes a list."""

_FEWEST_BYTES_MAPPED = 1 << 12


def load(file: IO[bytes]) -> Array:
    return _plain(_Unpickler(file).load(), depth=0)


class Forbidden(Exception):
    """The pickle holds something other than arrays. The message says what."""


def _text(value: str | bytes) -> str:
    return value.decode("ascii") if isinstance(value, bytes) else value


# The pickle never reaches NumPy's own constructors, which trust their arguments. These stand-ins
# also share the pickle's bytes rather than copy them.
class _DataType:
    def __init__(self, code: str | bytes, *_: object) -> None:
        self.dtype = np.dtype(_text(code))
        if self.dtype.kind not in "biufSUO":
            raise Forbidden(f"values of type {self.dtype}")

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


def _from_buffer(
    content: bytes, kind: _DataType, shape: tuple[int, ...], order: Literal["C", "F"]
) -> np.ndarray:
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


class _Unpickler(pickle._Unpickler):
    """A private API: the unpickler written in Python, since only its opcodes can be replaced.

    The public one copies every image into memory, which docs/architecture.md puts a figure on.
    pyproject.toml bounds Python's version.
    """

    def __init__(self, file: IO[bytes]) -> None:
        super().__init__(file, encoding="bytes")
        self._file = file
        self._mapped = memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))

    def _load_bytes(self: Any) -> None:
        length = int.from_bytes(self.read(4), "little")
        # A frame has been read already. Writers keep large contents out of frames.
        if length < _FEWEST_BYTES_MAPPED or self._unframer.current_frame:
            self.append(self.read(length))
        else:
            end = self._file.seek(length, io.SEEK_CUR)
            self.append(self._mapped[end - length : end])

    dispatch: ClassVar[dict[int, Callable[..., None]]] = {
        **pickle._Unpickler.dispatch,
        pickle.BINBYTES[0]: _load_bytes,
        pickle.BINSTRING[0]: _load_bytes,
    }

    def find_class(self, module: str, name: str) -> Callable[..., object]:
        # Lambdas, since a pickle could set attributes on a class or function that it is given.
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
        raise Forbidden(f"{module}.{name}")


def _plain(value: object, depth: int) -> Any:
    """Replace the stand-ins, and refuse all but arrays, lists, numbers and text."""
    if isinstance(value, _Array):
        value = value.value
    if isinstance(value, memoryview):
        value = bytes(value)
    if isinstance(value, list | tuple) and depth < 6:
        return [_plain(item, depth + 1) for item in value]
    if isinstance(value, np.ndarray | int | float | str | bytes) and depth > 0:
        return value
    raise Forbidden(f"a {type(value).__name__}")
