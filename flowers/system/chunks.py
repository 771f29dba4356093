"""A chunk file: the 32-byte keys of some rows, then the rows. Its name ends in their number.

The rows have one length, and each ends in a checksum of its key and its other bytes.
"""

import secrets
import zlib
from collections.abc import Container, Mapping
from pathlib import Path

from flowers.system import storage

PATTERN = "[0-9a-f]" * 16 + "-[0-9]*.chunk"
_KEY_BYTES, _CHECKSUM_BYTES = 32, 4


def write(folder: Path, rows: Mapping[str, bytes]) -> None:
    """`rows` is by key in hexadecimal. The file appears whole, under a new name."""
    keys = list(map(bytes.fromhex, rows))
    path = folder / f"{secrets.token_hex(8)}-{len(rows)}.chunk"
    with storage.atomic(path) as partial, partial.open("wb") as file:
        file.writelines(keys)
        for key, row in zip(keys, rows.values(), strict=True):
            file.writelines((row, _checksum(key, row)))


def read(path: Path, wanted: Container[str]) -> dict[str, bytes]:
    """The rows of the wanted keys, by key in hexadecimal. Damage raises a `ValueError`."""
    number, row_bytes = _dimensions(path)
    found = {}
    with path.open("rb") as file:
        keys = [file.read(_KEY_BYTES) for _ in range(number)]
        for index, key in enumerate(keys):
            if key.hex() in wanted:
                file.seek(number * _KEY_BYTES + index * row_bytes)
                row = file.read(row_bytes - _CHECKSUM_BYTES)
                if file.read(_CHECKSUM_BYTES) != _checksum(key, row):
                    raise ValueError("wrong checksum")
                found[key.hex()] = row
    return found


def is_chunk(path: Path) -> bool:
    """Whether its content proves that flowers wrote it."""
    try:
        with path.open("rb") as file:
            first_key = file.read(_KEY_BYTES).hex()
        return bool(read(path, {first_key}))
    except (ValueError, OSError):
        return False


def _dimensions(path: Path) -> tuple[int, int]:
    """The number of rows, and the bytes in each."""
    number = int(path.stem.rpartition("-")[2])
    row_bytes, spare = divmod(path.stat().st_size - number * _KEY_BYTES, max(number, 1))
    if spare or not number or row_bytes <= _CHECKSUM_BYTES:
        raise ValueError("wrong size")
    return number, row_bytes


def _checksum(key: bytes, row: bytes) -> bytes:
    return zlib.crc32(row, zlib.crc32(key)).to_bytes(_CHECKSUM_BYTES, "little")
