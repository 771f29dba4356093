"""The feature cache: for each engine, a folder of small chunk files that are never changed.

Chunks appear atomically, so runs can share a folder, on network storage too, and a killed run
loses only what it hadn't flushed.
"""

import hashlib
import time
from collections.abc import Container, Iterator

import numpy as np
from PIL import Image

from flowers import cache_folder, chunks
from flowers.data import decode
from flowers.features.engine import Engine

THUMBNAIL_SIDE = 32
_VERSION = 3
_FLUSH_SECONDS = 2
_MOST_ROWS = 1024


def row_type(width: int) -> np.dtype:
    thumbnail = ("thumbnail", "u1", (THUMBNAIL_SIDE, THUMBNAIL_SIDE, 3))
    return np.dtype([("pixel_hash", "V16"), thumbnail, ("features", "<f2", width)])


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
        self._pending: dict[str, bytes] = {}
        self._flushed_at = time.monotonic()

    def find(self, wanted: Container[str]) -> Iterator[tuple[str, np.ndarray]]:
        """The stored rows of these content hashes. A damaged chunk is dropped on the way."""
        for path in sorted(self.folder.glob(chunks.PATTERN)):
            try:
                for key, row in chunks.read(path, wanted).items():
                    yield key, np.frombuffer(row, self._row_type).reshape(())
            except FileNotFoundError:
                continue  # Another run dropped it.
            except ValueError:
                path.unlink(missing_ok=True)

    def add(self, content_hash: str, row: np.ndarray) -> None:
        self._pending[content_hash] = row.tobytes()
        if len(self._pending) >= _MOST_ROWS or time.monotonic() > self._flushed_at + _FLUSH_SECONDS:
            self.flush()

    def flush(self) -> None:
        pending, self._pending = self._pending, {}
        self._flushed_at = time.monotonic()
        if pending:
            chunks.write(self.folder, pending)

    def clear(self) -> None:
        for path in self.folder.glob(chunks.PATTERN):
            path.unlink(missing_ok=True)
