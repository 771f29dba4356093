"""The feature cache: for each engine, a folder of small chunk files that are never changed.

Chunks appear atomically, so runs can share a folder, on network storage too, and a killed run
loses only what it hadn't flushed.
"""

import time
from collections.abc import Container, Iterator

import numpy as np

from flowers.data.images import decode
from flowers.engines.engine import Engine
from flowers.engines.rows import row_type
from flowers.system import cache_folder, chunks

_VERSION = 3
_FLUSH_SECONDS = 2
_MOST_ROWS = 1024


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
        pending = self._pending
        self._pending = {}
        self._flushed_at = time.monotonic()
        if pending:
            chunks.write(self.folder, pending)

    def clear(self) -> None:
        for path in self.folder.glob(chunks.PATTERN):
            path.unlink(missing_ok=True)
