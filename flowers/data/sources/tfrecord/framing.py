"""The TFRecord container: each record is a length, its checksum, the bytes and their checksum."""

import gzip
import io
import struct
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO, TYPE_CHECKING

import google_crc32c

from flowers.errors import FlowersError

if TYPE_CHECKING:
    from _typeshed import WriteableBuffer

MOST_RECORD_BYTES = 1 << 30
HEADER_BYTES, FOOTER_BYTES = 12, 4
COMPRESSIONS = ("none", "gzip", "zlib")
_EITHER_HEADER = 32 + zlib.MAX_WBITS


def _checksum(data: bytes) -> bytes:
    """The format's masked CRC-32C."""
    crc = google_crc32c.value(data)
    return struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF)


def _is_header(start: bytes) -> bool:
    return len(start) >= HEADER_BYTES and _checksum(start[:8]) == start[8:HEADER_BYTES]


def compression_of(path: Path) -> str | None:
    """One of `COMPRESSIONS`, by content, or None if this doesn't start like a TFRecord file."""
    with path.open("rb") as file:
        start = file.read(4096)
    # The checksum decides first, as a plain file can begin with either signature.
    if not start or _is_header(start):
        return "none"
    try:
        inflater = zlib.decompressobj(_EITHER_HEADER)
        inflated = inflater.decompress(start, HEADER_BYTES)
    except zlib.error:
        return None
    if _is_header(inflated) or (inflater.eof and not inflated):
        return "gzip" if start.startswith(b"\x1f\x8b") else "zlib"
    return None


def records(path: Path) -> Iterator[bytes]:
    """Every record of a shard, verified."""
    index = 0

    def damaged(cause: str) -> FlowersError:
        return FlowersError(
            f"{path} is damaged at record {index}: {cause}. "
            "Copy or write that shard again, or move it away to go on without it."
        )

    compression = compression_of(path)
    if compression is None:
        raise damaged("it doesn't start like a TFRecord file")
    try:
        with _open(path, compression) as file:
            while header := file.read(HEADER_BYTES):
                if not _is_header(header):
                    raise damaged("its length is cut short or fails its checksum")
                (length,) = struct.unpack_from("<Q", header)
                if length > MOST_RECORD_BYTES:
                    raise damaged(f"its {length:,} bytes are over the limit of 1 GiB")
                record, footer = file.read(length), file.read(FOOTER_BYTES)
                if len(footer) < FOOTER_BYTES:
                    raise damaged("the file is cut short")
                if footer != _checksum(record):
                    raise damaged("it fails its checksum")
                yield record
                index += 1
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise damaged(f"it can't be decompressed ({error})") from error


def frame(record: bytes) -> bytes:
    length = struct.pack("<Q", len(record))
    return b"".join((length, _checksum(length), record, _checksum(record)))


def write(path: Path, contents: Iterable[bytes], compression: str = "none") -> int:
    """Write a shard, and return the number of its records."""
    window = zlib.MAX_WBITS + (16 if compression == "gzip" else 0)
    deflater = None if compression == "none" else zlib.compressobj(1, wbits=window)
    number = 0
    with path.open("wb") as file:
        for record in contents:
            file.write(deflater.compress(frame(record)) if deflater else frame(record))
            number += 1
        if deflater:
            file.write(deflater.flush())
    return number


def _open(path: Path, compression: str) -> IO[bytes] | gzip.GzipFile:
    if compression == "gzip":
        return gzip.open(path)
    return path.open("rb") if compression == "none" else io.BufferedReader(_Inflated(path))


class _Inflated(io.RawIOBase):
    """A ZLIB stream as a file."""

    def __init__(self, path: Path) -> None:
        self._file = path.open("rb")
        self._inflater = zlib.decompressobj()

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: "WriteableBuffer") -> int:
        target, data = memoryview(buffer), b""
        while not data and not self._inflater.eof:
            packed = self._inflater.unconsumed_tail or self._file.read(1 << 16)
            data = self._inflater.decompress(packed, len(target))
            if not (packed or data):
                raise EOFError("the file is cut short")
        target[: len(data)] = data
        return len(data)

    def close(self) -> None:
        self._file.close()
        super().close()
