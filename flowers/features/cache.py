"""The feature cache: for each engine, a folder of small chunk files that are never changed.

A chunk holds the keys of its images, then one row for each. Its name says how many. Chunks appear
atomically, so runs can share a folder, on network storage too, and a killed run loses only what it
hadn't flushed.
"""

import hashlib
import secrets
import time
import zlib
from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np
from PIL import Image

from flowers import cache_folder, storage
from flowers.data import decode
from flowers.features.engine import Engine

THUMBNAIL_SIDE = 32
_VERSION = 2
_KEY_BYTES = 32
_FLUSH_SECONDS = 2
_MOST_ROWS = 1024


def row_type(width: int) -> np.dtype:
    thumbnail = ("thumbnail", "u1", (THUMBNAIL_SIDE, THUMBNAIL_SIDE, 3))
    return np.dtype(
        [("pixel_hash", "V16"), thumbnail, ("features", "<f2", width), ("checksum", "<u4")]
    )


def new_row(pixels: np.ndarray, width: int) -> np.ndarray:
    """All but the features. With the hash and the thumbnail, the audit needs no decoding."""
    row = np.zeros((), row_type(width))
    row["pixel_hash"] = hashlib.sha256(pixels.data).digest()[:16]
    factor, spare = divmod(len(pixels), THUMBNAIL_SIDE)
    middle = (spare // 2,) * 2 + (spare // 2 + factor * THUMBNAIL_SIDE,) * 2
    row["thumbnail"] = Image.fromarray(pixels).reduce(factor, middle)
    return row


class FeatureCache:
    def __init__(self, engine: Engine) -> None:
        identity = engine.backbone.identity
        key = (identity, engine.name, engine.version, decode.VERSION, _VERSION)
        self.folder = cache_folder.cache_entry(
            "features", f"{identity.name}-{engine.precision}", key
        )
        self._row_type = row_type(identity.width)
        self._pending: dict[bytes, bytes] = {}
        self._flushed_at = time.monotonic()

    def find(self, wanted: Mapping[str, object]) -> Iterator[tuple[str, np.ndarray]]:
        """The stored rows of these content hashes. A damaged chunk is dropped on the way."""
        for path in sorted(self.folder.glob("[!.]*.chunk")):
            try:
                yield from self._read(path, wanted)
            except FileNotFoundError:
                continue  # Another run dropped it.
            except ValueError:
                path.unlink(missing_ok=True)

    def add(self, content_hash: str, row: np.ndarray) -> None:
        key = bytes.fromhex(content_hash)
        content = row.tobytes()
        self._pending[key] = content[:-4] + _checksum(key, content).to_bytes(4, "little")
        if len(self._pending) >= _MOST_ROWS or time.monotonic() > self._flushed_at + _FLUSH_SECONDS:
            self.flush()

    def flush(self) -> None:
        pending, self._pending = self._pending, {}
        self._flushed_at = time.monotonic()
        if pending:
            path = self.folder / f"{secrets.token_hex(8)}-{len(pending)}.chunk"
            with storage.atomic(path) as partial, partial.open("wb") as file:
                file.writelines([*pending, *pending.values()])

    def clear(self) -> None:
        for path in self.folder.glob("[!.]*.chunk"):
            path.unlink(missing_ok=True)

    def _read(self, path: Path, wanted: Mapping[str, object]) -> list[tuple[str, np.ndarray]]:
        number, size = int(path.stem.rpartition("-")[2]), self._row_type.itemsize
        if path.stat().st_size != number * (_KEY_BYTES + size):
            raise ValueError("wrong size")
        found = []
        with path.open("rb") as file:
            for index, key in enumerate([file.read(_KEY_BYTES) for _ in range(number)]):
                if key.hex() in wanted:
                    file.seek(number * _KEY_BYTES + index * size)
                    stored = file.read(size)
                    row = np.frombuffer(stored, self._row_type).reshape(())
                    if row["checksum"] != _checksum(key, stored):
                        raise ValueError("wrong checksum")
                    found.append((key.hex(), row))
        return found


def _checksum(key: bytes, row: bytes) -> int:
    return zlib.crc32(row[:-4], zlib.crc32(key))
