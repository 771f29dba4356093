"""Reading a piece of a file again: where it lies, or from a scratch file if it was compressed."""

import threading
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import IO

from flowers.system import cache_folder

ReadAgain = Callable[[], bytes]


def in_place(path: Path, start: int, length: int) -> ReadAgain:
    return partial(_read_at, path, start, length)


def _read_at(path: Path, start: int, length: int) -> bytes:
    with path.open("rb", buffering=0) as file:
        file.seek(start)
        return file.read(length)


class Spool:
    def __init__(self) -> None:
        self._scratch: IO[bytes] | None = None
        self._lock = threading.Lock()

    def __del__(self) -> None:
        if self._scratch:
            self._scratch.close()

    def keep(self, content: bytes) -> ReadAgain:
        with self._lock:
            self._scratch = self._scratch or cache_folder.scratch_file()
            start = self._scratch.seek(0, 2)
            self._scratch.write(content)
        return partial(self._read, self._scratch, start, len(content))

    def _read(self, scratch: IO[bytes], start: int, length: int) -> bytes:
        with self._lock:
            scratch.seek(start)
            return scratch.read(length)
