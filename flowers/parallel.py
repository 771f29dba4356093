"""Threads for work that releases the GIL: reading, hashing, decoding and inference."""

import ctypes
import math
import os
import platform
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import islice
from pathlib import Path
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

_CONTAINER_QUOTA = Path("/sys/fs/cgroup/cpu.max")
_MALLOC_MEGABYTES = {-1: 128, -2: 64, -3: 16}  # M_TRIM_THRESHOLD, M_TOP_PAD, M_MMAP_THRESHOLD


def usable_cores() -> int:
    """The cores that this process may use, given its affinity and its container's quota."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    cores = cores or 1
    if _CONTAINER_QUOTA.exists():
        quota, period = _CONTAINER_QUOTA.read_text().split()
        if quota != "max":
            cores = min(cores, math.ceil(int(quota) / int(period)))
    return cores


def reuse_freed_memory() -> None:
    """Stop glibc from returning every batch's buffers to the system and faulting in new ones.

    Those faults are two thirds of the time that fitting a head takes otherwise.
    """
    if platform.libc_ver()[0] == "glibc":
        for parameter, megabytes in _MALLOC_MEGABYTES.items():
            ctypes.CDLL(None).mallopt(parameter, megabytes << 20)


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
