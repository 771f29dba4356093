"""Threads for work that releases the GIL: reading, hashing, decoding and inference."""

import functools
import math
import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, suppress
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from flowers.system import forks

if TYPE_CHECKING:
    from threadpoolctl import ThreadpoolController

Item = TypeVar("Item")
Result = TypeVar("Result")

_OWN_CGROUPS, _CGROUP_ROOT = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")


def usable_cores() -> int:
    """The cores that this process may use, given its affinity and any quota."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min([cores or 1, *_quotas()])


def _quotas() -> Iterator[int]:
    """In cores, the quota of each cgroup that holds this process, and of those above it."""
    for line in _OWN_CGROUPS.read_text().splitlines() if _OWN_CGROUPS.exists() else []:
        _, controllers, name = line.split(":", 2)
        if not controllers:  # Version 2.
            mount, files = _CGROUP_ROOT, ["cpu.max"]
        elif "cpu" in controllers.split(","):
            mount, files = _CGROUP_ROOT / "cpu", ["cpu.cfs_quota_us", "cpu.cfs_period_us"]
        else:
            continue
        # A container may see its own cgroup at the top, under the host's name for it.
        group = Path(name.lstrip("/"))
        for folder in (group, *group.parents):
            with suppress(OSError):
                quota, period = " ".join(
                    (mount / folder / file).read_text() for file in files
                ).split()
                if quota.isdecimal():  # No limit is "max" or -1.
                    yield math.ceil(int(quota) / int(period))


class SharedChange:
    """A change to the whole process that several threads may ask for at once.

    The first to enter makes it and the last to leave undoes it, in whatever order they overlap.
    """

    def __init__(self, change: Callable[[], AbstractContextManager[object]]) -> None:
        self._change = change
        self._undo = ExitStack()
        self._users = 0
        self._lock = forks.Lock()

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
