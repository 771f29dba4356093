"""Threads for work that releases the GIL: reading, hashing, decoding and inference."""

import functools
import math
import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

if TYPE_CHECKING:
    from threadpoolctl import ThreadpoolController

Item = TypeVar("Item")
Result = TypeVar("Result")

_CONTAINER_QUOTA = Path("/sys/fs/cgroup/cpu.max")


def usable_cores() -> int:
    """The cores that this process may use, given its affinity and its container's quota."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    cores = cores or 1
    if _CONTAINER_QUOTA.exists():
        quota, period = _CONTAINER_QUOTA.read_text().split()
        if quota != "max":
            cores = min(cores, math.ceil(int(quota) / int(period)))
    return cores


class SharedChange:
    """A change to the whole process that several threads may ask for at once.

    The first to enter makes it and the last to leave undoes it, in whatever order they overlap.
    """

    def __init__(self, change: Callable[[], AbstractContextManager[object]]) -> None:
        self._change = change
        self._undo = ExitStack()
        self._users = 0
        self._renew_lock()
        if hasattr(os, "register_at_fork"):  # A thread that held the lock isn't in the child.
            os.register_at_fork(after_in_child=self._renew_lock)

    @property
    def is_active(self) -> bool:
        return self._users > 0

    def __enter__(self) -> None:
        with self._lock:
            if self._users == 0:
                self._undo.enter_context(self._change())
            self._users += 1

    def __exit__(self, *_error: object) -> None:
        with self._lock:
            self._users -= 1
            if self._users == 0:
                self._undo.close()

    def _renew_lock(self) -> None:
        self._lock = threading.Lock()


@functools.cache
def _thread_pools() -> "ThreadpoolController":
    import numpy  # noqa: F401  The controller sees only the libraries that are loaded.
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


one_blas_thread = SharedChange(lambda: _thread_pools().limit(limits=1, user_api="blas"))
"""For NumPy beside other work. Its idle threads spin, and would take the cores from that work."""


def batched(items: Iterable[Item], size: int) -> Iterator[list[Item]]:
    remaining = iter(items)
    while batch := list(islice(remaining, size)):
        yield batch


def ordered_map(
    function: Callable[[Item], Result],
    items: Iterable[Item],
    threads: int | None = None,
    chunk: int = 1,
) -> Iterator[Result]:
    """`map` on threads. It runs only a little ahead of its reader, so memory stays bounded.

    `chunk` items go to a thread at a time, which pays where each takes a millisecond or less.
    """
    threads = threads or usable_cores()
    pool = ThreadPoolExecutor(threads)
    pending: deque[Future[list[Result]]] = deque()
    try:
        for batch in batched(items, chunk):
            pending.append(pool.submit(list, map(function, batch)))
            if len(pending) > 2 * threads:
                yield from pending.popleft().result()
        while pending:
            yield from pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)
